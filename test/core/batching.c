/* batching SCENE...: what a series of transfers asks of the simulated driver. Two ranks swap messages. */
#include <unistd.h>

#include "support/device.h"
#include "support/mpi_test.h"
#include "support/scenes.h"

#define WORLD MPI_COMM_WORLD

/* The first round may find the peer dormant. Each of the next three maps one more block of the arena. */
enum { MESSAGES = 13, WARM_UPS = 6 };

static int rank;

/* The data comes from default-stream work, or is there already. Gives what MPI_Startall has asked of the driver. */
static void start_all(enum device_kind kind, int bytes, bool late, long long *records, long long *launches)
{
    size_t whole = (size_t)MESSAGES * (size_t)bytes;
    char *out = device_alloc(kind, whole), *in = device_alloc(kind, whole);
    MPI_Request requests[2 * MESSAGES];
    for (int i = 0; i < MESSAGES; i++) {
        size_t offset = (size_t)i * (size_t)bytes;
        OK(MPI_Recv_init(in + offset, bytes, MPI_BYTE, 1 - rank, i, WORLD, &requests[i]));
        OK(MPI_Send_init(out + offset, bytes, MPI_BYTE, 1 - rank, i, WORLD, &requests[MESSAGES + i]));
    }
    for (unsigned round = 0; round <= WARM_UPS; round++) {
        unsigned seed = 2 * round + (unsigned)rank;
        device_fill(out, whole, late ? 0 : seed);
        OK(MPI_Barrier(WORLD));
        void *source = late ? device_fill_late(out, whole, seed, CU_STREAM_LEGACY) : NULL;
        *records = -simcuda_calls("cuEventRecord");
        *launches = -simcuda_calls("cuLaunchKernel");
        OK(MPI_Startall(2 * MESSAGES, requests));
        *records += simcuda_calls("cuEventRecord");
        *launches += simcuda_calls("cuLaunchKernel");

        /* No send is waited for before it has been pulled, or it might spill and change the next round's routes. */
        OK(MPI_Barrier(WORLD));
        OK(MPI_Waitall(MESSAGES, requests, MPI_STATUSES_IGNORE));
        OK(MPI_Barrier(WORLD));
        OK(MPI_Waitall(MESSAGES, requests + MESSAGES, MPI_STATUSES_IGNORE));
        EXPECT_PATTERN(in, whole, seed ^ 1);
        if (source)
            device_free(KIND_PINNED, source);
    }
    for (int i = 0; i < 2 * MESSAGES; i++)
        OK(MPI_Request_free(&requests[i]));
    device_free(kind, out);
    device_free(kind, in);
}

static void one_fence(void)
{
    long long records, launches;
    for (int late = 0; late < 2; late++) {
        start_all(KIND_DEVICE, 4096, late, &records, &launches);
        EXPECT_EQ(records, 1);
    }
}

static void one_move_into_the_arena(void)
{
    long long records, launches;
    start_all(KIND_POOL, 200000, false, &records, &launches);
    EXPECT_EQ(launches, 1);
    EXPECT_EQ(records, 2); /* the fence, and the end of the batch */
}

/* Message i is one run, a vector, or irregular runs, in turn. Each takes every other word of its stretch at most. */
static MPI_Datatype layout_of(int message, int words, int *offsets)
{
    MPI_Datatype type;
    for (int i = 0; i < words; i++)
        offsets[i] = message % 3 == 0 ? i : 2 * i + (message % 3 == 2 && i % 5 % 2);
    OK(MPI_Type_create_indexed_block(words, 1, offsets, MPI_INT, &type));
    OK(MPI_Type_commit(&type));
    return type;
}

static void expect_layouts(const char *in, int words, unsigned seed)
{
    size_t whole = (size_t)MESSAGES * 2 * words * sizeof(int);
    int *sent = malloc(whole), *expected = malloc(whole), *found = device_read(in, whole), offsets[words];
    pattern_write(sent, 0, whole, seed);
    pattern_write(expected, 0, whole, 0);
    for (int i = 0; i < MESSAGES; i++) {
        MPI_Datatype type = layout_of(i, words, offsets);
        for (int word = 0; word < words; word++)
            expected[2 * i * words + offsets[word]] = sent[2 * i * words + offsets[word]];
        OK(MPI_Type_free(&type));
    }
    OK(memcmp(found, expected, whole));
    free(found);
    free(expected);
    free(sent);
}

