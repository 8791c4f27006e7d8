/* Each collective that only moves data, on contiguous device memory and on host memory. They must agree. */
#include "support/device.h"
#include "support/mpi_test.h"

enum { RANKS = 3, ROOT = 1, BLOCK = 1 << 20, BYTES = RANKS * BLOCK, CALLS = 10 };

static int move(int call, const char *out, char *in)
{
    const int counts[] = {BLOCK, BLOCK, BLOCK}, at[] = {2 * BLOCK, 0, BLOCK};
    const MPI_Datatype byte = MPI_BYTE, types[] = {byte, byte, byte};
    switch (call) {
    case 0:
        return MPI_Bcast(in, BYTES, byte, ROOT, MPI_COMM_WORLD);
    case 1:
        return MPI_Gather(out, BLOCK, byte, in, BLOCK, byte, ROOT, MPI_COMM_WORLD);
    case 2:
        return MPI_Gatherv(out, BLOCK, byte, in, counts, at, byte, ROOT, MPI_COMM_WORLD);
    case 3:
        return MPI_Scatter(out, BLOCK, byte, in, BLOCK, byte, ROOT, MPI_COMM_WORLD);
    case 4:
        return MPI_Scatterv(out, counts, at, byte, in, BLOCK, byte, ROOT, MPI_COMM_WORLD);
    case 5:
        return MPI_Allgather(out, BLOCK, byte, in, BLOCK, byte, MPI_COMM_WORLD);
    case 6:
        return MPI_Allgatherv(out, BLOCK, byte, in, counts, at, byte, MPI_COMM_WORLD);
    case 7:
        return MPI_Alltoall(out, BLOCK, byte, in, BLOCK, byte, MPI_COMM_WORLD);
    case 8:
        return MPI_Alltoallv(out, counts, at, byte, in, counts, at, byte, MPI_COMM_WORLD);
    default:
        return MPI_Alltoallw(out, counts, at, types, in, counts, at, types, MPI_COMM_WORLD);
    }
}

/* Returns a host copy of the receive buffer. */
static void *result_on(enum device_kind kind, int call)
{
    unsigned rank = (unsigned)rank_in(MPI_COMM_WORLD);
    char *out = device_alloc(kind, BYTES), *in = device_alloc(kind, BYTES);
    device_fill(out, BYTES, rank);
    device_fill(in, BYTES, RANKS + rank);
    OK(move(call, out, in));
    void *result = device_read(in, BYTES);
    device_free(kind, out);
    device_free(kind, in);
    return result;
}

int main(void)
{
    OK(MPI_Init(NULL, NULL));
    EXPECT_EQ(size_of(MPI_COMM_WORLD), RANKS);
    device_start(0);
    for (int call = 0; call < CALLS; call++) {
        fprintf(stderr, "call %d\n", call);
        void *wanted = result_on(KIND_PAGEABLE, call), *found = result_on(KIND_DEVICE, call);
        EXPECT(memcmp(found, wanted, BYTES) == 0);
        free(wanted);
        free(found);
    }
    return MPI_Finalize();
}
