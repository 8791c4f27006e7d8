/* What is left to the helper thread, and what must not be. These watch the simulated driver's calls. */
#include "core/overlap.h"

enum { SENDER, RECEIVER };

/* The copy that is queued may be a pull, so the host rank must have voted before the receiver looks again. */
static int let_host_rank_vote(const char *function, const void *caller)
{
    (void)caller;
    if (strncmp(function, "cuMemcpy", strlen("cuMemcpy")) == 0) {
        simcuda_judge(NULL);
        call_rank();
        device_sleep(as_pointer(200));
    }
    return CUDA_SUCCESS;
}

/* A pull begins while the ranks vote on a collective, which then goes to the MPI. Its sender has yet to join that. */
static void pull_in_ballot(void)
{
    enum { PULLER, HOST_RANK, LATE_SENDER, BYTES = 32 * MIB, LAST_ROUND = 3 };
    int rank = rank_in(WORLD);
    enum device_kind kind = rank == HOST_RANK ? KIND_PAGEABLE : KIND_DEVICE;
    void *message = device_alloc(kind, BYTES), *shared = device_alloc(kind, 4 * MIB);
    for (unsigned round = 0; round <= LAST_ROUND; round++) {
        MPI_Request request = MPI_REQUEST_NULL;
        device_fill(message, BYTES, round + 10 * (unsigned)rank);
        device_fill(shared, 4 * MIB, round);
        if (rank == PULLER)
            OK(MPI_Irecv(message, BYTES, MPI_BYTE, LATE_SENDER, 0, WORLD, &request));
        OK(MPI_Barrier(WORLD));
        if (rank == LATE_SENDER)
            OK(MPI_Send(message, BYTES, MPI_BYTE, PULLER, 0, WORLD));
        if (round == LAST_ROUND) {
            if (rank == PULLER)
                simcuda_judge(let_host_rank_vote);
            if (rank == LATE_SENDER) /* it spills if the puller is descheduled, and then no pull begins */
                call_rank();
            if (rank == HOST_RANK)
                await_call();
            OK(MPI_Allreduce(MPI_IN_PLACE, shared, MIB, MPI_UNSIGNED, MPI_MAX, WORLD));
        }
        finish(WAIT, 1, &request);
        if (rank == PULLER)
            EXPECT_PATTERN(message, BYTES, round + 10 * LATE_SENDER);
    }
    device_free(kind, message);
    device_free(kind, shared);
}

/* A Test begins a spill of many pieces. The helper could get stuck on the next, and the receiver can still pull. */
static void abandoned_spill_round(struct exchange *exchange, int round)
{
    exchange_fill(exchange);
    MPI_Request request = exchange->rank == SENDER ? exchange_send(exchange, 0) : exchange_receive(exchange, 0);
    OK(MPI_Barrier(WORLD));
    OK(MPI_Barrier(WORLD));
    if (exchange->rank == SENDER && round > 0) {
        long long copies = simcuda_calls("cuMemcpy*");
        for (int done = 0; simcuda_calls("cuMemcpy*") == copies; EXPECT(!done))
            OK(MPI_Test(&request, &done, MPI_STATUS_IGNORE));
        long long submitted = submissions();
        device_sleep(as_pointer(100));
        EXPECT_EQ(submissions(), submitted);
    }
    meet();
    finish(WAIT, 1, &request);
    if (exchange->rank == RECEIVER)
        exchange_check(exchange);
}

static void abandoned_spill(void)
{
    static const struct sample sample = {"80 MiB", KIND_DEVICE, KIND_DEVICE, CONTIGUOUS, 80 * MIB};
    play(&sample, 2, abandoned_spill_round);
}

/* The last batch is over, so its context is left alone: another thread may be resetting it. */
static void finished_batch_round(struct exchange *exchange, int round)
{
    exchange_fill(exchange);
    MPI_Request requests[2] = {exchange_receive(exchange, 0)};
    long long records = simcuda_calls("cuEventRecord");
    requests[1] = exchange_send(exchange, 0);
    EXPECT(round == 0 || simcuda_calls("cuEventRecord") == records + 1); /* the send's fence */
    finish(WAITALL, 2, requests);
    exchange_check(exchange);
}

static void finished_batch(void)
{
    play(&samples[LARGE], 5, finished_batch_round);
}

/* The peer runs out of memory. To see whether the arena can go, the helper would have to record an event. */
static void shortage_round(struct exchange *exchange, int round)
{
    bool sends = exchange->rank == SENDER;
    exchange_fill(exchange);
    if (sends && round > 0)
        hold(CU_STREAM_LEGACY);
    MPI_Request request = sends ? exchange_send(exchange, 0) : exchange_receive(exchange, 0);
    long long probes = simcuda_calls("cuCtxRecordEvent");
    meet();
    if (!sends && round > 0)
        EXPECT_EQ(cuMemAlloc(&(CUdeviceptr){0}, (size_t)1 << 40), CUDA_ERROR_OUT_OF_MEMORY);
    meet();
    if (sends && round > 0) {
        EXPECT_EQ(simcuda_calls("cuCtxRecordEvent"), probes);
        release();
    }
    finish(WAIT, 1, &request);
    if (!sends)
        exchange_check(exchange);
}

static void shortage(void)
{
    static const struct sample sample = {"4 MiB from a pool", KIND_POOL, KIND_DEVICE, CONTIGUOUS, 4 * MIB};
    play(&sample, 2, shortage_round);
}

const struct named_case hand_over_cases[] = {
    {"pull-in-ballot", pull_in_ballot},
    {"abandoned-spill", abandoned_spill},
    {"finished-batch", finished_batch},
    {"shortage", shortage},
    {0},
};
