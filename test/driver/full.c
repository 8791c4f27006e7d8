/* What still works on a GPU with no free memory. */
#include "driver/conformance.h"
#include "driver/unusual.h"

static CUresult create_urgent(CUstream *stream)
{
    int least = 0, greatest = 0;
    OK(cuCtxGetStreamPriorityRange(&least, &greatest));
    return cuStreamCreateWithPriority(stream, CU_STREAM_NON_BLOCKING, greatest);
}

static void of_large_allocations(void)
{
    CUstream stream = NULL;
    CUevent event = NULL;
    device_start(0);
    fill_gpu(2 * MIB);
    SAME(cuEventCreate(&event, CU_EVENT_DISABLE_TIMING), 0);
    SAME(cuStreamCreate(&stream, CU_STREAM_DEFAULT), 0);
    SAME(create_urgent(&stream), CUDA_ERROR_OUT_OF_MEMORY);
    SAME(cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING), CUDA_ERROR_OUT_OF_MEMORY);
    SAME(cuEventRecord(event, CU_STREAM_PER_THREAD), CUDA_ERROR_OUT_OF_MEMORY);
}

static void to_the_last_byte(void)
{
    CUstream stream = NULL;
    CUevent event = NULL;
    void *pinned = NULL;
    device_start(0);
    CUdeviceptr buffer = allocate(KIND_DEVICE, 2 * MIB);
    fill_gpu(1);
    SAME(cuStreamCreate(&stream, CU_STREAM_DEFAULT), CUDA_ERROR_OUT_OF_MEMORY);
    SAME(cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING), CUDA_ERROR_OUT_OF_MEMORY);
    SAME(create_urgent(&stream), CUDA_ERROR_OUT_OF_MEMORY);
    SAME(cuEventCreate(&event, CU_EVENT_DISABLE_TIMING), 0);
    SAME(cuMemHostAlloc(&pinned, KIB, 0), 0);
    SAME(cuMemHostRegister(map_pages(MIB, PROT_READ | PROT_WRITE, MAP_PRIVATE, -1), MIB, 0), 0);
    SAME(cuMemcpyDtoHAsync(pinned, buffer, KIB, CU_STREAM_LEGACY), 0);
    SAME(cuEventRecord(event, CU_STREAM_LEGACY), 0);
    SAME(cuEventSynchronize(event), 0);
}

int main(void)
{
    static const struct scenario scenarios[] = {{"of large allocations", of_large_allocations},
                                                {"to the last byte", to_the_last_byte}};
    return run_scenarios(scenarios, LENGTH(scenarios));
}
