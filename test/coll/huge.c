/* Rank 0 sends one gibibyte to each of three ranks, so the last block's packed offset does not fit an int. */
#include <mpi.h>

#include "support/device.h"

enum { RANKS = 3, BYTES = 1 << 30, SHIFT = 8 };

int main(int argc, char **argv)
{
    int rank = 0, size = 0;
    OK(MPI_Init(&argc, &argv));
    OK(MPI_Comm_rank(MPI_COMM_WORLD, &rank));
    OK(MPI_Comm_size(MPI_COMM_WORLD, &size));
    EXPECT_EQ(size, RANKS);
    device_start(rank);
    size_t send_bytes = rank == 0 ? BYTES + RANKS * SHIFT : 0;
    char *send = device_alloc(KIND_DEVICE, send_bytes), *recv = device_alloc(KIND_DEVICE, BYTES + RANKS * SHIFT);
    device_fill(send, send_bytes, 1);

    int count = rank == 0 ? BYTES : 0;
    MPI_Datatype types[RANKS] = {MPI_BYTE, MPI_BYTE, MPI_BYTE};
    OK(MPI_Alltoallw(send, (int[]){count, count, count}, (int[]){0, 2 * SHIFT, SHIFT}, types, recv,
                     (int[]){BYTES, 0, 0}, (int[]){2 * rank % RANKS * SHIFT, 0, 0}, types, MPI_COMM_WORLD));
    size_t first = (size_t)(2 * rank % RANKS) * SHIFT;
    EXPECT_PATTERN_BETWEEN(recv, first, first + BYTES, 1);

    device_free(KIND_DEVICE, send);
    device_free(KIND_DEVICE, recv);
    return MPI_Finalize();
}
