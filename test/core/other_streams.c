/* No MPI call waits for a non-blocking stream, though closing a mapping, unpinning, freeing and loading a kernel would.
 */
#include <pthread.h>
#include <sys/wait.h>

#include "base/clock.h"
#include "base/tuning.h"
#include "core/overlap.h"

static void hold_other_stream(void)
{
    static CUstream stream;
    if (!stream)
        OK(cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING));
    hold(stream);
}

static int on_any_rank(int condition)
{
    OK(MPI_Allreduce(MPI_IN_PLACE, &condition, 1, MPI_INT, MPI_LOR, WORLD));
    return condition;
}

static bool transport_can_be_inspected(void)
{
    const char *ipc = getenv("GPUFERRY_IPC");
    return device_simulated() && !(ipc && strcmp(ipc, "off") == 0);
}

static void swap_round(struct exchange *exchange, int round)
{
    (void)round;
    exchange_fill(exchange);
    hold_other_stream();
    exchange_swap(exchange);
    OK(MPI_Barrier(WORLD));
    release();
}

static void datatypes(void)
{
    for (int i = 0; i < SAMPLES; i++)
        play(&samples[(SCATTERED + i) % SAMPLES], 2, swap_round);
}

static void await_fewer_mappings(long long mappings)
{
    uint64_t since = clock_now();
    while (on_any_rank(simcuda_count(SIMCUDA_MAPPINGS) >= mappings)) {
        if (clock_now() - since > PATIENCE_SECONDS * SECOND)
            give_up("a freed buffer stays mapped on an idle GPU");
        OK(MPI_Barrier(WORLD));
    }
}

/*
 * A mapping that has been unused for GRANT_IDLE_MAX is closed, and a slow machine takes that long to check a warm-up's
 * data. So these are as small as a pull can be, and are not checked. The first may have to offer the buffer again.
 */
static void renew_mappings(const struct exchange *exchange)
{
    for (int round = 0; round < 2; round++) {
        OK(MPI_Sendrecv(exchange->out, TIME_SLICED_PULL_MIN, MPI_BYTE, exchange->peer, 0, exchange->in,
                        TIME_SLICED_PULL_MIN, MPI_BYTE, exchange->peer, 0, WORLD, MPI_STATUS_IGNORE));
        OK(MPI_Barrier(WORLD));
    }
}

static void free_beside(void (*before)(void), void (*after)(void))
{
    static const struct sample sample = {"16 MiB", KIND_DEVICE, KIND_DEVICE, CONTIGUOUS, 16 * MIB};
    struct exchange exchange = exchange_open(&sample);
    trying("barriers after the peer freed its send buffer");
    exchange_warm_up(&exchange);
    renew_mappings(&exchange);
    bool inspected = transport_can_be_inspected();
    long long mappings = inspected ? simcuda_count(SIMCUDA_MAPPINGS) : 0;
    EXPECT(!inspected || mappings > 0);

    meet();
    device_free(KIND_DEVICE, exchange.out);
    exchange.out = NULL;
    before();
    meet();
    for (int i = 0; i < 10; i++) {
        OK(MPI_Barrier(WORLD));
        device_sleep(as_pointer(1));
    }
    after();
    if (inspected)
        await_fewer_mappings(mappings);
    exchange_close(&exchange);
}

static void freed_buffer(void)
{
    free_beside(hold_other_stream, release);
}

static void hold_and_destroy_stream(void)
{
    CUstream stream = NULL;
    OK(cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING));
    hold(stream);
    OK(cuStreamDestroy(stream));
}

static void beside_destroyed_stream(void)
{
    free_beside(hold_and_destroy_stream, release_destroyed);
}

static struct {
    pthread_t thread;
    CUcontext context;
    void *buffer;
    CUevent event;
    void (*submit)(void);
    atomic_bool started, submitted;
} intruder;

static void *intrude(void *unused)
{
    OK(cuCtxSetCurrent(intruder.context));
    intruder.submit();
    intruder.submitted = true;
    return unused;
}

