#include "cuda/batch.h"
#include "cuda/doorbell.h"
#include "cuda/stream.h"
#include "cuda/units.h"
#include "cuda/waiter.h"

enum { BEFORE = 1, AFTER = 2 };

static bool add_copy(struct cuda_context *cuda, void *to, const void *from, size_t bytes, bool *refused)
{
    return batch_add(cuda, (struct move){.to = as_address(to), .from = as_address(from), .bytes = bytes}, NULL,
                     refused);
}

/* Every way in which two addresses can be aligned, with lengths around the ends of words and tiles. */
static void batches(void)
{
    static const size_t sizes[] = {1, 3, 15, 16, 17, 1023, 1025, 4099, 16384, 16385, 65535, 65536};
    enum { SHIFTS = 17, ROOM = 68 << 10, COPIES = 3 * LENGTH(sizes) };
    _Static_assert(COPIES > MOVES_MAX, "a batch overflows");
    struct cuda_context *cuda = start_gpu();
    char *from = device_alloc(KIND_DEVICE, ROOM), *to = device_alloc(KIND_DEVICE, (size_t)COPIES * ROOM);
    device_fill(from, ROOM, AFTER);
    for (size_t shift = 0; shift < SHIFTS; shift++) {
        bool refused = false;
        device_fill(to, (size_t)COPIES * ROOM, BEFORE);
        char *expected = device_read(to, (size_t)COPIES * ROOM), *source = device_read(from, ROOM);
        OK(cuCtxSynchronize());
        for (size_t i = 0; i < COPIES; i++) {
            size_t at = i * ROOM + shift, start = i / LENGTH(sizes) * shift, bytes = sizes[i % LENGTH(sizes)];
            EXPECT(add_copy(cuda, to + at, from + start, bytes, &refused));
            memcpy(expected + at, source + start, bytes);
        }
        OK(stream_finish(cuda));
        EXPECT(!refused);
        char *found = device_read(to, (size_t)COPIES * ROOM);
        OK(memcmp(found, expected, (size_t)COPIES * ROOM));
        free(found);
        free(source);
        free(expected);
    }
}

/* Two owners share a batch. Each has its data, or is told to make the copy by itself. */
static void batch_launches(void)
{
    struct cuda_context *cuda = start_gpu();
    char *from = device_alloc(KIND_DEVICE, 64), *to[2] = {device_alloc(KIND_DEVICE, 64), device_alloc(KIND_DEVICE, 64)};
    for (unsigned round = 0; round < 2; round++) {
        bool refused[2] = {false};
        device_fill(from, 64, round);
        OK(cuCtxSynchronize());
        long long launches = simcuda_calls("cuLaunchKernel");
        simcuda_fail(round ? "cuLaunchKernel" : "");
        for (int i = 0; i < 2; i++)
            EXPECT(add_copy(cuda, to[i], from, 64, &refused[i]));
        OK(stream_finish(cuda));
        simcuda_fail("");
        EXPECT_EQ(simcuda_calls("cuLaunchKernel") - launches, 1);
        for (int i = 0; i < 2; i++) {
            EXPECT_EQ(refused[i], round);
            EXPECT_PATTERN(to[i], 64, 0);
        }
    }
}

/* A kernel would wait for room among other kernels, which a copy from another GPU or the host does not. */
static void batch_from_peer(void)
{
    struct cuda_context *cuda = start_gpu();
    struct gate gate;
    CUstream stream = NULL;
    OK(cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING));
    OK(cuCtxSynchronize());
    cuda_set_exclusive(cuda, false);
    EXPECT(!batch_suits(cuda, BATCH_FROM_PEER, 64) && !batch_suits(cuda, BATCH_HOST, 64));
    EXPECT(batch_suits(cuda, BATCH_WITHIN_GPU, 64));
    cuda_set_exclusive(cuda, true);
    EXPECT(batch_suits(cuda, BATCH_FROM_PEER, 64) && batch_suits(cuda, BATCH_HOST, 64));
    gate_close(&gate, stream);
    EXPECT(!batch_suits(cuda, BATCH_FROM_PEER, 64) && !batch_suits(cuda, BATCH_HOST, 64));
    EXPECT(batch_suits(cuda, BATCH_WITHIN_GPU, 64));
    gate_open(&gate);
    OK(cuStreamSynchronize(stream));
}

