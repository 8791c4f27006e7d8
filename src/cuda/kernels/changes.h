/* The changes kernel: each thread compares words of the old and the fresh data, and stores the bytes that differ. */
#ifndef GPUFERRY_CUDA_KERNELS_CHANGES_H
#define GPUFERRY_CUDA_KERNELS_CHANGES_H

#include <stdint.h>

#include "cuda/kernels/ring.h"

struct changes_argument {
    struct ring ring;
    uint64_t to;
    uint64_t fresh, old; /* aligned to a word */
    uint64_t bytes;
};

/* Words are little-endian, as on every GPU and every CPU that drives one. */
KERNEL_FUNCTION void changes_thread(const struct changes_argument *argument, uint64_t thread, uint64_t threads)
{
    uint64_t words = argument->bytes / sizeof(uint64_t);
    const uint64_t *fresh = KERNEL_MEMORY(const uint64_t, argument->fresh, words);
    const uint64_t *old = KERNEL_MEMORY(const uint64_t, argument->old, words);
    uint8_t *to = KERNEL_MEMORY(uint8_t, argument->to, argument->bytes);
    for (uint64_t at = words * sizeof *old + thread; at < argument->bytes; at += threads) {
        uint8_t value = *KERNEL_MEMORY(const uint8_t, argument->fresh + at, 1);
        if (value != *KERNEL_MEMORY(const uint8_t, argument->old + at, 1))
            to[at] = value;
    }
    for (uint64_t word = thread; word < words; word += threads) {
        uint64_t value = fresh[word], difference = value ^ old[word];
        for (uint64_t at = word * sizeof *old; difference; at++, value >>= 8, difference >>= 8)
            if ((uint8_t)difference)
                to[at] = (uint8_t)value;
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
