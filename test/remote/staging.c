/* staging SCENE...: two ranks, on a node each, swap messages that are staged. */
#include "support/device.h"
#include "support/flag.h"
#include "support/mpi_test.h"
#include "support/scenes.h"

#define WORLD MPI_COMM_WORLD

enum { MESSAGES = 13, BYTES = 1000, WHOLE = MESSAGES * BYTES, ROUNDS = 4 };

static int rank;

struct halo {
    char *out, *in;
    MPI_Request sends[MESSAGES], receives[MESSAGES];
};

/* All have one tag, so each byte is in place only if they leave in order. */
static void halo_open(struct halo *halo)
{
    halo->out = device_alloc(KIND_DEVICE, WHOLE);
    halo->in = device_alloc(KIND_DEVICE, WHOLE);
    for (size_t i = 0; i < MESSAGES; i++) {
        OK(MPI_Recv_init(halo->in + i * BYTES, BYTES, MPI_BYTE, 1 - rank, 0, WORLD, &halo->receives[i]));
        OK(MPI_Send_init(halo->out + i * BYTES, BYTES, MPI_BYTE, 1 - rank, 0, WORLD, &halo->sends[i]));
    }
}

static void halo_close(struct halo *halo)
{
    for (int i = 0; i < MESSAGES; i++) {
        OK(MPI_Request_free(&halo->receives[i]));
        OK(MPI_Request_free(&halo->sends[i]));
    }
}

struct cost {
    long long launches, copies, waits;
};

static struct cost cost_since(struct cost before)
{
    return (struct cost){simcuda_calls("cuLaunchKernel") - before.launches,
                         simcuda_count(SIMCUDA_COPIES) - before.copies,
                         simcuda_calls("cuStreamSynchronize") + simcuda_calls("cuEventRecord") - before.waits};
}

/* Gives what the last round has cost. Every message has arrived before its receive is started. */
static void swap(const char *failures, struct cost *sending, struct cost *receiving)
{
    struct halo halo;
    halo_open(&halo);
    for (unsigned round = 1; round <= ROUNDS; round++) {
        device_fill(halo.out, WHOLE, 2 * round + (unsigned)rank);
        OK(cuCtxSynchronize());
        OK(MPI_Barrier(WORLD));
        usleep(1000); /* a GPU that was busy is taken to stay so for a while */
        simcuda_fail(round == ROUNDS ? failures : "");
        *sending = cost_since((struct cost){0});
        OK(MPI_Startall(MESSAGES, halo.sends));
        *sending = cost_since(*sending);
        OK(MPI_Barrier(WORLD));
        *receiving = cost_since((struct cost){0});
        OK(MPI_Startall(MESSAGES, halo.receives));
        OK(MPI_Waitall(MESSAGES, halo.receives, MPI_STATUSES_IGNORE));
        *receiving = cost_since(*receiving);
        OK(MPI_Waitall(MESSAGES, halo.sends, MPI_STATUSES_IGNORE));
        simcuda_fail("");
        EXPECT_PATTERN(halo.in, WHOLE, 2 * round + 1 - (unsigned)rank);
    }
    halo_close(&halo);
}

static void batches(void)
{
    struct cost sending, receiving;
    swap("", &sending, &receiving);
    EXPECT_EQ(sending.launches, 1);
    EXPECT_EQ(receiving.launches, 1);
    EXPECT_EQ(sending.copies + receiving.copies, 0);
}

static void refused(void)
{
    struct cost sending, receiving;
    swap("cuLaunchKernel", &sending, &receiving);
    EXPECT_EQ(sending.copies + receiving.copies, 2 * MESSAGES);
}

static void one_wait(void)
{
    struct cost sending, receiving;
    swap("", &sending, &receiving);
    EXPECT_EQ(sending.copies, MESSAGES);
    EXPECT_EQ(sending.waits, 2); /* the fence, and the end of the copies */
}

/* Gives what the last round has cost, up to its wait. */
static struct cost swap_one_by_one(bool interleaved)
{
    char *out = device_alloc(KIND_DEVICE, WHOLE), *in = device_alloc(KIND_DEVICE, WHOLE);
    MPI_Request requests[2 * MESSAGES];
    struct cost cost = {0};
    for (unsigned round = 1; round <= ROUNDS; round++) {
        device_fill(out, WHOLE, 2 * round + (unsigned)rank);
        OK(cuCtxSynchronize());
        OK(MPI_Barrier(WORLD));
        cost = cost_since((struct cost){0});
        for (size_t call = 0; call < LENGTH(requests); call++) {
            size_t at = (interleaved ? call / 2 : call % MESSAGES) * BYTES;
            if (interleaved ? call % 2 : call / MESSAGES)
                OK(MPI_Isend(out + at, BYTES, MPI_BYTE, 1 - rank, 0, WORLD, &requests[call]));
            else
                OK(MPI_Irecv(in + at, BYTES, MPI_BYTE, 1 - rank, 0, WORLD, &requests[call]));
        }
        cost = cost_since(cost);
        OK(MPI_Waitall(LENGTH(requests), requests, MPI_STATUSES_IGNORE));
        EXPECT_PATTERN(in, WHOLE, 2 * round + 1 - (unsigned)rank);
    }
    return cost;
}

