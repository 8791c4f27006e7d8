/* The application's own GPU work: what a transfer has to follow, and whether there is any at all. */
#ifndef GPUFERRY_CUDA_FENCE_H
#define GPUFERRY_CUDA_FENCE_H

#include "cuda/cuda_context.h"

/* Work that has been noted, and is not yet known to be over. All zeros is a fence that has passed. The caller
 * serialises. */
struct fence {
    struct fence_event *events;
};

/*
 * Notes the work that GPUFERRY_SYNC names: by default, what is now on the legacy stream and this thread's default
 * stream, in that context and in the thread's. Later work is not included.
 */
enum status fence_add(struct fence *fence, struct cuda_context *cuda);

/* Whether the work is over, without waiting for it. If so, `*status` is set. */
bool fence_passed(struct fence *fence, enum status *status);

enum status fence_wait(struct fence *fence);

/* Waits for the work that fence_add would note now. For the rest of this MPI call, fences in that context are free. */
enum status fence_await(struct cuda_context *cuda);

/*
 * The same together with a download, which is queued on the thread's default stream and so needs no fence. False if
 * that stream cannot be used; otherwise the download is over, and `*status` is set.
 */
bool fence_download(struct cuda_context *cuda, void *to, const void *from, size_t bytes, enum status *status);

/* Forgets the work. */
void fence_clear(struct fence *fence);

/*
 * Whether this thread may now make a driver call that waits for every stream of the context, or with NULL of every
 * context: one that frees, unpins, unmaps or loads. Beside a kernel that is waiting for a transfer, such a call would
 * never return, and it holds up every other thread's copies too. Before CUDA 12.5 only the default streams can be seen.
 */
bool cuda_idle(struct cuda_context *cuda);

/* For a thread that runs beside the application, which may launch work at any moment: cuda_idle is false from now on.
 */
void cuda_never_idle(void);

/* The answer for one context even in such a thread. It is only for what would otherwise fail the application. */
bool cuda_idle_just_now(struct cuda_context *cuda);

#endif
