/*
 * A small upload is split into two rows only where ranks time-slice a GPU. Usage: slicing split|whole
 * Only the simulated driver counts such uploads; on a real one this checks the data, and makes the shim log its choice.
 */
#include "support/device.h"
#include "support/mpi_test.h"

#define WORLD MPI_COMM_WORLD

enum { BYTES = 1024 };

static int rank, ranks;
static char *out, *in;

/* Each moves the data of `seed` into `in`. */
static void from_pool(unsigned seed)
{
    device_fill(out, BYTES, seed);
    OK(MPI_Sendrecv(out, BYTES, MPI_BYTE, (rank + 1) % ranks, 0, in, BYTES, MPI_BYTE, (rank + ranks - 1) % ranks, 0,
                    WORLD, MPI_STATUS_IGNORE));
}

static void from_host(unsigned seed)
{
    char host[BYTES];
    device_fill(host, BYTES, seed);
    OK(MPI_Sendrecv(host, BYTES, MPI_BYTE, rank, 0, in, BYTES, MPI_BYTE, rank, 0, WORLD, MPI_STATUS_IGNORE));
}

static void by_reduction(unsigned seed)
{
    device_fill(out, BYTES, seed);
    OK(MPI_Allreduce(out, in, BYTES, MPI_BYTE, MPI_BOR, WORLD));
}

static void by_broadcast(unsigned seed)
{
    for (int root = 0; root < ranks; root++) {
        if (root == rank)
            device_fill(in, BYTES, seed);
        OK(MPI_Bcast(in, BYTES, MPI_BYTE, root, WORLD));
    }
}

static long long split_uploads(void)
{
    return device_simulated() ? simcuda_count(SIMCUDA_TWO_ROW_UPLOADS) : 0;
}

int main(int argc, char **argv)
{
    static void (*const ways[])(unsigned seed) = {from_pool, from_host, by_reduction, by_broadcast};
    EXPECT(argc == 2);
    bool split = strcmp(argv[1], "split") == 0;
    OK(MPI_Init(NULL, NULL));
    rank = rank_in(WORLD);
    ranks = size_of(WORLD);
    device_start(rank);
    out = device_alloc(KIND_POOL, BYTES);
    in = device_alloc(KIND_POOL, BYTES);

    /* A rank need not know which GPU another uses before that one has used it. */
    by_reduction(0);
    OK(MPI_Barrier(WORLD));
    for (unsigned way = 0; way < LENGTH(ways); way++) {
        long long before = split_uploads();
        ways[way](way + 1);
        EXPECT_PATTERN(in, BYTES, way + 1);
        EXPECT_EQ(split_uploads() > before, split);
    }
    OK(MPI_Finalize());
    return 0;
}