/* The helper thread has no current context, and may be the first to launch a batch. */
static void batch_without_context(void)
{
    struct cuda_context *cuda = start_gpu();
    char *buffer = device_alloc(KIND_DEVICE, 128);
    bool refused = false;
    OK(cuCtxSynchronize());
    EXPECT(add_copy(cuda, buffer, buffer + 64, 64, &refused));
    OK(cuCtxSetCurrent(NULL));
    OK(stream_finish(cuda));
    EXPECT(doorbell_ask(cuda, 1) == DOORBELL_RUNG);
}

/* On such a GPU, the application may touch none of its managed memory while a kernel runs. */
static void batch_beside_managed(void)
{
    struct cuda_context *cuda = start_gpu();
    char *buffer = device_alloc(KIND_DEVICE, 128);
    OK(cuCtxSynchronize());
    EXPECT(!cuda_identity(cuda)->concurrent_managed_access);
    EXPECT(!add_copy(cuda, buffer, buffer + 64, 64, &(bool){false}));
}

enum { PITCH = 20000, AREA = (ORDER_MOVES + 1) * PITCH };

struct relay {
    struct cuda_context *cuda;
    char *from, *to;
    bool refused;
};

static void refill(const struct relay *relay)
{
    device_fill(relay->from, AREA, AFTER);
    device_fill(relay->to, AREA, BEFORE);
    OK(cuCtxSynchronize());
}

/* Small batches make a waiter wanted. */
static struct relay start_relay(void)
{
    struct relay relay = {start_gpu(), device_alloc(KIND_DEVICE, AREA), device_alloc(KIND_DEVICE, AREA), false};
    cuda_set_exclusive(relay.cuda, true);
    refill(&relay);
    for (int i = 0; i < 3; i++) {
        EXPECT(add_copy(relay.cuda, relay.to, relay.from, 8, &relay.refused));
        OK(stream_finish(relay.cuda));
    }
    refill(&relay);
    EXPECT(waiter_is_wanted(relay.cuda));
    return relay;
}

static void add_copies(struct relay *relay, size_t first, size_t end, size_t shift, size_t bytes)
{
    for (size_t at = first * PITCH + shift; at < end * PITCH; at += PITCH)
        EXPECT(add_copy(relay->cuda, relay->to + at, relay->from + at, bytes, &relay->refused));
}

static void expect_copies(struct relay *relay, size_t count, size_t shift, size_t bytes)
{
    OK(stream_finish(relay->cuda));
    waiter_dismiss();
    EXPECT(!relay->refused);
    size_t end = 0;
    for (size_t at = shift; at < count * PITCH; end = at + bytes, at += PITCH) {
        EXPECT_PATTERN_BETWEEN(relay->to, end, at, BEFORE);
        EXPECT_PATTERN_BETWEEN(relay->to, at, at + bytes, AFTER);
    }
    EXPECT_PATTERN_BETWEEN(relay->to, end, AREA, BEFORE);
}

static long long launches(void)
{
    return device_simulated() ? simcuda_calls("cuLaunchKernel") : 0;
}

/* The simulated kernel runs late, and so always finds its order. */
static void waiter_orders(void)
{
    static const size_t sizes[] = {1, 7, 16, 1000, 1023};
    struct relay relay = start_relay();
    for (size_t count = 1; count <= ORDER_MOVES; count++) {
        for (size_t shift = 0; shift <= 16; shift++) {
            size_t bytes = shift % 16 ? sizes[shift % LENGTH(sizes)] : 16 * KIB - count;
            refill(&relay);
            long long before = launches();
            waiter_launch(relay.cuda);
            add_copies(&relay, 0, count, shift, bytes);
            expect_copies(&relay, count, shift, bytes);
            EXPECT_EQ(launches() - before, device_simulated());
        }
    }
}

