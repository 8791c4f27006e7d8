/* What the programs on the CUDA runtime share. */
#ifndef GPUFERRY_TEST_GPU_RUNTIME_H
#define GPUFERRY_TEST_GPU_RUNTIME_H

#include <cuda_runtime.h>
#include <stdio.h>
#include <stdlib.h>

#define CUDA(call) check(call, #call)

static inline void check(cudaError_t error, const char *call)
{
    if (error != cudaSuccess) {
        fprintf(stderr, "%s: %s\n", call, cudaGetErrorString(error));
        exit(1);
    }
}

#endif
