/*
 * Small reductions in place, which would be wrong if one were made twice or not at all, by the waiter or after it.
 * Usage: waiter used|any. With `used`, the simulated driver must show that the waiter has made them.
 */
#include "support/device.h"
#include "support/mpi_test.h"

#define WORLD MPI_COMM_WORLD

/* The largest count is one too many for the waiter. Its launch becomes a graph within these rounds. */
enum { MOST = 257, RANKS_MAX = 8, ROUNDS = 60 };

static int rank, size;
static char *data, *share;

static long long launches(void)
{
    return simcuda_calls("cuLaunchKernel") + simcuda_calls("cuGraphLaunch");
}

static void fill_ints(int count, int round)
{
    int host[MOST * RANKS_MAX];
    for (int i = 0; i < count; i++)
        host[i] = (rank + 1) * (round + i + 1);
    device_copy(data, host, count * sizeof *host);
}

static void expect_sums(const void *sums, int first, int count, int round)
{
    int *host = device_read(sums, count * sizeof *host);
    for (int i = 0; i < count; i++)
        EXPECT_EQ(host[i], size * (size + 1) / 2 * (round + first + i + 1));
    free(host);
}

static void sum(int count, int round)
{
    OK(MPI_Allreduce(MPI_IN_PLACE, data, count, MPI_INT, MPI_SUM, WORLD));
    expect_sums(data, 0, count, round);
}

/* Every rank works out a share. */
static void scatter_sums(int count, int round)
{
    fill_ints(count * size, round);
    OK(MPI_Reduce_scatter_block(data, share, count, MPI_INT, MPI_SUM, WORLD));
    expect_sums(share, rank * count, count, round);
}

/* An element of two fields, at an address that only the narrower one divides. */
static void multiply_complex(void)
{
    float factor[2] = {0, 2}, expected[2] = {1, 0};
    device_copy(data + sizeof(float), factor, sizeof factor);
    OK(MPI_Allreduce(MPI_IN_PLACE, data + sizeof(float), 1, MPI_C_FLOAT_COMPLEX, MPI_PROD, WORLD));
    for (int i = 0; i < size; i++)
        memcpy(expected, (float[]){-2 * expected[1], 2 * expected[0]}, sizeof expected);
    float *product = device_read(data + sizeof(float), sizeof expected);
    EXPECT(product[0] == expected[0] && product[1] == expected[1]);
    free(product);
}

/* The last rank's GPU is busy, so it lends nothing, and the waiter is sent away. */
static void sum_beside_work(CUstream stream, int round)
{
    fill_ints(1, round);
    if (rank == size - 1)
        device_delay(stream, 20);
    sum(1, round);
    OK(cuCtxSynchronize());
}

int main(int argc, char **argv)
{
    EXPECT(argc == 2);
    EXPECT_ONE_OF(argv[1], "used|any");
    OK(MPI_Init(NULL, NULL));
    rank = rank_in(WORLD);
    size = size_of(WORLD);
    EXPECT(size <= RANKS_MAX);
    device_start(rank);
    CUstream stream;
    OK(cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING));
    data = device_alloc(KIND_DEVICE, sizeof(int[MOST * RANKS_MAX]));
    share = device_alloc(KIND_DEVICE, sizeof(int[MOST]));

    bool counts = strcmp(argv[1], "used") == 0, used = false;
    for (int round = 0; round < ROUNDS; round++) {
        int count = (int[]){1, MOST - 1, MOST}[round % 3];
        fill_ints(count, round);
        long long before = counts ? launches() : 0, queries = counts ? simcuda_calls("cuStreamQuery") : 0;
        sum(count, round);
        /* Only the waiter's stream is ever queried. */
        used |= counts && launches() == before + 1 && simcuda_calls("cuStreamQuery") > queries;
        scatter_sums(count, round);
        multiply_complex();
        if (round % 20 == 10)
            sum_beside_work(stream, round);
    }
    EXPECT_EQ(used, counts && rank == 0);
    return MPI_Finalize();
}
