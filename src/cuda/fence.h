/* The application's own GPU work that a transfer has to follow. */
#ifndef GPUFERRY_CUDA_FENCE_H
#define GPUFERRY_CUDA_FENCE_H

#include "base/account.h"
#include "cuda/cuda_context.h"

/* Work that has been noted, and is not yet known to be over. All zeros is a fence that has passed. The caller
 * serialises. */
struct fence {
    struct fence_event *events;
    struct account *account; /* unless NULL, it is told how long the work holds its operation up */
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
enum status fence_await_for(struct cuda_context *cuda, struct account *account);
static inline enum status fence_await(struct cuda_context *cuda)
{
    return fence_await_for(cuda, NULL);
}

/* They are also free once the driver has said that the thread's own context has no work on any stream. */
void fence_note_idle(const struct cuda_context *cuda);

/* Whether a call on the thread's default stream has failed because there is none. */
bool fence_lacks_own_stream(CUresult result);

/*
 * For a download where ordered_download_is_possible. The first asks a few times whether that work is over, and is
 * quicker than a fence. The second follows a yes, once nothing is waiting for that any more.
 */
bool fence_passes_soon(struct cuda_context *cuda);
void fence_note_download(struct cuda_context *cuda);

/* Forgets the work. */
void fence_clear(struct fence *fence);

/* fence_add for that context's default streams, whatever GPUFERRY_SYNC says. */
enum status fence_add_default_streams(struct fence *fence, struct cuda_context *cuda);

/* Whether the work is over by `deadline`, and has not failed. 0 waits for nothing. */
bool fence_passes_by(struct fence *fence, uint64_t deadline);

/* Those two together. */
bool fence_default_streams_idle(struct cuda_context *cuda, uint64_t deadline);

/*
 * Under GPUFERRY_CHECK, the fences of a thread that has a limit also follow every other stream, but only for so long.
 * A limit lasts for ever, and starts as all zeros.
 */
struct fence_limit {
    atomic_bool reached; /* by some wait, so that later ones are short */
};
extern _Thread_local struct fence_limit *fence_limit;
extern atomic_uint fence_limits_reached;

/* False if the driver cannot note every stream's work, or that could ruin a capture which the hooks have not seen. */
bool fence_can_follow_every_stream(void);

/* Where it can, notes all work in that context, the shim's too. False if a capture is open or the driver refuses. */
bool fence_add_every_stream(struct fence *fence, struct cuda_context *cuda);

uint64_t fence_limit_deadline(const struct fence_limit *limit);
void fence_limit_reach(struct fence_limit *limit);

#endif