/* It ends with no word from the CPU, as it must if the process has stopped. The batch then leaves as usual. */
static void waiter_gives_up(void)
{
    enum { ROUNDS = 40 };
    struct relay relay = start_relay();
    long long before = launches();
    for (int round = 0; round < ROUNDS; round++) {
        refill(&relay);
        waiter_launch(relay.cuda);
        OK(cuCtxSynchronize());
        add_copies(&relay, 0, 1, 0, 100);
        expect_copies(&relay, 1, 0, 100);
    }
    long long in_vain = launches() - before - ROUNDS;
    EXPECT(!device_simulated() || (in_vain > 1 && in_vain < ROUNDS / 4));
}

/* A batch that grows, or that has to be on the stream, leaves by itself. The waiter must not write after its end. */
static void waiter_overtaken(void)
{
    struct relay relay = start_relay();
    for (int round = 0; round < 20; round++) {
        size_t count = round % 2 ? 1 : ORDER_MOVES + 1;
        refill(&relay);
        waiter_launch(relay.cuda);
        add_copies(&relay, 0, 1, 0, 100);
        stream_reached(relay.cuda, stream_ticket(relay.cuda), &(enum status){0});
        add_copies(&relay, 1, count, 0, 100);
        stream_hand_over();
        expect_copies(&relay, count, 0, 100);
        device_fill(relay.to, AREA, BEFORE);
        OK(cuCtxSynchronize());
        EXPECT_PATTERN(relay.to, AREA, BEFORE);

        add_copies(&relay, 0, 1, 0, 100);
        expect_copies(&relay, 1, 0, 100);
    }
}

/* The driver cannot be told to put the batch behind the waiter, which has yet to run. */
static void waiter_out_of_reach(void)
{
    struct relay relay = start_relay();
    CUcontext context = NULL;
    waiter_launch(relay.cuda);
    add_copies(&relay, 0, 1, 0, 100);
    EXPECT(!stream_reached(relay.cuda, stream_ticket(relay.cuda), &(enum status){0}));
    OK(cuCtxPopCurrent(&context));
    simcuda_fail("cuCtxPushCurrent:1");
    stream_hand_over();
    simcuda_fail("");
    OK(cuCtxPushCurrent(context));
    expect_copies(&relay, 1, 0, 100);
    device_fill(relay.to, AREA, BEFORE);
    OK(cuCtxSynchronize());
    EXPECT_PATTERN(relay.to, AREA, BEFORE);
}

static void waiter_dismissed(void)
{
    struct relay relay = start_relay();
    waiter_launch(relay.cuda);
    EXPECT_EQ(simcuda_count(SIMCUDA_PENDING), 1);
    waiter_dismiss();
    EXPECT_EQ(simcuda_count(SIMCUDA_PENDING), 0);
    EXPECT_PATTERN(relay.to, AREA, BEFORE);
}

static void waiter_unwanted(void)
{
    struct relay relay = start_relay();
    struct gate gate;
    CUstream stream = NULL;
    OK(cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING));
    long long before = launches();
    gate_close(&gate, stream);
    waiter_launch(relay.cuda);
    EXPECT_EQ(launches(), before);
    gate_open(&gate);
    OK(cuStreamSynchronize(stream));

    cuda_set_exclusive(relay.cuda, false);
    EXPECT(!waiter_is_wanted(relay.cuda));
    cuda_set_exclusive(relay.cuda, true);
    add_copies(&relay, 0, ORDER_MOVES + 1, 0, 100);
    expect_copies(&relay, ORDER_MOVES + 1, 0, 100);
    EXPECT(!waiter_is_wanted(relay.cuda));
}

const struct named_case batch_cases[] = {
    {"batches", batches},
    {"batch-launches", batch_launches},
    {"batch-from-peer", batch_from_peer},
    {"batch-without-context", batch_without_context},
    {"batch-beside-managed", batch_beside_managed},
    {"waiter-orders", waiter_orders},
    {"waiter-gives-up", waiter_gives_up},
    {"waiter-overtaken", waiter_overtaken},
    {"waiter-out-of-reach", waiter_out_of_reach},
    {"waiter-dismissed", waiter_dismissed},
    {"waiter-unwanted", waiter_unwanted},
    {0},
};