/* Small messages from a pool go through slots. Their sends complete at once, so all are ready for the one wait. */
static void swap_layouts(const char *failures)
{
    enum { WORDS = 500, STRETCH = 2 * WORDS * sizeof(int), WHOLE = MESSAGES * STRETCH, TRIES = 5 };
    char *out = device_alloc(KIND_POOL, WHOLE), *in = device_alloc(KIND_POOL, WHOLE);
    MPI_Request receives[MESSAGES], sends[MESSAGES];
    for (int i = 0; i < MESSAGES; i++) {
        MPI_Datatype type = layout_of(i, WORDS, (int[WORDS]){0});
        OK(MPI_Recv_init(in + (size_t)i * STRETCH, 1, type, 1 - rank, i, WORLD, &receives[i]));
        OK(MPI_Send_init(out + (size_t)i * STRETCH, 1, type, 1 - rank, i, WORLD, &sends[i]));
        OK(MPI_Type_free(&type));
    }
    bool batched = false; /* a rank that loses its CPU launches what it has */
    for (unsigned round = 1; round < WARM_UPS + TRIES; round++) {
        device_fill(out, WHOLE, 2 * round + (unsigned)rank);
        device_fill(in, WHOLE, 0);
        OK(cuCtxSynchronize());
        OK(MPI_Barrier(WORLD));
        usleep(1000); /* a GPU that was busy is taken to stay so for a while */
        simcuda_fail(round == WARM_UPS ? failures : "");
        long long launches = simcuda_calls("cuLaunchKernel"), copies = simcuda_count(SIMCUDA_COPIES);
        OK(MPI_Startall(MESSAGES, sends));
        OK(MPI_Waitall(MESSAGES, sends, MPI_STATUSES_IGNORE));
        OK(MPI_Barrier(WORLD));
        OK(MPI_Startall(MESSAGES, receives));
        OK(MPI_Waitall(MESSAGES, receives, MPI_STATUSES_IGNORE));
        batched |= simcuda_calls("cuLaunchKernel") - launches == 2 && simcuda_count(SIMCUDA_COPIES) == copies;
        simcuda_fail("");
        expect_layouts(in, WORDS, 2 * round + 1 - (unsigned)rank);
    }
    EXPECT(batched);
    for (int i = 0; i < MESSAGES; i++) {
        OK(MPI_Request_free(&receives[i]));
        OK(MPI_Request_free(&sends[i]));
    }
}

static void layouts(void)
{
    swap_layouts("");
}

static void layouts_refused(void)
{
    swap_layouts("cuLaunchKernel");
}

/* The waiter has a stream of its own. Every fourth message comes from the host, and leaves it with nothing to do. */
static void waiting(void)
{
    enum { BYTES = 1000, ROUNDS = 24 };
    static char host[BYTES];
    char *buffer = device_alloc(KIND_DEVICE, BYTES);
    long long streams = 0;
    for (unsigned round = 0; round < ROUNDS; round++) {
        char *from = round % 4 == 3 ? host : buffer;
        device_fill(rank ? buffer : from, BYTES, rank ? 0 : round + 1);
        OK(cuCtxSynchronize());
        OK(MPI_Barrier(WORLD));
        if (rank == 0) {
            usleep(5000);
            OK(MPI_Send(from, BYTES, MPI_BYTE, 1, 0, WORLD));
            continue;
        }
        OK(MPI_Recv(buffer, BYTES, MPI_BYTE, 0, 0, WORLD, MPI_STATUS_IGNORE));
        EXPECT_EQ(device_pending_after_a_look(), 0);
        EXPECT_PATTERN(buffer, BYTES, round + 1);
        streams = round ? streams : simcuda_count(SIMCUDA_STREAMS);
    }
    EXPECT(rank == 0 || simcuda_count(SIMCUDA_STREAMS) == streams + 1);
}

/* The application's next kernel may leave no room, so a move that a Test has begun is on the stream when that returns.
 */
