/*
 * The changes kernel stores those bytes of the fresh data that are marked. The marks are a bit for each byte, in an
 * order that a CPU's vector instructions make quickly: a group is 8 rows of 16 bytes and has one row of marks, in which
 * bit i of a byte is for that column of row i.
 */
#ifndef GPUFERRY_CUDA_KERNELS_CHANGES_H
#define GPUFERRY_CUDA_KERNELS_CHANGES_H

#include <stdint.h>

#include "cuda/kernels/ring.h"

enum { CHANGES_ROW = 16, CHANGES_ROWS = 8, CHANGES_GROUP = CHANGES_ROWS * CHANGES_ROW };

struct changes_argument {
    struct ring ring;
    uint64_t to;
    uint64_t fresh, marks; /* aligned to a word, and with room for whole groups */
    uint64_t bytes;
};

/* Words are little-endian, as on every GPU and every CPU that drives one. */
KERNEL_FUNCTION void changes_thread(const struct changes_argument *argument, uint64_t thread, uint64_t threads)
{
    for (uint64_t first = thread * sizeof(uint64_t); first < argument->bytes; first += threads * sizeof(uint64_t)) {
        uint64_t place = first / CHANGES_GROUP * CHANGES_ROW + first % CHANGES_ROW;
        uint64_t value = *KERNEL_MEMORY(const uint64_t, argument->fresh + first, 1);
        uint64_t marks =
            *KERNEL_MEMORY(const uint64_t, argument->marks + place, 1) >> first / CHANGES_ROW % CHANGES_ROWS;
        KERNEL_UNROLLED
        for (uint32_t i = 0; i < sizeof value; i++)
            if (marks >> 8 * i & 1)
                *KERNEL_MEMORY(uint8_t, argument->to + first + i, 1) = (uint8_t)(value >> 8 * i);
    }
}

#ifdef __CUDA__
KERNEL_ENTRY gpuferry_changes(struct changes_argument argument)
{
    changes_thread(&argument, KERNEL_THREAD, KERNEL_THREADS);
    ring_doorbell(&argument.ring);
}
#endif

#endif
