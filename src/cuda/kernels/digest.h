/*
 * The digest kernel tells which granules of some memory no longer have the digests that were known of them. Or it
 * makes them known.
 *
 * A granule is rows of 32 pairs of words, so that a warp reads a row at once, and each thread digests one column. The
 * digest is the NH hash, twice, with the key moved on by a pair. For a random key, two columns that differ have the
 * same digest with a probability of 2^-128, whatever they hold.
 */
#ifndef GPUFERRY_CUDA_KERNELS_DIGEST_H
#define GPUFERRY_CUDA_KERNELS_DIGEST_H

#include <stdint.h>

#include "cuda/kernels/ring.h"

enum {
    DIGEST_COLUMNS = 32,
    DIGEST_ROWS = 128,
    DIGEST_GRANULE_WORDS = 2 * DIGEST_COLUMNS * DIGEST_ROWS,
    DIGEST_WORDS = 4,
    DIGEST_KEY_WORDS = 2 * DIGEST_ROWS + 2,
};

struct digest_argument {
    struct ring ring;
    uint64_t data, known; /* aligned to a word */
    uint64_t changed;     /* a byte for each granule, which is only ever set; or 0 to store the digests */
    uint64_t granules;
    uint64_t key[DIGEST_KEY_WORDS];
};

/* Adds some rows to a column's digest. A pointer that ran through the key would make each thread copy the argument. */
KERNEL_FUNCTION void digest_rows(const uint64_t *granule, uint32_t column, uint32_t row, uint32_t rows,
                                 const struct digest_argument *argument, uint64_t digest[DIGEST_WORDS])
{
    enum { PITCH = DIGEST_GRANULE_WORDS / DIGEST_ROWS };
    unsigned __int128 first = (unsigned __int128)digest[1] << 64 | digest[0];
    unsigned __int128 second = (unsigned __int128)digest[3] << 64 | digest[2];
    const uint64_t *pair = granule + (uint64_t)row * PITCH + 2 * (uint64_t)column;
    KERNEL_UNROLLED
    for (uint32_t at = 2 * row; at < 2 * (row + rows); at += 2, pair += PITCH) {
        uint64_t a = pair[0], b = pair[1];
        first += (unsigned __int128)(a + argument->key[at]) * (b + argument->key[at + 1]);
        second += (unsigned __int128)(a + argument->key[at + 2]) * (b + argument->key[at + 3]);
    }
    digest[0] = (uint64_t)first;
    digest[1] = (uint64_t)(first >> 64);
    digest[2] = (uint64_t)second;
    digest[3] = (uint64_t)(second >> 64);
}

KERNEL_FUNCTION void digest_thread(const struct digest_argument *argument, uint64_t thread, uint64_t threads)
{
    for (uint64_t index = thread; index < argument->granules * DIGEST_COLUMNS; index += threads) {
        uint64_t granule = index / DIGEST_COLUMNS, digest[DIGEST_WORDS] = {0}, difference = 0;
        digest_rows(KERNEL_MEMORY(const uint64_t, argument->data + granule * DIGEST_GRANULE_WORDS * sizeof *digest,
                                  DIGEST_GRANULE_WORDS),
                    (uint32_t)(index % DIGEST_COLUMNS), 0, DIGEST_ROWS, argument, digest);
        uint64_t *known = KERNEL_MEMORY(uint64_t, argument->known + index * sizeof digest, DIGEST_WORDS);
        for (uint32_t word = 0; word < DIGEST_WORDS; word++)
            if (argument->changed)
                difference |= digest[word] ^ known[word];
            else
                known[word] = digest[word];
        if (difference)
            *KERNEL_MEMORY(uint8_t, argument->changed + granule, 1) = 1;
    }
}

#ifdef __CUDA__
KERNEL_ENTRY gpuferry_digest(struct digest_argument argument)
{
    digest_thread(&argument, KERNEL_THREAD, KERNEL_THREADS);
    ring_doorbell(&argument.ring);
}
#endif

#endif
