/*
 * What the engine keeps for one of the application's contexts. It is never freed: once the context is destroyed or
 * reset it is dead, and the same memory query gives a new one. Any thread may use any of them.
 */
#ifndef GPUFERRY_CUDA_CUDA_CONTEXT_H
#define GPUFERRY_CUDA_CUDA_CONTEXT_H

#include <stdatomic.h>
#include <stdbool.h>

#include "base/status.h"
#include "cuda/context.h"
#include "cuda/pointer.h"

struct cuda_context;

/* What the ranks of a node need to know of each other's devices. */
struct cuda_identity {
    CUuuid uuid;
    bool mps; /* this process is a client of the multi-process service */
    bool concurrent_managed_access;
};

/* The context through which device memory is reached. */
enum status cuda_for(const struct memory *memory, struct cuda_context **cuda);

/* This thread's current context; NULL if it has none, or one that was reset. */
enum status cuda_of_thread(struct cuda_context **cuda);

/* The context that holds a live one's work: itself, or a green one's primary context. NULL gives NULL. */
enum status cuda_of_context(CUcontext context, struct cuda_context **cuda);

/* This thread's as a bare handle, for which nothing is created. */
CUcontext cuda_live_context(void);

/* The context that cuda_for gave last, if it is alive; else NULL. */
struct cuda_context *cuda_latest(void);

/* Whether cuda_for has ever given one. Every MPI call asks. */
extern struct cuda_context *_Atomic cuda_last_given;
static inline bool cuda_in_use(void)
{
    return atomic_load_explicit(&cuda_last_given, memory_order_relaxed) != NULL;
}

bool cuda_alive(struct cuda_context *cuda);
void cuda_doubt_alive(void); /* this thread's next such question goes to the driver, even within one visit */
bool cuda_is_current(const struct cuda_context *cuda);
const struct cuda_identity *cuda_identity(const struct cuda_context *cuda);

/* Whether a kernel here must first wait for another process to be switched out. node/sharing.h decides it. */
bool cuda_time_sliced(const struct cuda_context *cuda);
void cuda_set_time_sliced(struct cuda_context *cuda, bool time_sliced);

/* Whether no other rank is taken to use the GPU, so that one which looks idle has free cores. Likewise decided. */
bool cuda_exclusive(const struct cuda_context *cuda);
void cuda_set_exclusive(struct cuda_context *cuda, bool exclusive);

/* context_enter, unless the context is dead. The functions of this folder do their own. */
enum status cuda_enter(struct cuda_context *cuda, struct context_scope *scope);

/* What cuda_identity gives for a context on that device. */
enum status cuda_device_uuid(CUdevice device, CUuuid *uuid);

#endif
