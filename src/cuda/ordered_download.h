/*
 * fence_await together with a download, which is queued on the thread's default stream and so needs no fence. All of
 * these come within the scope of cuda_enter.
 */
#ifndef GPUFERRY_CUDA_ORDERED_DOWNLOAD_H
#define GPUFERRY_CUDA_ORDERED_DOWNLOAD_H

#include "cuda/cuda_context.h"

/* Both are false if that stream cannot be used. */
bool ordered_download_is_possible(const struct context_scope *scope);
bool ordered_download_begin(void *to, const void *from, size_t bytes, enum status *status);

/* May come before the beginning, and readies a few bytes for being watched. Gives their number, or 0. */
size_t ordered_download_watch(struct cuda_context *cuda, void *to, const struct memory *source, size_t bytes);

/* Waits for one that has begun with success, and sooner if some bytes are `watched`. */
enum status ordered_download_end(struct cuda_context *cuda, const void *to, size_t watched);

#endif
