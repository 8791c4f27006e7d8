/* ending send|receive: a request that was freed is still pending when MPI_Finalize is called. */
#include "support/device.h"
#include "support/mpi_test.h"

enum { BYTES = 400000, SEED = 1, RECEIVER_LATE_MS = 100 };

static void send_to_a_late_receiver(int rank)
{
    char *data = device_alloc(KIND_DEVICE, BYTES);
    MPI_Request request;
    if (rank == 0) {
        device_fill(data, BYTES, SEED);
        OK(MPI_Issend(data, BYTES, MPI_BYTE, 1, 0, MPI_COMM_WORLD, &request));
        OK(MPI_Request_free(&request));
    } else {
        OK(MPI_Probe(0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE));
        device_sleep(as_pointer(RECEIVER_LATE_MS));
        OK(MPI_Recv(data, BYTES, MPI_BYTE, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE));
        EXPECT_PATTERN(data, BYTES, SEED);
    }
}

/* Programs do leave a listener behind like this, and the MPIs let them. */
static void receive_what_never_comes(int rank)
{
    static int word;
    MPI_Request request;
    OK(MPI_Irecv(&word, 1, MPI_INT, 1 - rank, 0, MPI_COMM_WORLD, &request));
    OK(MPI_Request_free(&request));
}

int main(int argc, char **argv)
{
    EXPECT_EQ(argc, 2);
    EXPECT_ONE_OF(argv[1], "send|receive");
    OK(MPI_Init(&argc, &argv));
    int rank = rank_in(MPI_COMM_WORLD);
    device_start(rank);
    (strcmp(argv[1], "send") == 0 ? send_to_a_late_receiver : receive_what_never_comes)(rank);
    return MPI_Finalize();
}