static void tested(void)
{
    enum { BYTES = 1000 };
    char *out = device_alloc(KIND_POOL, BYTES), *in = device_alloc(KIND_POOL, BYTES);
    for (unsigned round = 1; round <= WARM_UPS; round++) {
        MPI_Request request;
        device_fill(out, BYTES, round);
        OK(cuCtxSynchronize());
        OK(MPI_Irecv(in, BYTES, MPI_BYTE, 1 - rank, 0, WORLD, &request));
        OK(MPI_Send(out, BYTES, MPI_BYTE, 1 - rank, 0, WORLD));
        OK(MPI_Barrier(WORLD));
        OK(MPI_Test(&request, &(int){0}, MPI_STATUS_IGNORE));
        long long launches = simcuda_calls("cuLaunchKernel");
        OK(MPI_Wait(&request, MPI_STATUS_IGNORE));
        EXPECT(round < WARM_UPS || simcuda_calls("cuLaunchKernel") == launches);
        EXPECT_PATTERN(in, BYTES, round);
    }
}

/* A type that is made for one message is not worth its table. */
static void fresh_types(void)
{
    enum { RUNS = 50, RUN = 16, SPAN = 2 * RUNS * RUN };
    char *out = device_alloc(KIND_DEVICE, SPAN), *in = device_alloc(KIND_DEVICE, SPAN);
    device_fill(out, SPAN, 1);
    device_fill(in, SPAN, 2);
    for (int round = 0; round <= WARM_UPS; round++) {
        MPI_Datatype type;
        OK(MPI_Type_vector(RUNS, RUN, 2 * RUN, MPI_BYTE, &type));
        OK(MPI_Type_commit(&type));
        OK(MPI_Barrier(WORLD));
        long long copies = simcuda_count(SIMCUDA_COPIES);
        if (rank == round % 2)
            OK(MPI_Send(out, 1, type, 1 - rank, 0, WORLD));
        else
            OK(MPI_Recv(in, 1, type, 1 - rank, 0, WORLD, MPI_STATUS_IGNORE));
        EXPECT_EQ(simcuda_count(SIMCUDA_COPIES) - copies, 1);
        OK(MPI_Type_free(&type));
    }
    for (size_t run = 0; run < 2 * RUNS; run++)
        EXPECT_PATTERN_BETWEEN(in, run * RUN, (run + 1) * RUN, 1 + run % 2);
}

/* Both ranks use the GPU, so it is time-sliced. */
static void packing(void)
{
    enum { RUNS = 100, RUN = 8, BYTES = RUNS * RUN };
    char *from = device_alloc(KIND_DEVICE, 2 * BYTES), *to = device_alloc(KIND_DEVICE, 2 * BYTES);
    char *packed = device_alloc(KIND_DEVICE, BYTES);
    MPI_Datatype type;
    OK(MPI_Type_vector(RUNS, RUN, 2 * RUN, MPI_BYTE, &type));
    OK(MPI_Type_commit(&type));
    device_fill(from, 2 * BYTES, 1);
    device_fill(to, 2 * BYTES, 2);
    OK(MPI_Allreduce(MPI_IN_PLACE, packed, 1, MPI_BYTE, MPI_BOR, WORLD));

    long long switches = simcuda_count(SIMCUDA_CONTEXT_SWITCHES);
    OK(MPI_Pack(from, 1, type, packed, BYTES, &(int){0}, WORLD));
    OK(MPI_Unpack(packed, BYTES, &(int){0}, to, 1, type, WORLD));
    EXPECT_EQ(simcuda_count(SIMCUDA_CONTEXT_SWITCHES), switches);
    for (size_t run = 0; run < 2 * RUNS; run++)
        EXPECT_PATTERN_BETWEEN(to, run * RUN, (run + 1) * RUN, 1 + run % 2);
    OK(MPI_Type_free(&type));
}

int main(int argc, char **argv)
{
    static const struct scene scenes[] = {
        {"fence", one_fence}, {"arena", one_move_into_the_arena},   {"packing", packing},
        {"layouts", layouts}, {"layouts-refused", layouts_refused}, {"waiting", waiting},
        {"tested", tested},   {"fresh-types", fresh_types}};
    OK(MPI_Init(&argc, &argv));
    rank = rank_in(WORLD);
    device_start(rank);
    scenes_play(scenes, LENGTH(scenes), argv + 1);
    OK(MPI_Finalize());
}
