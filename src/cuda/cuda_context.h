/*
 * One of the application's contexts, with the stream on which the shim works in it. A gpu is never freed: once its
 * context is destroyed or reset it is dead, and the same memory query gives a new one. Any thread may use any gpu.
 */
#ifndef GPUFERRY_CUDA_CUDA_CONTEXT_H
#define GPUFERRY_CUDA_CUDA_CONTEXT_H

#include <stdbool.h>

#include "base/status.h"
#include "cuda/abi.h"
#include "cuda/pointer.h"

struct gpu;

/* What the ranks of a node need to know of each other's devices. */
struct gpu_identity {
    CUuuid uuid;
    bool mps; /* this process is a client of the multi-process service, so sharing costs no context switch */
    size_t memory;
};

/* The gpu through which device memory is reached. */
enum status gpu_for(const struct memory *memory, struct gpu **gpu);

/* The gpu of this thread's current context; NULL if it has none, or one that was reset. */
enum status gpu_of_thread(struct gpu **gpu);

/* The gpu that gpu_for gave last, if it is alive; else NULL. */
struct gpu *gpu_latest(void);

bool gpu_alive(struct gpu *gpu);
bool gpu_is_current(const struct gpu *gpu);
const struct gpu_identity *gpu_identity(const struct gpu *gpu);

/*
 * Makes the context current for raw driver calls, and keeps them from breaking a graph capture. If it succeeds,
 * gpu_leave restores the thread's context and errno. Other functions do their own.
 */
struct gpu_scope {
    bool pushed;
    int capture_mode;
    int saved_errno;
    struct gpu *queued_on;
};
enum status gpu_enter(struct gpu *gpu, struct gpu_scope *scope);
void gpu_leave(struct gpu_scope *scope);

/* The stream, for queueing work within `scope`. The driver runs a copy within the device as a kernel. */
enum gpu_work { GPU_HOST_COPY, GPU_KERNEL };
CUstream gpu_stream(struct gpu *gpu, struct gpu_scope *scope, enum gpu_work work);

/*
 * Orders what is queued from now on after the application's earlier work, as GPUFERRY_SYNC says: by default, that on
 * the legacy stream and this thread's default stream, in the gpu's context and in the thread's. It may block.
 * Within one MPI call, a repeat costs nothing.
 */
enum status gpu_order(struct gpu *gpu);

/* Blocks until that same work is done, before another process or the MPI touches the memory. */
enum status gpu_await_application(struct gpu *gpu);

/* Blocks until all that the shim has queued is done and visible to every stream. */
enum status gpu_finish(struct gpu *gpu);

/* A point in the queue, for pipelines. Waiting for a mark uses it up, and each mark must be waited for. */
enum status gpu_mark(struct gpu *gpu, CUevent *mark);
enum status gpu_mark_wait(struct gpu *gpu, CUevent mark);

#endif
