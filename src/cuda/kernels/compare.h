/* The compare kernel tells whether two stretches of memory differ in any byte. */
#ifndef GPUFERRY_CUDA_KERNELS_COMPARE_H
#define GPUFERRY_CUDA_KERNELS_COMPARE_H

#include <stdint.h>

#include "cuda/kernels/ring.h"

struct compare_argument {
    struct ring ring;
    uint64_t first, second; /* aligned to 4 bytes */
    uint64_t bytes;
    uint64_t differs; /* a byte, which is only ever set */
};

KERNEL_FUNCTION void compare_thread(const struct compare_argument *argument, uint64_t thread, uint64_t threads)
{
    uint64_t words = argument->bytes / sizeof(uint32_t);
    const uint32_t *first = KERNEL_MEMORY(const uint32_t, argument->first, words);
    const uint32_t *second = KERNEL_MEMORY(const uint32_t, argument->second, words);
    uint32_t difference = 0;
    KERNEL_UNROLLED
    for (uint64_t word = thread; word < words; word += threads)
        difference |= first[word] ^ second[word];
    KERNEL_ROLLED
    for (uint64_t at = words * sizeof *first + thread; at < argument->bytes; at += threads)
        difference |= *KERNEL_MEMORY(const uint8_t, argument->first + at, 1) ^
                      *KERNEL_MEMORY(const uint8_t, argument->second + at, 1);
    if (difference)
        *KERNEL_MEMORY(uint8_t, argument->differs, 1) = 1;
}

#ifdef __CUDA__
KERNEL_ENTRY gpuferry_compare(struct compare_argument argument)
{
    compare_thread(&argument, KERNEL_THREAD, KERNEL_THREADS);
    ring_doorbell(&argument.ring);
}
#endif

#endif
