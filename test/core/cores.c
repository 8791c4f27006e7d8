/*
 * A kernel waits for room on a GPU that another process has filled, and a plain copy does not. So small messages to and
 * from slots, and from another GPU, take a kernel only where no other rank can be using the GPU.
 * Usage: cores kernels|copies [awake|moving]. Ranks 0 and 1 exchange the messages, and a third may pass device memory
 * once; if it is `moving`, first on the GPU of rank 0.
 */
#include "support/device.h"
#include "support/mpi_test.h"

#define WORLD MPI_COMM_WORLD

enum { BYTES = 1000, WARM_UPS = 6, ROUNDS = 12 };

static int rank;
static char *in;

/* Gives the kernels that this rank has launched for it. The receiver is kept waiting, which would suit the waiter. */
static long long launches_for(char *out, int sender, MPI_Comm pair)
{
    static unsigned seed;
    device_fill(out, BYTES, ++seed);
    OK(cuCtxSynchronize());
    OK(MPI_Barrier(pair));
    long long before = simcuda_calls("cuLaunchKernel");
    device_sleep(as_pointer(rank == sender ? 5 : 1));
    if (rank == sender)
        OK((HAS_SYNCHRONOUS_TOKENS ? MPI_Ssend : MPI_Send)(out, BYTES, MPI_BYTE, 1 - rank, 0, WORLD));
    else
        OK(MPI_Recv(in, BYTES, MPI_BYTE, sender, 0, WORLD, MPI_STATUS_IGNORE));
    long long launches = simcuda_calls("cuLaunchKernel") - before;
    if (rank != sender)
        EXPECT_PATTERN(in, BYTES, seed);
    return launches;
}

/* With two GPUs, the third rank is on that of rank 0. A pull within one GPU needs its cores in any case. */
static void exchange(bool by_kernel, MPI_Comm pair)
{
    char *mapped = device_alloc(KIND_DEVICE, BYTES), *pooled = device_alloc(KIND_POOL, BYTES);
    long long pulls = 0, uploads = 0, downloads = 0;
    int gpus = 0;
    OK(cuDeviceGetCount(&gpus));
    for (int round = 0; round < WARM_UPS + ROUNDS; round++) {
        if (round == WARM_UPS)
            pulls = uploads = downloads = 0;
        pulls += launches_for(mapped, 1, pair);
        uploads += launches_for(pooled, 1, pair);
        downloads += launches_for(pooled, 0, pair);
    }
    if (rank == 0) {
        EXPECT(gpus == 1 || (pulls > 0) == by_kernel);
        EXPECT_EQ(uploads > 0, by_kernel);
        EXPECT_EQ(downloads > 0, by_kernel);
    }
}

int main(int argc, char **argv)
{
    MPI_Comm pair;
    EXPECT(argc > 1);
    EXPECT_ONE_OF(argv[1], "kernels|copies");
    OK(MPI_Init(NULL, NULL));
    rank = rank_in(WORLD);
    device_start(rank);
    in = device_alloc(KIND_DEVICE, BYTES);
    OK(MPI_Comm_split(WORLD, rank / 2, 0, &pair));
    if (rank == 2 && argc > 2 && strcmp(argv[2], "moving") == 0) {
        device_start(0);
        OK(MPI_Sendrecv_replace(device_alloc(KIND_DEVICE, BYTES), BYTES, MPI_BYTE, rank, 0, rank, 0, WORLD,
                                MPI_STATUS_IGNORE));
        device_start(rank);
    }
    if (rank == 2 && argc > 2)
        OK(MPI_Sendrecv_replace(in, BYTES, MPI_BYTE, rank, 0, rank, 0, WORLD, MPI_STATUS_IGNORE));
    OK(MPI_Barrier(WORLD));
    if (rank < 2)
        exchange(strcmp(argv[1], "kernels") == 0, pair);
    OK(MPI_Comm_free(&pair));
    OK(MPI_Finalize());
    return 0;
}
