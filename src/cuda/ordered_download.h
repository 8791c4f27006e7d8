/*
 * fence_await together with a download, which is queued on the thread's default stream and so needs no fence. All of
 * these come within the scope of cuda_enter.
 */
#ifndef GPUFERRY_CUDA_ORDERED_DOWNLOAD_H
#define GPUFERRY_CUDA_ORDERED_DOWNLOAD_H

#include "cuda/cuda_context.h"

/* These two are false if that stream cannot be used. */
bool ordered_download_is_possible(const struct context_scope *scope);
bool ordered_download_begin(void *to, const void *from, size_t bytes, enum status *status);

/* Waits for all that have begun with success. */
enum status ordered_download_end_all(struct cuda_context *cuda);

/* The same if only one has, and quicker for a few bytes. */
enum status ordered_download_end(struct cuda_context *cuda, const void *to, size_t bytes);

#endif
