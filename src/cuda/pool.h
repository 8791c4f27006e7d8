/* Host memory for staging: taken on first need, reused, pinned up to the cap and pageable beyond. Thread-safe. */
#ifndef GPUFERRY_CUDA_POOL_H
#define GPUFERRY_CUDA_POOL_H

#include <stdbool.h>
#include <stddef.h>

#include "base/status.h"
#include "cuda/cuda_context.h"

/* Blocks of at least this size end in a guard page, unless thousands exist at once: mappings are scarce. */
#define POOL_GUARDED_MIN ((size_t)64 << 10)

/* Less host memory than this gains nothing by asking for huge pages. */
#define HUGE_PAGE ((size_t)2 << 20)

struct pool_block {
    char *data;     /* aligned to 64 bytes; NULL in an empty block */
    bool has_slack; /* a write that runs off the end, unless by far, neither faults nor reaches another block */
    struct pool_chunk *chunk;
};

/* A block that the CPU has filled is in its cache, which suits the next upload and slows a download. */
enum pool_use { POOL_FOR_DOWNLOAD, POOL_FOR_UPLOAD, POOL_USES };

/* With `cuda` NULL nothing is newly pinned or touched, which makes a block that may never be used nearly free. */
enum status pool_take_for(enum pool_use use, struct cuda_context *cuda, size_t bytes, struct pool_block *block);

static inline enum status pool_take(struct cuda_context *cuda, size_t bytes, struct pool_block *block)
{
    return pool_take_for(POOL_FOR_DOWNLOAD, cuda, bytes, block);
}

/* For a block of which little will be touched, so that it takes no huge pages, and mlockall does not fill it. */
enum status pool_take_sparse(size_t bytes, struct pool_block *block);

/* From now on a guard page has slack before it, if address space is free: a fault would break a TCP connection. */
void pool_expect_overruns(void);

/* Whether a block of that size has slack as a rule. */
bool pool_gives_slack(size_t bytes);

/* What to ask for, so that even a small block has slack, as long as few such are in use. */
size_t pool_size_for_slack(size_t bytes);

/* Whether the block is pageable, and GPUFERRY_PINNED_MAX leaves no room to pin it. */
bool pool_is_past_cap(const struct pool_block *block);

/* Returns a block and empties it. An empty block is ignored. */
void pool_give(struct pool_block *block);

/* Lets go of what has been idle for long, or was kept only because the GPU was busy. Nearly free as a rule. */
void pool_progress(void);

/* Unpins and unmaps all that is not in use, as far as an idle GPU allows. */
void pool_trim(void);

#endif
