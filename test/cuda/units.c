/* The device layer by itself, without an MPI. Usage: units CASE... */
#include "cuda/units.h"

struct cuda_context *gpu_holding(const void *buffer)
{
    struct memory memory;
    struct cuda_context *cuda = NULL;
    pointer_describe(buffer, &memory);
    EXPECT(memory_on_device(&memory));
    OK(cuda_for(&memory, &cuda));
    return cuda;
}

struct cuda_context *start_gpu(void)
{
    struct cuda_context *cuda = NULL;
    device_start(0);
    OK(cuda_of_thread(&cuda));
    EXPECT(cuda);
    return cuda;
}

int main(int argc, char **argv)
{
    const struct named_case *lists[] = {batch_cases,   copy_cases, download_cases, gpu_cases,   graph_cases,
                                        pointer_cases, pool_cases, reduce_cases,   waiter_cases};
    EXPECT(argc > 1);
    for (int i = 1; i < argc; i++)
        named_run(lists, LENGTH(lists), argv[i]);
    return 0;
}
