/*
 * Two ranks on a node each. Rank 1 gives a collective a count that is far too small, which Open MPI writes past. It
 * must get the error, and its other transfers their data.
 */
#include "support/device.h"
#include "support/mpi_test.h"

enum { SHORT = 1000, LONG = 4 << 20, BYSTANDERS = 8, BACKGROUND = 99 };

static int rank;
static char *wide, *small;

static int scatter(bool blocking)
{
    MPI_Request request;
    void *to = rank ? wide : MPI_IN_PLACE;
    if (blocking)
        return MPI_Scatter(wide, LONG, MPI_BYTE, to, SHORT, MPI_BYTE, 0, MPI_COMM_WORLD);
    OK(MPI_Iscatter(wide, LONG, MPI_BYTE, to, SHORT, MPI_BYTE, 0, MPI_COMM_WORLD, &request));
    return MPI_Wait(&request, MPI_STATUS_IGNORE);
}

/* The other messages have arrived, but are still on the host. The first gives its place up just before. */
static void truncate_beside_others(bool blocking)
{
    MPI_Request requests[BYSTANDERS];
    device_fill(wide, (size_t)2 * LONG, rank ? BACKGROUND : 1);
    device_fill(small, (size_t)BYSTANDERS * SHORT, rank ? BACKGROUND : 2);
    for (int i = 0; i < BYSTANDERS; i++)
        OK(rank ? MPI_Irecv(small + i * SHORT, SHORT, MPI_BYTE, 0, i, MPI_COMM_WORLD, &requests[i])
                : MPI_Isend(small + i * SHORT, SHORT, MPI_BYTE, 1, i, MPI_COMM_WORLD, &requests[i]));
    OK(MPI_Wait(&requests[0], MPI_STATUS_IGNORE));
    int rc = scatter(blocking);
    EXPECT(rank == 0 || rc != MPI_SUCCESS);
    OK(MPI_Waitall(BYSTANDERS, requests, MPI_STATUSES_IGNORE));
    EXPECT_PATTERN(small, (size_t)BYSTANDERS * SHORT, 2);
    if (rank == 1)
        EXPECT_PATTERN_BETWEEN(wide, SHORT, (size_t)2 * LONG, BACKGROUND);
}

int main(int argc, char **argv)
{
    OK(MPI_Init(&argc, &argv));
    OK(MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN));
    rank = rank_in(MPI_COMM_WORLD);
    device_start(rank);
    wide = device_alloc(KIND_DEVICE, (size_t)2 * LONG);
    small = device_alloc(KIND_DEVICE, (size_t)BYSTANDERS * SHORT);
    truncate_beside_others(true);
    truncate_beside_others(false);
    return MPI_Finalize();
}