/* The shim has found the GPU idle by now. Work that got in first could be a kernel that waits for this rank. */
static int intrude_before_close(const char *function, const void *caller)
{
    (void)caller;
    if (strcmp(function, "cuIpcCloseMemHandle") == 0 && !atomic_exchange(&intruder.started, true)) {
        OK(pthread_create(&intruder.thread, NULL, intrude, NULL));
        device_sleep(as_pointer(200));
        EXPECT(!intruder.submitted);
    }
    return CUDA_SUCCESS;
}

static void await_close(void)
{
    simcuda_judge(intrude_before_close);
}

static void join_intruder(void)
{
    while (on_any_rank(!intruder.started))
        OK(MPI_Barrier(WORLD));
    OK(pthread_join(intruder.thread, NULL));
}

static void submit_memset(void)
{
    OK(cuMemsetD8Async(as_address(intruder.buffer), 0, 1, CU_STREAM_PER_THREAD));
}

static void submit_wait(void)
{
    OK(cuStreamWaitEvent(CU_STREAM_PER_THREAD, intruder.event, 0));
}

static void submit_host_function(void)
{
    device_delay(CU_STREAM_PER_THREAD, 0);
}

static void beside_other_thread(void)
{
    void (*const ways[])(void) = {submit_memset, submit_wait, submit_host_function};
    OK(cuCtxGetCurrent(&intruder.context));
    OK(cuEventCreate(&intruder.event, 0));
    intruder.buffer = device_alloc(KIND_DEVICE, 1);
    for (size_t i = 0; i < LENGTH(ways); i++) {
        simcuda_judge(NULL);
        intruder.submit = ways[i];
        intruder.started = intruder.submitted = false;
        free_beside(await_close, join_intruder);
    }
}

/* The child has no thread that would let it go on. Its calls may fail, but must return. */
static void *fork_and_call(void *unused)
{
    pid_t child = fork();
    if (child == 0) {
        alarm(1);
        cuStreamWaitEvent(NULL, NULL, 0);
        cuDevicePrimaryCtxRelease(-1);
        _exit(0);
    }
    int status = -1;
    EXPECT_EQ(waitpid(child, &status, 0), child);
    EXPECT_EQ(status, 0);
    return unused;
}

/* The holder may in turn be waiting for this thread, as for the dynamic linker's lock. */
static void *release_context(void *unused)
{
    CUcontext context = NULL;
    OK(cuDevicePrimaryCtxRetain(&context, 0));
    OK(cuDevicePrimaryCtxRelease(0));
    return unused;
}

static int await_threads_before_close(const char *function, const void *caller)
{
    (void)caller;
    if (strcmp(function, "cuIpcCloseMemHandle") == 0 && !atomic_exchange(&intruder.started, true)) {
        OK(pthread_create(&intruder.thread, NULL, fork_and_call, NULL));
        OK(pthread_join(intruder.thread, NULL));
        OK(pthread_create(&intruder.thread, NULL, release_context, NULL));
        OK(pthread_join(intruder.thread, NULL));
    }
    return CUDA_SUCCESS;
}

static void judge_close(void)
{
    simcuda_judge(await_threads_before_close);
}

static void await_verdict(void)
{
    while (on_any_rank(!intruder.started))
        OK(MPI_Barrier(WORLD));
}

static void beside_fork_and_release(void)
{
    free_beside(judge_close, await_verdict);
}

/* With three ranks or more, the sum's last bits depend on the order of addition. */
static float term(int rank, int round, int index)
{
    return 1.0F / (float)(1 + (index + round) % 1000 + 37 * rank);
}

