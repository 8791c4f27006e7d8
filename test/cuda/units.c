/* The device layer by itself, without an MPI. Usage: units CASE... */
#include "cuda/units.h"

struct gpu *gpu_holding(const void *buffer)
{
    struct memory memory;
    struct gpu *gpu = NULL;
    pointer_describe(buffer, &memory);
    EXPECT(memory_on_device(&memory));
    OK(gpu_for(&memory, &gpu));
    return gpu;
}

struct gpu *start_gpu(void)
{
    struct gpu *gpu = NULL;
    device_start(0);
    OK(gpu_of_thread(&gpu));
    EXPECT(gpu);
    return gpu;
}

int main(int argc, char **argv)
{
    const struct named_case *lists[] = {copy_cases, gpu_cases, pointer_cases, pool_cases};
    EXPECT(argc > 1);
    for (int i = 1; i < argc; i++)
        named_run(lists, LENGTH(lists), argv[i]);
    return 0;
}
