/*
 * Small reductions in place, which would be wrong if one were made twice or not at all, by the waiter or after it.
 * The scenes other than `in-place` need the simulated driver's counters.
 */
#include "hooks/poke.h"
#include "support/mpi_test.h"
#include "support/scenes.h"

#define WORLD MPI_COMM_WORLD

/* The largest count is one too many for the waiter. Its launch becomes a graph within these rounds. */
enum { MOST = 257, RANKS_MAX = 8, ROUNDS = 60, WARM_UPS = 20 };

static int rank, size;
static char *data, *share;
static CUstream streams[2];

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
static void sum_beside_work(int round)
{
    fill_ints(1, round);
    if (rank == size - 1)
        device_delay(streams[0], 20);
    sum(1, round);
    OK(cuCtxSynchronize());
}

static void in_place(void)
{
    for (int round = 0; round < ROUNDS; round++) {
        int count = (int[]){1, MOST - 1, MOST}[round % 3];
        fill_ints(count, round);
        sum(count, round);
        scatter_sums(count, round);
        multiply_complex();
        if (round % 20 == 10)
            sum_beside_work(round);
    }
}

static long long by_waiter(void)
{
    return simcuda_count(SIMCUDA_WAITER_REDUCTIONS);
}

/* Until the buffers are mapped, it is launched in vain, and is then left out for some calls. */
static void warm_up(void)
{
    for (int round = 0; round < WARM_UPS; round++) {
        scatter_sums(1, round);
        fill_ints(1, round);
        sum(1, round);
    }
    fill_ints(1, 0);
}

static void used(void)
{
    warm_up();
    for (int count = MOST - 1; count <= MOST; count++) {
        long long before = by_waiter();
        fill_ints(count, 0);
        sum(count, 0);
        EXPECT_EQ(by_waiter() - before, count < MOST && rank == 0);
        before = by_waiter();
        scatter_sums(count, 0);
        EXPECT_EQ(by_waiter() - before, count < MOST);
    }
}

/* The driver fails to say what has become of an order. The waiter may still run afterwards. */
static void unanswered(void)
{
    warm_up();
    long long queries = simcuda_calls("cuStreamQuery");
    simcuda_fail("cuStreamQuery");
    sum(1, 0);
    simcuda_fail("");
    EXPECT(rank > 0 || simcuda_calls("cuStreamQuery") > queries);
    OK(cuCtxSynchronize());
    expect_sums(data, 0, 1, 0);
}

enum waited {
    FOR_ITS_STREAM,
    FOR_ALL,
    FOR_ANOTHER_STREAM,
    FOR_ONE_OF_TWO,
    FOR_ANOTHER_CONTEXT,
    FOR_NOTHING,
    WAYS_TO_WAIT
};

static void wait_in_new_context(void)
{
    CUcontext context;
    OK(cuCtxCreate(&context, 0, 0));
    OK(cuCtxSynchronize());
    OK(cuCtxPopCurrent(&context));
}

static void launch_and_wait(enum waited waited)
{
    if (waited > FOR_ALL)
        device_delay(streams[0], 200);
    poke(share, streams[0]);
    if (waited == FOR_ALL || waited == FOR_ONE_OF_TWO)
        poke(share, streams[1]);
    if (waited == FOR_ANOTHER_CONTEXT)
        wait_in_new_context();
    else if (waited != FOR_NOTHING)
        OK(waited == FOR_ALL ? cuCtxSynchronize() : cuStreamSynchronize(streams[waited != FOR_ITS_STREAM]));
}

/* Under MPS a kernel of the last rank's could keep the waiter from starting, and so from ending. */
static void beside_kernel(void)
{
    poke_load();
    EXPECT(device_simulated());
    for (enum waited waited = 0; waited < WAYS_TO_WAIT; waited++) {
        warm_up();
        if (rank == size - 1)
            launch_and_wait(waited);
        long long before = by_waiter(), launched = launches();
        sum(1, 0);
        EXPECT_EQ(by_waiter() - before, rank == 0 && waited <= FOR_ALL);
        EXPECT_EQ(launches() - launched, rank == 0 && waited <= FOR_ALL);
        OK(cuCtxSynchronize());
    }
}

int main(int argc, char **argv)
{
    static const struct scene scenes[] = {
        {"in-place", in_place}, {"used", used}, {"unanswered", unanswered}, {"beside-kernel", beside_kernel}};
    OK(MPI_Init(&argc, &argv));
    rank = rank_in(WORLD);
    size = size_of(WORLD);
    EXPECT(size <= RANKS_MAX);
    device_start(rank);
    for (size_t i = 0; i < LENGTH(streams); i++)
        OK(cuStreamCreate(&streams[i], CU_STREAM_NON_BLOCKING));
    data = device_alloc(KIND_DEVICE, sizeof(int[MOST * RANKS_MAX]));
    share = device_alloc(KIND_DEVICE, sizeof(int[MOST]));
    scenes_play(scenes, LENGTH(scenes), argv + 1);
    return MPI_Finalize();
}
