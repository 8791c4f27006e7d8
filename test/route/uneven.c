/* uneven SCENE: collectives of two ranks, of which rank 1 differs in something that could change its route. */
#include "support/device.h"
#include "support/mpi_test.h"

/* A rank's two blocks come to just under 1 MiB, and with the extra to just over. */
enum { BLOCK = 500000, EXTRA = 100000, ROOM = 4 << 20 };

static int rank;

/* Rank 0 keeps `extra` more bytes for itself. The blocks for and from the other rank come first. */
static void all_to_all(char *out, char *in, int extra, MPI_Datatype type)
{
    int size = 0, counts[2], at[2];
    OK(MPI_Type_size(type, &size));
    counts[1 - rank] = BLOCK / size;
    counts[rank] = (BLOCK + (rank == 0 ? extra : 0)) / size;
    at[1 - rank] = 0;
    at[rank] = BLOCK / size;
    OK(MPI_Alltoallv(out, counts, at, type, in, counts, at, type, MPI_COMM_WORLD));
}

static void sizes(char *out, char *in)
{
    all_to_all(out, in, EXTRA, MPI_BYTE);
}

static void memory(char *out, char *in)
{
    OK(MPI_Alltoall(out, ROOM / 2, MPI_BYTE, in, ROOM / 2, MPI_BYTE, MPI_COMM_WORLD));
}

static void layout(char *out, char *in)
{
    MPI_Datatype rows;
    OK(MPI_Type_vector(2, BLOCK / 2, BLOCK, MPI_BYTE, &rows));
    OK(MPI_Type_commit(&rows));
    all_to_all(out, in, 2 * BLOCK, rank == 1 ? rows : MPI_BYTE);
    OK(MPI_Type_free(&rows));
}

/* Rank 1 has no bytes in any of these. */
static void empty(char *out, char *in)
{
    const int counts[] = {rank == 0 ? BLOCK : 0, 0}, gathered[] = {BLOCK, 0}, at[] = {0, 0};
    OK(MPI_Alltoallv(out, counts, at, MPI_BYTE, in, counts, at, MPI_BYTE, MPI_COMM_WORLD));
    OK(MPI_Gatherv(out, gathered[rank], MPI_BYTE, in + BLOCK, gathered, at, MPI_BYTE, 0, MPI_COMM_WORLD));
    OK(MPI_Scatterv(out, gathered, at, MPI_BYTE, in + 2 * BLOCK, gathered[rank], MPI_BYTE, 0, MPI_COMM_WORLD));
}

/* Rank 0 has a receive buffer, and nothing arrives in it. */
static void no_result(char *out, char *in)
{
    OK(MPI_Exscan(out, in, BLOCK, MPI_BYTE, MPI_BXOR, MPI_COMM_WORLD));
}

/* Returns a host copy of the receive buffer. */
static void *result_on(enum device_kind kind, void (*call)(char *, char *))
{
    char *out = device_alloc(kind, ROOM), *in = device_alloc(kind, ROOM);
    device_fill(out, ROOM, rank);
    device_fill(in, ROOM, 2 + rank);
    call(out, in);
    return device_read(in, ROOM);
}

int main(int argc, char **argv)
{
    static const struct {
        const char *name;
        void (*call)(char *, char *);
        enum device_kind second; /* rank 1's memory */
    } scenes[] = {{"sizes", sizes, KIND_DEVICE},   {"pool", memory, KIND_POOL},
                  {"host", memory, KIND_PAGEABLE}, {"layout", layout, KIND_DEVICE},
                  {"empty", empty, KIND_DEVICE},   {"no-result", no_result, KIND_DEVICE}};
    EXPECT_EQ(argc, 2);
    size_t i = 0;
    while (strcmp(scenes[i].name, argv[1]) != 0)
        EXPECT(++i < LENGTH(scenes));

    device_start(0);
    OK(MPI_Init(NULL, NULL));
    EXPECT_EQ(size_of(MPI_COMM_WORLD), 2);
    rank = rank_in(MPI_COMM_WORLD);
    void *wanted = result_on(KIND_PAGEABLE, scenes[i].call);
    void *found = result_on(rank == 1 ? scenes[i].second : KIND_DEVICE, scenes[i].call);
    EXPECT(memcmp(found, wanted, ROOM) == 0);
    free(wanted);
    free(found);
    return MPI_Finalize();
}
