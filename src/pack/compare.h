/* Comparing a buffer byte for byte with a copy of it on the same GPU, by a kernel. */
#ifndef GPUFERRY_PACK_COMPARE_H
#define GPUFERRY_PACK_COMPARE_H

#include "pack/buffer.h"

/* For contiguous memory from cuMemAlloc: whether the kernel can take it, and has been loaded. */
bool compare_suits(const struct buffer *buffer);

/*
 * Queues the comparison of the first bytes of such a buffer, whose fence has passed. Once the stream has got past it,
 * the pinned byte `differs` has the result. False if it cannot be done just now.
 */
bool compare_launch(const struct buffer *buffer, const char *copy, size_t bytes, char *differs);

#endif
