/* Managed memory that only the CPU touches, which any MPI can take. The figure is read against the one without the
 * shim. */
#include "bench.h"

enum { REPEATS = 100 };

/* The term, followed by the sum. */
static int *numbers(void)
{
    static int *managed;
    return managed ? managed : (managed = device_alloc(KIND_MANAGED, 2 * sizeof(int)));
}

static void prepare(const struct job *job, unsigned seed)
{
    numbers()[0] = (int)seed + job->rank;
    numbers()[1] = 0;
}

static void allreduce(const struct job *job)
{
    (void)job;
    int *term = numbers();
    for (int i = 0; i < REPEATS; i++)
        OK(MPI_Allreduce(term, term + 1, 1, MPI_INT, MPI_SUM, WORLD));
}

static bool arrived(const struct job *job, unsigned seed)
{
    return numbers()[1] == job->ranks * (int)seed + job->ranks * (job->ranks - 1) / 2;
}

const struct benchmark managed_benchmarks[] = {
    {.name = "host-managed-allreduce",
     .unit = "ns",
     .need = NEEDS_CUDA,
     .sizes = {sizeof(int)},
     .prepare = prepare,
     .run = allreduce,
     .arrived = arrived,
     .operations = REPEATS},
    {0},
};
