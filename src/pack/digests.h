/* Finding where device memory differs from a copy of it on the host, without downloading it. */
#ifndef GPUFERRY_PACK_DIGESTS_H
#define GPUFERRY_PACK_DIGESTS_H

#include "cuda/kernels/digest.h"
#include "cuda/pool.h"
#include "pack/buffer.h"

#define DIGEST_GRANULE (DIGEST_GRANULE_WORDS * sizeof(uint64_t))

/* Those of the copy. All zeros holds nothing. The caller serialises. */
struct digests {
    struct pool_block block; /* a sixty-fourth of the memory's size */
    size_t granules;         /* that are whole */
    uint8_t *changed, *outdated;
    struct digest_argument *argument;
};

/*
 * Compares a contiguous buffer, whose fence has passed, with `copy`, which is aligned to a word and the same in each
 * call. False if that is not worth it or cannot be done just now. Otherwise digests_differ has the result.
 */
bool digests_compare(struct digests *digests, const struct buffer *device, const char *copy);

static inline bool digests_differ(const struct digests *digests, size_t offset)
{
    return offset / DIGEST_GRANULE >= digests->granules || digests->changed[offset / DIGEST_GRANULE];
}

/* Comes whenever those bytes of the copy may have changed. */
void digests_outdate(struct digests *digests, size_t offset, size_t bytes);

/*
 * Sets those bytes of the copy to `values`, for a buffer whose moves have all finished. The granules that they fill
 * are digested at once: while they are in the cache, or by the kernel if `values` is pinned and long.
 */
void digests_store(struct digests *digests, const struct buffer *device, char *copy, size_t offset, const char *values,
                   size_t bytes);

void digests_close(struct digests *digests);

#endif
