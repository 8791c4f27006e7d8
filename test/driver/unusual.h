/* Two states of the GPU in which some streams cannot be had: a green context, and no free memory. */
#ifndef GPUFERRY_TEST_DRIVER_UNUSUAL_H
#define GPUFERRY_TEST_DRIVER_UNUSUAL_H

#include "support/device.h"

/* Makes a green context on the current device, and makes it current. */
static inline CUgreenCtx green_start(void)
{
    _Alignas(16) CUdevResource whole = {0}, part = {0};
    CUdevResourceDesc description = NULL;
    CUgreenCtx green = NULL;
    CUcontext context = NULL;
    CUdevice device = 0;
    unsigned parts = 1;
    OK(cuCtxGetDevice(&device));
    OK(cuDeviceGetDevResource(device, &whole, CU_DEV_RESOURCE_TYPE_SM));
    OK(cuDevSmResourceSplitByCount(&part, &parts, &whole, NULL, 0, 16));
    OK(cuDevResourceGenerateDesc(&description, &part, 1));
    OK(cuGreenCtxCreate(&green, description, device, CU_GREEN_CTX_DEFAULT_STREAM));
    OK(cuCtxFromGreenCtx(&context, green));
    OK(cuCtxSetCurrent(context));
    return green;
}

/* Allocates, for good, until not even `smallest` bytes are to be had. */
static inline void fill_gpu(size_t smallest)
{
    const char *allowed = getenv("FILL_GPU");
    EXPECT(device_simulated() || (allowed && strcmp(allowed, "1") == 0));
    for (size_t bytes = (size_t)1 << 36; bytes >= smallest; bytes /= 2) {
        CUdeviceptr address = 0;
        CUresult result = CUDA_SUCCESS;
        while (result == CUDA_SUCCESS)
            result = cuMemAlloc(&address, bytes);
        EXPECT_EQ(result, CUDA_ERROR_OUT_OF_MEMORY);
    }
}

#endif
