/* What the shim costs a program that only queues GPU work. Each figure is read against the same case without it. */
#include "base/clock.h"
#include "bench.h"

enum { LAUNCH, COPY };
enum { REPEATS = 100, SMALL = 8 };

static size_t room(size_t bytes, int ranks)
{
    (void)ranks;
    return bytes;
}

static void prepare(const struct job *job, unsigned seed)
{
    device_fill(job->out, job->bytes, seed);
    device_fill(job->in, job->bytes, ~seed);
}

static bool arrived(const struct job *job, unsigned seed)
{
    return device_mismatch(job->in, 0, job->bytes, seed) == job->bytes;
}

/* Only the calls count, not the work. */
static uint64_t submit(const struct job *job)
{
    uint64_t no_time = 0;
    CUfunction kernel = spin_kernel();
    uint64_t start = clock_now();
    for (int i = 0; i < REPEATS; i++) {
        if (job->benchmark->variant == LAUNCH)
            OK(cuLaunchKernel(kernel, 1, 1, 1, 1, 1, 1, 0, NULL, (void *[]){&no_time}, NULL));
        else
            OK(cuMemcpyAsync(as_address(job->in), as_address(job->out), job->bytes, NULL));
    }
    uint64_t spent = clock_now() - start;
    OK(cuStreamSynchronize(NULL));
    return spent;
}

#define SUBMITS(title, what, size)                                                                                     \
    {                                                                                                                  \
        .name = (title), .unit = "ns", .need = NEEDS_CUDA, .variant = (what), .sizes = {(size)}, .room = room,         \
        .prepare = prepare, .run_timed = submit, .arrived = arrived, .operations = REPEATS                             \
    }

const struct benchmark launch_benchmarks[] = {
    SUBMITS("host-cuda-launch", LAUNCH, 0),
    SUBMITS("host-cuda-copy", COPY, SMALL),
    {0},
};
