/*
 * The body of the reduction kernels. It folds its sources in their order, so a result depends on nothing but the data,
 * and writes each element to every target after reading it from every source, so a target may be a source. One body
 * serves every type: an element is one or two fields, each widened to 64 bits.
 */
#ifndef GPUFERRY_CUDA_KERNELS_REDUCTION_H
#define GPUFERRY_CUDA_KERNELS_REDUCTION_H

#include <stdint.h>

#include "cuda/kernels/half.h"
#include "cuda/kernels/ring.h"

enum { REDUCE_WAYS = 32, REDUCE_DEPTH = 4 };

enum reduce_operator {
    REDUCE_MAX,
    REDUCE_MIN,
    REDUCE_SUM,
    REDUCE_PRODUCT,
    REDUCE_LOGICAL_AND,
    REDUCE_LOGICAL_OR,
    REDUCE_LOGICAL_XOR,
    REDUCE_BIT_AND,
    REDUCE_BIT_OR,
    REDUCE_BIT_XOR,
    REDUCE_MAX_LOCATION,
    REDUCE_MIN_LOCATION,
};

enum reduce_number { REDUCE_SIGNED, REDUCE_UNSIGNED, REDUCE_REAL, REDUCE_COMPLEX, REDUCE_HALF, REDUCE_BFLOAT };

struct reduction {
    uint32_t op;     /* an enum reduce_operator */
    uint32_t number; /* an enum reduce_number */
    uint32_t width;  /* of the value, or of its real part */
    uint32_t extra;  /* the width of the imaginary part or the location, which follows with no gap; else 0 */
};

struct reduce_argument {
    struct ring ring;
    struct reduction reduction;
    uint32_t source_count, target_count;
    uint32_t grain; /* 1, 2, 4 or 8: divides every address and both widths */
    uint64_t count;
    uint64_t sources[REDUCE_WAYS], targets[REDUCE_WAYS];
};

struct reduce_element {
    uint64_t value, extra;
};

KERNEL_FUNCTION uint64_t reduce_load(uint64_t address, uint32_t width, uint32_t grain)
{
    uint64_t bits = 0;
    KERNEL_ROLLED
    for (uint32_t at = 0; at < width; at += grain) {
        uint64_t piece = grain == 4   ? *KERNEL_MEMORY(const uint32_t, address + at, 1)
                         : grain == 8 ? *KERNEL_MEMORY(const uint64_t, address + at, 1)
                         : grain == 2 ? *KERNEL_MEMORY(const uint16_t, address + at, 1)
                                      : *KERNEL_MEMORY(const uint8_t, address + at, 1);
        bits |= piece << 8 * at % 64;
    }
    return bits;
}

KERNEL_FUNCTION void reduce_store(uint64_t address, uint32_t width, uint32_t grain, uint64_t bits)
{
    KERNEL_ROLLED
    for (uint32_t at = 0; at < width; at += grain) {
        uint64_t piece = bits >> 8 * at % 64;
        if (grain == 4)
            *KERNEL_MEMORY(uint32_t, address + at, 1) = (uint32_t)piece;
        else if (grain == 8)
            *KERNEL_MEMORY(uint64_t, address + at, 1) = piece;
        else if (grain == 2)
            *KERNEL_MEMORY(uint16_t, address + at, 1) = (uint16_t)piece;
        else
            *KERNEL_MEMORY(uint8_t, address + at, 1) = (uint8_t)piece;
    }
}

KERNEL_FUNCTION int64_t reduce_signed(uint64_t bits, uint32_t width)
{
    uint64_t sign = (uint64_t)1 << (8 * width - 1) % 64;
    return (int64_t)(((bits & (sign | (sign - 1))) ^ sign) - sign);
}

KERNEL_FUNCTION float reduce_float(uint64_t bits)
{
    float number;
    __builtin_memcpy(&number, &bits, sizeof number);
    return number;
}

KERNEL_FUNCTION double reduce_double(uint64_t bits)
{
    double number;
    __builtin_memcpy(&number, &bits, sizeof number);
    return number;
}

/* `how` is '+', '-' or '*'. Each step is rounded to the type, as the CPU's would be. Each makes NaNs of its own. */
KERNEL_FUNCTION uint64_t reduce_real(uint64_t a, char how, uint64_t b, uint32_t width)
{
    uint64_t bits = 0;
    if (width == sizeof(float)) {
        float x = reduce_float(a), y = reduce_float(b), result = how == '+' ? x + y : how == '-' ? x - y : x * y;
        __builtin_memcpy(&bits, &result, sizeof result);
        bits = __builtin_isnan(result) ? 0x7fc00000 : bits;
    } else {
        double x = reduce_double(a), y = reduce_double(b), result = how == '+' ? x + y : how == '-' ? x - y : x * y;
        __builtin_memcpy(&bits, &result, sizeof result);
        bits = __builtin_isnan(result) ? 0x7ff8000000000000 : bits;
    }
    return bits;
}

KERNEL_FUNCTION int reduce_less(struct reduction how, uint64_t a, uint64_t b)
{
    if (how.number == REDUCE_REAL)
        return how.width == sizeof(float) ? reduce_float(a) < reduce_float(b) : reduce_double(a) < reduce_double(b);
    return how.number == REDUCE_SIGNED ? reduce_signed(a, how.width) < reduce_signed(b, how.width) : a < b;
}