/* The first send is a copy, and the waiter makes the rest. */
static void run_of_sends(void)
{
    for (int interleaved = 0; interleaved < 2; interleaved++) {
        struct cost cost = swap_one_by_one(interleaved);
        EXPECT_EQ(cost.launches, 1);
        EXPECT_EQ(cost.copies, 1);
    }
}

static void small_collective(void)
{
    int *numbers = device_alloc(KIND_DEVICE, 2 * sizeof *numbers), sum = 0;
    long long orders = simcuda_count(SIMCUDA_WAITER_COPIES);
    for (int round = 1; round <= ROUNDS; round++) {
        device_copy(numbers, &round, sizeof round);
        OK(MPI_Allreduce(numbers, numbers + 1, 1, MPI_INT, MPI_SUM, WORLD));
        EXPECT_EQ(device_pending_after_a_look(), 0);
        device_copy(&sum, numbers + 1, sizeof sum);
        EXPECT_EQ(sum, 2 * round);
    }
    EXPECT(simcuda_count(SIMCUDA_WAITER_COPIES) - orders >= ROUNDS - 1);
}

/* The second request is active already, so the call fails after the first. The others are started later. */
static void failed_start(void)
{
    struct halo halo;
    halo_open(&halo);
    OK(MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN));
    OK(MPI_Startall(MESSAGES, halo.receives));
    device_fill(halo.out, WHOLE, 1);
    MPI_Request repeating[] = {halo.sends[0], halo.sends[0], halo.sends[1], halo.sends[2]};
    EXPECT_CLASS(MPI_Startall(LENGTH(repeating), repeating), MPI_ERR_REQUEST);
    OK(MPI_Wait(&halo.sends[0], MPI_STATUS_IGNORE));
    device_fill(halo.out, WHOLE, 2);
    for (int i = 1; i < MESSAGES; i++)
        OK(MPI_Start(&halo.sends[i]));
    OK(MPI_Waitall(MESSAGES, halo.receives, MPI_STATUSES_IGNORE));
    OK(MPI_Waitall(MESSAGES, halo.sends, MPI_STATUSES_IGNORE));
    EXPECT_PATTERN(halo.in, BYTES, 1);
    EXPECT_PATTERN_BETWEEN(halo.in, BYTES, WHOLE, 2);
    halo_close(&halo);
}

static void await_arrival(void *unused)
{
    (void)unused;
    flag_await("arrived");
}

/* The second send is behind GPU work that ends only once the first message, which needs its sender, has arrived. */
static void overlap(void)
{
    enum { LARGE = 1 << 20 };
    char *buffers[] = {device_alloc(KIND_DEVICE, LARGE), device_alloc(KIND_DEVICE, LARGE)};
    MPI_Request requests[2];
    for (unsigned i = 0; i < 2 && rank == 0; i++)
        device_fill(buffers[i], LARGE, i);
    for (unsigned i = 0; i < 2 && rank == 0; i++) {
        if (i == 1)
            OK(cuLaunchHostFunc(CU_STREAM_LEGACY, await_arrival, NULL));
        OK(MPI_Isend(buffers[i], LARGE, MPI_BYTE, 1, 0, WORLD, &requests[i]));
    }
    if (rank == 0)
        OK(MPI_Waitall(2, requests, MPI_STATUSES_IGNORE));
    for (unsigned i = 0; i < 2 && rank == 1; i++) {
        usleep(50000);
        OK(MPI_Recv(buffers[i], LARGE, MPI_BYTE, 0, 0, WORLD, MPI_STATUS_IGNORE));
        EXPECT_PATTERN(buffers[i], LARGE, i);
        if (i == 0)
            flag_raise("arrived");
    }
}

int main(int argc, char **argv)
{
    static const struct scene scenes[] = {{"batches", batches},
                                          {"refused", refused},
                                          {"run-of-sends", run_of_sends},
                                          {"small-collective", small_collective},
                                          {"one-wait", one_wait},
                                          {"failed-start", failed_start},
                                          {"overlap", overlap}};
    OK(MPI_Init(&argc, &argv));
    rank = rank_in(WORLD);
    device_start(rank);
    scenes_play(scenes, LENGTH(scenes), argv + 1);
    OK(MPI_Finalize());
}
