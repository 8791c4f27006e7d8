#ifndef GPUFERRY_TEST_UNITS_H
#define GPUFERRY_TEST_UNITS_H

#include "cuda/cuda_context.h"
#include "cuda/named.h"
#include "support/device.h"

#define KIB ((size_t)1 << 10)
#define MIB ((size_t)1 << 20)

extern const struct named_case batch_cases[], copy_cases[], download_cases[], gpu_cases[], graph_cases[],
    pointer_cases[], pool_cases[], reduce_cases[], waiter_cases[];

struct cuda_context *gpu_holding(const void *buffer);

/* Starts device 0, and gives its gpu. */
struct cuda_context *start_gpu(void);

#endif
