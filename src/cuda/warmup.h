/*
 * The MPI fills a receive's host buffer faster if that is in the CPU's cache. So a thread notes its small ones, and
 * fetches them while it has to wait for the GPU anyway.
 */
#ifndef GPUFERRY_CUDA_WARMUP_H
#define GPUFERRY_CUDA_WARMUP_H

#include <stddef.h>

/* A long buffer is ignored. The memory may be unmapped at any time, which a prefetch does not mind. */
void warmup_note(const void *data, size_t bytes);

/* Takes about a microsecond: fetches the buffer that this thread has noted last, and forgets it. */
void warmup_fetch_one(void);

#endif