/* Any number of ranks. Held rounds come before and after those in which a kernel can be loaded. */
static void reduction(void)
{
    enum { COUNT = MIB / 2, BYTES = COUNT * sizeof(float), ROUNDS = 4 };
    float *out = device_alloc(KIND_DEVICE, BYTES), *in = device_alloc(KIND_DEVICE, BYTES);
    float *host = device_alloc(KIND_PINNED, BYTES);
    int rank = rank_in(WORLD), ranks = size_of(WORLD);
    for (int round = 0; round < ROUNDS; round++) {
        bool held = round == 0 || round == ROUNDS - 1;
        trying("MPI_Allreduce, round %d", round);
        for (int i = 0; i < COUNT; i++)
            host[i] = term(rank, round, i);
        copy_aside(out, host, BYTES);
        if (held)
            hold_other_stream();
        OK(MPI_Allreduce(out, in, COUNT, MPI_FLOAT, MPI_SUM, WORLD));
        copy_aside(host, in, BYTES);
        if (held)
            release();
        for (int i = 0; i < COUNT; i++) {
            float sum = 0;
            for (int other = 0; other < ranks; other++)
                sum += term(other, round, i);
            EXPECT(host[i] == sum);
        }
    }
    if (transport_can_be_inspected())
        EXPECT(on_any_rank(simcuda_calls("cuLaunchKernel") > 0));
    device_free(KIND_DEVICE, out);
    device_free(KIND_DEVICE, in);
    device_free(KIND_PINNED, host);
}

static void broadcast_both_ways(const struct exchange *exchange, bool blocking)
{
    for (int root = 0; root < 2; root++) {
        char *buffer = root == exchange->rank ? exchange->out : exchange->in;
        MPI_Request request = MPI_REQUEST_NULL;
        if (blocking)
            OK(MPI_Bcast(buffer, exchange->count, exchange->type, root, WORLD));
        else
            OK(MPI_Ibcast(buffer, exchange->count, exchange->type, root, WORLD, &request));
        finish(WAIT, 1, &request);
    }
    exchange_check(exchange);
}

/* Each size outgrows the pinned and scratch memory of the last. Under GPUFERRY_PINNED_MAX=4M, that has to make room. */
static void growing_messages(void)
{
    enum { SIZES = 5 };
    struct sample sizes[SIZES];
    struct exchange exchanges[SIZES];
    for (int i = 0; i < SIZES; i++) {
        sizes[i] = (struct sample){"growing", KIND_POOL, KIND_POOL, CONTIGUOUS, (size_t)384 * KIB << i};
        exchanges[i] = exchange_open(&sizes[i]);
    }
    exchange_warm_up(&exchanges[0]);
    hold_other_stream();
    for (int i = 0; i < SIZES; i++) {
        trying("%zu bytes", sizes[i].extent);
        exchange_swap(&exchanges[i]);
        for (int blocking = 0; blocking < 2; blocking++) {
            exchange_fill(&exchanges[i]);
            broadcast_both_ways(&exchanges[i], blocking);
        }
    }
    release();
    for (int i = 0; i < SIZES; i++)
        exchange_close(&exchanges[i]);
}

/* The driver's copies can move these, so they must get past even a stream that the shim has no way to see. */
static void plain_messages(void)
{
    static const struct sample plain[] = {{"device memory", KIND_DEVICE, KIND_DEVICE, CONTIGUOUS, 4 * MIB},
                                          {"pool memory", KIND_POOL, KIND_POOL, CONTIGUOUS, 40 * MIB},
                                          {"more pool memory", KIND_POOL, KIND_POOL, CONTIGUOUS, 60 * MIB}};
    struct exchange exchanges[LENGTH(plain)];
    for (size_t i = 0; i < LENGTH(plain); i++)
        exchanges[i] = exchange_open(&plain[i]);
    for (size_t i = 0; i < LENGTH(plain); i++) {
        trying("%s", plain[i].name);
        for (int round = 0; round < 3; round++)
            swap_round(&exchanges[i], round);
    }
    for (size_t i = 0; i < LENGTH(plain); i++)
        exchange_close(&exchanges[i]);
}

const struct named_case other_stream_cases[] = {
    {"other-plain", plain_messages},
    {"other-datatypes", datatypes},
    {"other-freed", freed_buffer},
    {"other-destroyed", beside_destroyed_stream},
    {"other-thread", beside_other_thread},
    {"other-reduction", reduction},
    {"other-fork", beside_fork_and_release},
    {"other-eviction", growing_messages},
    {0},
};
