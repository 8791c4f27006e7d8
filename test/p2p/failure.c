/*
 * failure send|receive|wait|overrun
 *
 * One call on rank 0 cannot be done. Its error handler must run once, and the next message must get through.
 */
#include "support/device.h"
#include "support/mpi_test.h"

enum { BYTES = 1 << 16 };

static int handler_calls;

static void count_error(MPI_Comm *comm, int *code, ...)
{
    EXPECT(*comm == MPI_COMM_WORLD && *code != MPI_SUCCESS);
    handler_calls++;
}

/* The message must name this function. */
__attribute__((noinline)) void exchange_halo(const char *how, char *buffer)
{
    MPI_Request request;
    if (strcmp(how, "overrun") == 0) {
        EXPECT_CLASS(MPI_Send(buffer, 1024 * BYTES, MPI_BYTE, 1, 0, MPI_COMM_WORLD), MPI_ERR_BUFFER);
        return;
    }
    if (strcmp(how, "wait") == 0)
        OK(MPI_Irecv(buffer, BYTES, MPI_BYTE, 1, 0, MPI_COMM_WORLD, &request));
    simcuda_fail("cuMemcpy*=999,cuLaunchKernel=999");
    if (strcmp(how, "send") == 0) {
        EXPECT_CLASS(MPI_Send(buffer, BYTES, MPI_BYTE, 1, 0, MPI_COMM_WORLD), MPI_ERR_OTHER);
    } else if (strcmp(how, "wait") == 0) {
        EXPECT_CLASS(MPI_Wait(&request, MPI_STATUS_IGNORE), MPI_ERR_OTHER);
    } else {
        EXPECT_CLASS(MPI_Recv(buffer, BYTES, MPI_BYTE, 1, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE), MPI_ERR_OTHER);
    }
    simcuda_fail("");
}

int main(int argc, char **argv)
{
    OK(MPI_Init(&argc, &argv));
    EXPECT_EQ(argc, 2);
    EXPECT_ONE_OF(argv[1], "overrun|send|receive|wait");
    int rank = rank_in(MPI_COMM_WORLD);
    device_start(rank);
    char *buffer = device_alloc(KIND_DEVICE, BYTES);
    MPI_Errhandler handler;
    OK(MPI_Comm_create_errhandler(count_error, &handler));
    OK(MPI_Comm_set_errhandler(MPI_COMM_WORLD, handler));
    OK(MPI_Errhandler_free(&handler));

    if (rank == 0)
        exchange_halo(argv[1], buffer);
    else if (strcmp(argv[1], "receive") == 0 || strcmp(argv[1], "wait") == 0)
        OK(MPI_Send(buffer, BYTES, MPI_BYTE, 0, 0, MPI_COMM_WORLD));
    EXPECT_EQ(handler_calls, rank == 0);

    char *arrived = device_alloc(KIND_DEVICE, BYTES);
    device_fill(buffer, BYTES, (unsigned)rank);
    OK(MPI_Sendrecv(buffer, BYTES, MPI_BYTE, 1 - rank, 0, arrived, BYTES, MPI_BYTE, 1 - rank, 0, MPI_COMM_WORLD,
                    MPI_STATUS_IGNORE));
    EXPECT_PATTERN(arrived, BYTES, 1 - (unsigned)rank);
    OK(MPI_Finalize());
    return 0;
}
