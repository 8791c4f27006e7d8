/* late SCENE: moves data while the default stream is still to write one of the two buffers. */
#include "support/device.h"
#include "support/mpi_test.h"

enum { BYTES = 2 << 20, ROW = 64 };

static int rank;

static void contiguous(const char *out, char *in)
{
    OK(MPI_Sendrecv(out, BYTES, MPI_BYTE, 1 - rank, 0, in, BYTES, MPI_BYTE, 1 - rank, 0, MPI_COMM_WORLD,
                    MPI_STATUS_IGNORE));
}

/* The even rows, and then the odd ones. */
static void strided(const char *out, char *in)
{
    MPI_Datatype rows;
    OK(MPI_Type_vector(BYTES / ROW / 2, ROW, 2 * ROW, MPI_BYTE, &rows));
    OK(MPI_Type_commit(&rows));
    for (int first = 0; first <= ROW; first += ROW)
        OK(MPI_Sendrecv(out + first, 1, rows, 1 - rank, 0, in + first, 1, rows, 1 - rank, 0, MPI_COMM_WORLD,
                        MPI_STATUS_IGNORE));
    OK(MPI_Type_free(&rows));
}

static void collective(const char *out, char *in)
{
    int counts[] = {rank == 0 ? 0 : BYTES, rank == 1 ? 0 : BYTES}, offsets[] = {0, 0};
    OK(MPI_Alltoallv(out, counts, offsets, MPI_BYTE, in, counts, offsets, MPI_BYTE, MPI_COMM_WORLD));
}

/* Only one buffer is on the device, so that the wait for the other cannot cover for a missing one. */
static void play(void (*move)(const char *, char *), bool sending, unsigned seed)
{
    enum device_kind out_kind = sending ? KIND_DEVICE : KIND_PINNED, in_kind = sending ? KIND_PINNED : KIND_DEVICE;
    char *out = device_alloc(out_kind, BYTES), *in = device_alloc(in_kind, BYTES);
    unsigned own = seed + (unsigned)rank;
    device_fill(out, BYTES, own);
    /* The first transfer may load a kernel, which waits for every stream. */
    move(out, in);
    device_fill(sending ? out : in, BYTES, 0);
    void *source = device_fill_late(sending ? out : in, BYTES, sending ? own : 0, CU_STREAM_LEGACY);
    move(out, in);
    OK(cuCtxSynchronize());
    EXPECT_PATTERN(in, BYTES, own ^ 1);
    device_free(KIND_PINNED, source);
    device_free(out_kind, out);
    device_free(in_kind, in);
}

int main(int argc, char **argv)
{
    EXPECT_EQ(argc, 2);
    EXPECT_ONE_OF(argv[1], "contiguous|strided|collective");
    void (*move)(const char *, char *) = strcmp(argv[1], "contiguous") == 0 ? contiguous
                                         : strcmp(argv[1], "strided") == 0  ? strided
                                                                            : collective;
    OK(MPI_Init(NULL, NULL));
    EXPECT_EQ(size_of(MPI_COMM_WORLD), 2);
    rank = rank_in(MPI_COMM_WORLD);
    device_start(rank);
    play(move, true, 2);
    play(move, false, 4);
    return MPI_Finalize();
}
