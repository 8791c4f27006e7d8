/* The two 16-bit floating-point formats, to and from the bits of a float. Narrowing rounds to nearest, ties to even. */
#ifndef GPUFERRY_CUDA_KERNELS_HALF_H
#define GPUFERRY_CUDA_KERNELS_HALF_H

#include <stdint.h>

#include "cuda/kernels/portable.h"

#define HALF_FLOAT_SIGN 0x80000000U
#define HALF_FLOAT_INFINITY 0x7f800000U

/* IEEE binary16 has 13 bits of fraction fewer than a float, and its exponent's bias is less by 112. */
enum { HALF_SHIFT = 13, HALF_REBIAS = 112 << 23, HALF_INFINITY = 0x7c00, HALF_LEAST_NORMAL = 0x400 };

KERNEL_FUNCTION uint32_t half_drop_bits(uint32_t bits, uint32_t count)
{
    return (bits + (1U << (count - 1)) - 1 + (bits >> count & 1)) >> count;
}

KERNEL_FUNCTION uint32_t half_widen(uint32_t half)
{
    uint32_t size = half & 0x7fff, bits = (size << HALF_SHIFT) + HALF_REBIAS;
    if (size >= HALF_INFINITY) {
        bits |= HALF_FLOAT_INFINITY;
    } else if (size < HALF_LEAST_NORMAL) {
        float number = (float)size * 0x1p-24F;
        __builtin_memcpy(&bits, &number, sizeof bits);
    }
    return (half << 16 & HALF_FLOAT_SIGN) | bits;
}

KERNEL_FUNCTION uint32_t half_narrow(uint32_t bits)
{
    uint32_t sign = (bits & HALF_FLOAT_SIGN) >> 16, size = bits & ~HALF_FLOAT_SIGN, exponent = size >> 23;
    if (size > HALF_FLOAT_INFINITY)
        return HALF_INFINITY | 0x200;
    if (exponent <= 112) /* subnormal, and from 101 down less than half of the least of those */
        return sign | (exponent <= 101 ? 0 : half_drop_bits((size & 0x7fffff) | 0x800000, 126 - exponent));
    size = half_drop_bits(size - HALF_REBIAS, HALF_SHIFT);
    return sign | (size < HALF_INFINITY ? size : HALF_INFINITY);
}

/* A bfloat16 is the upper half of a float. */
KERNEL_FUNCTION uint32_t bfloat_widen(uint32_t bfloat)
{
    return bfloat << 16;
}

KERNEL_FUNCTION uint32_t bfloat_narrow(uint32_t bits)
{
    return (bits & ~HALF_FLOAT_SIGN) > HALF_FLOAT_INFINITY ? 0x7fc0 : half_drop_bits(bits, 16);
}

#endif
