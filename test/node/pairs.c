/* pairs messages|collectives|busy: ranks on a GPU each, whose peer-to-peer access the caller may have damaged. */
#include "support/device.h"
#include "support/mpi_test.h"

#define WORLD MPI_COMM_WORLD

enum { BYTES = 1 << 20, ROUNDS = 3 };

static int rank, size;
static char *out, *in;

/* The sender stays out of MPI_Wait until the data is there, so that it cannot run out of patience and spill. */
static void pass_round(void *to, int count, MPI_Datatype type, unsigned seed)
{
    MPI_Request request;
    device_fill(out, BYTES, seed);
    OK(MPI_Isend(out, BYTES, MPI_BYTE, (rank + 1) % size, 0, WORLD, &request));
    OK(MPI_Recv(to, count, type, (rank + size - 1) % size, 0, WORLD, MPI_STATUS_IGNORE));
    OK(MPI_Barrier(WORLD));
    OK(MPI_Wait(&request, MPI_STATUS_IGNORE));
}

static void pass_contiguous(char *to)
{
    static unsigned seed;
    for (int round = 0; round < ROUNDS; round++) {
        pass_round(to, BYTES, MPI_BYTE, ++seed);
        EXPECT_PATTERN(to, BYTES, seed);
    }
}

/* A kernel unpacks this straight from the mapping. */
static void pass_reversed(void)
{
    enum { WORDS = BYTES / sizeof(uint64_t) };
    MPI_Datatype reversed;
    OK(MPI_Type_vector(WORDS, 1, -1, MPI_UINT64_T, &reversed));
    OK(MPI_Type_commit(&reversed));
    for (unsigned round = 0; round < ROUNDS; round++) {
        pass_round(in + BYTES - sizeof(uint64_t), 1, reversed, 100 + round);
        uint64_t *sent = device_read(out, BYTES), *received = device_read(in, BYTES);
        for (size_t i = 0; i < WORDS; i++)
            EXPECT(received[i] == sent[WORDS - 1 - i]);
        free(sent);
        free(received);
    }
    OK(MPI_Type_free(&reversed));
}

static void messages(void)
{
    char *host = device_alloc(KIND_PAGEABLE, BYTES);
    pass_contiguous(in);
    pass_contiguous(host);
    pass_reversed();
    free(host);
}

static void collectives(void)
{
    for (unsigned round = 0; round < ROUNDS; round++) {
        device_fill(out, BYTES, round);
        OK(MPI_Allreduce(out, in, BYTES, MPI_BYTE, MPI_BAND, WORLD));
        EXPECT_PATTERN(in, BYTES, round);
        device_fill(in, BYTES, 100 + (unsigned)rank);
        OK(MPI_Bcast(in, BYTES, MPI_BYTE, 0, WORLD));
        EXPECT_PATTERN(in, BYTES, 100);
    }
}

/* Beside work that lasts until the transfers are over, nothing is mapped and nothing waits. Afterwards it is. */
static void busy(void)
{
    struct gate gate;
    CUstream stream;
    OK(cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING));
    gate_close(&gate, stream);
    OK(MPI_Barrier(WORLD));
    pass_contiguous(in);
    collectives();
    EXPECT_EQ(simcuda_count(SIMCUDA_MAPPINGS), 0);
    gate_open(&gate);
    OK(cuStreamSynchronize(stream));
    OK(MPI_Barrier(WORLD));
    EXPECT(simcuda_count(SIMCUDA_MAPPINGS) > 0);
    pass_contiguous(in);
}

int main(int argc, char **argv)
{
    EXPECT_EQ(argc, 2);
    EXPECT_ONE_OF(argv[1], "messages|collectives|busy");
    OK(MPI_Init(NULL, NULL));
    rank = rank_in(WORLD);
    size = size_of(WORLD);
    device_start(rank);
    out = device_alloc(KIND_DEVICE, BYTES);
    in = device_alloc(KIND_DEVICE, BYTES);
    OK(MPI_Allreduce(out, in, 1, MPI_BYTE, MPI_BOR, WORLD));
    OK(MPI_Barrier(WORLD));
    if (strcmp(argv[1], "messages") == 0)
        messages();
    else if (strcmp(argv[1], "collectives") == 0)
        collectives();
    else
        busy();
    OK(MPI_Finalize());
}
