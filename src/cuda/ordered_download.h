/*
 * fence_await together with a download, which is queued on the thread's default stream and so needs no fence. All of
 * these but the last come within the scope of cuda_enter.
 */
#ifndef GPUFERRY_CUDA_ORDERED_DOWNLOAD_H
#define GPUFERRY_CUDA_ORDERED_DOWNLOAD_H

#include "cuda/cuda_context.h"
#include "cuda/fence.h"

/* Both are false if that stream cannot be used. To memory that is not pinned, the second waits for the copy. */
bool ordered_download_is_possible(const struct context_scope *scope);
bool ordered_download_begin(void *to, const void *from, size_t bytes, enum status *status);

/* May come before the beginning, and readies a few bytes for being watched. Gives their number, or 0. */
size_t ordered_download_watch(struct cuda_context *cuda, void *to, const struct memory *source, size_t bytes);

/* Waits for one that has begun with success, and sooner if some bytes are `watched`. */
enum status ordered_download_end(struct cuda_context *cuda, const void *to, size_t watched);

/*
 * Instead of that, the first notes the end of all that have begun in a clear fence, and any thread may ask with the
 * second. Once that is true, `*status` is set and the fence is clear. If either fails, the copies may yet write.
 */
bool ordered_download_note_end(struct cuda_context *cuda, struct fence *end);
bool ordered_download_has_ended(struct cuda_context *cuda, struct fence *end, enum status *status);

#endif
