/*
 * Two ranks on a node each. Rank 1 gives a collective a count that is far too small, which Open MPI writes past. It
 * must get the error, and its other transfers their data.
 */
#include "support/device.h"
#include "support/mpi_test.h"

enum { SHORT = 1000, LONG = 4 << 20, BYSTANDERS = 8, BACKGROUND = 99 };

static int rank;
static char *wide, *small;

static int scatter(void)
{
    return MPI_Scatter(wide, LONG, MPI_BYTE, rank ? wide : MPI_IN_PLACE, SHORT, MPI_BYTE, 0, MPI_COMM_WORLD);
}

static int iscatter(void)
{
    MPI_Request request;
    OK(MPI_Iscatter(wide, LONG, MPI_BYTE, rank ? wide : MPI_IN_PLACE, SHORT, MPI_BYTE, 0, MPI_COMM_WORLD, &request));
    return MPI_Wait(&request, MPI_STATUS_IGNORE);
}

static void keep_second(void *in, void *in_out, int *count, MPI_Datatype *type)
{
    (void)in, (void)in_out, (void)count, (void)type;
}

/* The MPI is given a mirror of a datatype whose data is shifted. Rank 0 reduces, and then scatters. */
static int reduce_scatter(void)
{
    enum { SHIFT = -2 };
    MPI_Datatype pair;
    MPI_Op op;
    OK(MPI_Type_create_hindexed_block(1, 2, (MPI_Aint[]){SHIFT}, MPI_BYTE, &pair));
    OK(MPI_Type_commit(&pair));
    OK(MPI_Op_create(keep_second, false, &op));
    char *from = device_alloc(KIND_DEVICE, (size_t)2 * LONG);
    int rc = MPI_Reduce_scatter_block(from - SHIFT, wide - SHIFT, (rank ? SHORT : LONG) / 2, pair, op, MPI_COMM_WORLD);
    device_free(KIND_DEVICE, from);
    OK(MPI_Op_free(&op));
    OK(MPI_Type_free(&pair));
    return rc;
}

/* The other messages have arrived, but are still on the host. The first gives its place up just before. */
static void truncate_beside_others(int (*collective)(void))
{
    MPI_Request requests[BYSTANDERS];
    device_fill(wide, (size_t)2 * LONG, rank ? BACKGROUND : 1);
    device_fill(small, (size_t)BYSTANDERS * SHORT, rank ? BACKGROUND : 2);
    for (int i = 0; i < BYSTANDERS; i++)
        OK(rank ? MPI_Irecv(small + i * SHORT, SHORT, MPI_BYTE, 0, i, MPI_COMM_WORLD, &requests[i])
                : MPI_Isend(small + i * SHORT, SHORT, MPI_BYTE, 1, i, MPI_COMM_WORLD, &requests[i]));
    OK(MPI_Wait(&requests[0], MPI_STATUS_IGNORE));
    int rc = collective();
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
    truncate_beside_others(scatter);
    truncate_beside_others(iscatter);
    truncate_beside_others(reduce_scatter);
    return MPI_Finalize();
}
