/* Rank 0 repeats transfers of two size classes to two peers, on two communicators, so that the log can be read. */
#include "support/device.h"
#include "support/mpi_test.h"

static void pass(char *buffer, int bytes, int world_rank, MPI_Comm comm, bool reversed)
{
    int rank = rank_in(MPI_COMM_WORLD), last = size_of(comm) - 1;
    MPI_Request request = MPI_REQUEST_NULL;
    device_fill(buffer, (size_t)bytes, (unsigned)rank);
    if (rank == 0)
        OK(MPI_Isend(buffer, bytes, MPI_BYTE, reversed ? last - world_rank : world_rank, 0, comm, &request));
    if (rank == world_rank) {
        OK(MPI_Recv(buffer, bytes, MPI_BYTE, reversed ? last : 0, 0, comm, MPI_STATUS_IGNORE));
        EXPECT_PATTERN(buffer, (size_t)bytes, 0);
    }
    OK(MPI_Barrier(comm));
    OK(MPI_Wait(&request, MPI_STATUS_IGNORE));
}

int main(void)
{
    enum { SMALL = 100, LARGE = 4 << 20 };
    MPI_Comm reversed;
    OK(MPI_Init(NULL, NULL));
    device_start(0);
    char *buffer = device_alloc(KIND_DEVICE, LARGE);
    OK(MPI_Comm_split(MPI_COMM_WORLD, 0, -rank_in(MPI_COMM_WORLD), &reversed));
    for (int round = 0; round < 4; round++) {
        OK(MPI_Bcast(buffer, SMALL, MPI_BYTE, 0, MPI_COMM_WORLD));
        OK(MPI_Barrier(MPI_COMM_WORLD));
        for (int peer = 1; peer <= 2; peer++) {
            pass(buffer, SMALL + round, peer, round % 2 ? reversed : MPI_COMM_WORLD, round % 2);
            pass(buffer, LARGE - round, peer, round % 2 ? reversed : MPI_COMM_WORLD, round % 2);
        }
    }
    for (int round = 0; round < 2; round++)
        OK(MPI_Bcast(buffer, LARGE, MPI_BYTE, 0, MPI_COMM_WORLD));
    OK(MPI_Comm_free(&reversed));
    return MPI_Finalize();
}