KERNEL_FUNCTION uint64_t reduce_values(struct reduction how, uint64_t a, uint64_t b)
{
    switch (how.op) {
    case REDUCE_MAX:
        return reduce_less(how, a, b) ? b : a;
    case REDUCE_MIN:
        return reduce_less(how, b, a) ? b : a;
    case REDUCE_SUM:
        return how.number >= REDUCE_REAL ? reduce_real(a, '+', b, how.width) : a + b;
    case REDUCE_PRODUCT:
        return how.number >= REDUCE_REAL ? reduce_real(a, '*', b, how.width) : a * b;
    case REDUCE_LOGICAL_AND:
        return a && b;
    case REDUCE_LOGICAL_OR:
        return a || b;
    case REDUCE_LOGICAL_XOR:
        return !a != !b;
    case REDUCE_BIT_AND:
        return a & b;
    case REDUCE_BIT_OR:
        return a | b;
    default:
        return a ^ b;
    }
}

/* A float has over twice the digits of either, so rounding to it first does not change the result. */
KERNEL_FUNCTION uint64_t reduce_halves(struct reduction how, uint32_t a, uint32_t b)
{
    struct reduction floats = {how.op, REDUCE_REAL, sizeof(float), 0};
    int half = how.number == REDUCE_HALF;
    uint32_t bits =
        (uint32_t)reduce_values(floats, half ? half_widen(a) : bfloat_widen(a), half ? half_widen(b) : bfloat_widen(b));
    return half ? half_narrow(bits) : bfloat_narrow(bits);
}

KERNEL_FUNCTION struct reduce_element reduce_elements(struct reduction how, struct reduce_element a,
                                                      struct reduce_element b)
{
    uint32_t w = how.width;
    struct reduce_element result = a;
    if (how.op >= REDUCE_MAX_LOCATION) {
        int rises = reduce_less(how, a.value, b.value), falls = reduce_less(how, b.value, a.value);
        if (how.op == REDUCE_MAX_LOCATION ? rises : falls)
            result = b;
        else if (!rises && !falls && reduce_signed(b.extra, how.extra) < reduce_signed(a.extra, how.extra))
            result.extra = b.extra;
    } else if (how.number >= REDUCE_HALF) {
        result.value = reduce_halves(how, (uint32_t)a.value, (uint32_t)b.value);
    } else if (how.number == REDUCE_COMPLEX && how.op == REDUCE_PRODUCT) {
        result.value =
            reduce_real(reduce_real(a.value, '*', b.value, w), '-', reduce_real(a.extra, '*', b.extra, w), w);
        result.extra =
            reduce_real(reduce_real(a.value, '*', b.extra, w), '+', reduce_real(a.extra, '*', b.value, w), w);
    } else {
        result.value = reduce_values(how, a.value, b.value);
        if (how.number == REDUCE_COMPLEX)
            result.extra = reduce_real(a.extra, '+', b.extra, w);
    }
    return result;
}

/* `depth` sources are asked for before the first of them is used. */
KERNEL_FUNCTION void reduce_as(const struct reduce_argument *argument, struct reduction how, uint32_t grain,
                               uint32_t depth, uint64_t thread, uint64_t threads)
{
    for (uint64_t index = thread; index < argument->count; index += threads) {
        uint64_t offset = index * (how.width + how.extra);
        struct reduce_element result = {0, 0};
        KERNEL_ROLLED
        for (uint32_t first = 0; first < argument->source_count; first += depth) {
            struct reduce_element terms[REDUCE_DEPTH] = {{0, 0}};
            for (uint32_t i = 0; i < depth; i++) {
                if (first + i >= argument->source_count)
                    continue;
                uint64_t address = argument->sources[first + i] + offset;
                terms[i].value = reduce_load(address, how.width, grain);
                terms[i].extra = reduce_load(address + how.width, how.extra, grain);
            }
            for (uint32_t i = 0; i < depth; i++)
                if (first + i < argument->source_count)
                    result = first + i == 0 ? terms[i] : reduce_elements(how, result, terms[i]);
        }
        KERNEL_ROLLED
        for (uint32_t way = 0; way < argument->target_count; way++) {
            uint64_t address = argument->targets[way] + offset;
            reduce_store(address, how.width, grain, result.value);
            reduce_store(address + how.width, how.extra, grain, result.extra);
        }
    }
}

/* With constants the body becomes straight code, which ends a solver's dot product two microseconds sooner. */
KERNEL_FUNCTION void reduce_thread(const struct reduce_argument *argument, uint64_t thread, uint64_t threads)
{
    struct reduction how = argument->reduction, floats = {REDUCE_SUM, REDUCE_REAL, sizeof(float), 0},
                     doubles = {REDUCE_SUM, REDUCE_REAL, sizeof(double), 0};
    if (how.op != REDUCE_SUM || how.number != REDUCE_REAL || how.extra || how.width != argument->grain)
        reduce_as(argument, how, argument->grain, 1, thread, threads);
    else if (how.width == floats.width)
        reduce_as(argument, floats, floats.width, REDUCE_DEPTH, thread, threads);
    else
        reduce_as(argument, doubles, doubles.width, REDUCE_DEPTH, thread, threads);
}

#endif
