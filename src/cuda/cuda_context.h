/*
 * One of the application's contexts, with the stream on which the shim works in it. A context is never freed: once its
 * context is destroyed or reset it is dead, and the same memory query gives a new one. Any thread may use any context.
 */
#ifndef GPUFERRY_CUDA_CUDA_CONTEXT_H
#define GPUFERRY_CUDA_CUDA_CONTEXT_H

#include <stdbool.h>

#include "base/status.h"
#include "cuda/abi.h"
#include "cuda/pointer.h"

struct cuda_context;

/* What the ranks of a node need to know of each other's devices. */
struct cuda_identity {
    CUuuid uuid;
    bool mps; /* this process is a client of the multi-process service, so sharing costs no context switch */
    size_t memory;
};

/* The context through which device memory is reached. */
enum status cuda_for(const struct memory *memory, struct cuda_context **cuda);

/* The context of this thread's current context; NULL if it has none, or one that was reset. */
enum status cuda_of_thread(struct cuda_context **cuda);

/* The context that cuda_for gave last, if it is alive; else NULL. */
struct cuda_context *cuda_latest(void);

bool cuda_alive(struct cuda_context *cuda);
bool cuda_is_current(const struct cuda_context *cuda);
const struct cuda_identity *cuda_identity(const struct cuda_context *cuda);

/*
 * Makes the context current for raw driver calls, and keeps them from breaking a graph capture. If it succeeds,
 * cuda_leave restores the thread's context and errno. Other functions do their own.
 */
struct cuda_scope {
    bool pushed;
    int capture_mode;
    int saved_errno;
    struct cuda_context *queued_on;
};
enum status cuda_enter(struct cuda_context *cuda, struct cuda_scope *scope);
void cuda_leave(struct cuda_scope *scope);

/* The stream, for queueing work within `scope`. The driver runs a copy within the device as a kernel. */
enum cuda_work { WORK_HOST_COPY, WORK_KERNEL };
CUstream cuda_stream(struct cuda_context *cuda, struct cuda_scope *scope, enum cuda_work work);

/*
 * Orders what is queued from now on after the application's earlier work, as GPUFERRY_SYNC says: by default, that on
 * the legacy stream and this thread's default stream, in the context's context and in the thread's. It may block.
 * Within one MPI call, a repeat costs nothing.
 */
enum status cuda_order(struct cuda_context *cuda);

/* Blocks until that same work is done, before another process or the MPI touches the memory. */
enum status cuda_await_application(struct cuda_context *cuda);

/* Blocks until all that the shim has queued is done and visible to every stream. */
enum status cuda_finish(struct cuda_context *cuda);

/* A point in the queue, for pipelines. Waiting for a mark uses it up, and each mark must be waited for. */
enum status cuda_mark(struct cuda_context *cuda, CUevent *mark);
enum status cuda_mark_wait(struct cuda_context *cuda, CUevent mark);

#endif
