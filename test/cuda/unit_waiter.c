#include <pthread.h>

#include "cuda/batch.h"
#include "cuda/pool.h"
#include "cuda/stream.h"
#include "cuda/submission.h"
#include "cuda/units.h"
#include "cuda/waiter_moves.h"

enum { BEFORE = 1, AFTER = 2, PITCH = 20000, AREA = MOVES_MAX * PITCH, SEVERAL = 5 };

struct relay {
    struct cuda_context *cuda;
    char *from, *to;
    bool refused;
};

static void add_copy(struct relay *relay, size_t at, size_t bytes)
{
    struct move move = {.to = as_address(relay->to + at), .from = as_address(relay->from + at), .bytes = bytes};
    EXPECT(batch_add(relay->cuda, BATCH_WITHIN_GPU, move, NULL, &relay->refused));
}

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
        add_copy(&relay, 0, 8);
        OK(stream_finish(relay.cuda));
    }
    refill(&relay);
    EXPECT(waiter_is_wanted(relay.cuda));
    return relay;
}

static void add_copies(struct relay *relay, size_t first, size_t end, size_t shift, size_t bytes)
{
    for (size_t at = first * PITCH + shift; at < end * PITCH; at += PITCH)
        add_copy(relay, at, bytes);
}

static void expect_copies(struct relay *relay, size_t count, size_t shift, size_t bytes)
{
    OK(stream_finish(relay->cuda));
    waiter_end_call();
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

static long long counted(enum simcuda_counter counter)
{
    return device_simulated() ? simcuda_count(counter) : 0;
}

/* The counts lie on both sides of what one look takes in. */
static void waiter_orders(void)
{
    static const size_t sizes[] = {1, 7, 16, 255, 256}, counts[] = {1, 2, 4, 5, 12, MOVES_MAX};
    struct relay relay = start_relay();
    long long rounds = 0;
    for (const size_t *count = counts; count < counts + LENGTH(counts); count++) {
        for (size_t shift = 0; shift <= 16; shift++) {
            size_t large = *count < MOVES_MAX ? 16 * KIB : 4 * KIB;
            size_t bytes = shift % 16 ? sizes[shift % LENGTH(sizes)] : large - *count;
            refill(&relay);
            waiter_launch(relay.cuda);
            add_copies(&relay, 0, *count, shift, bytes);
            expect_copies(&relay, *count, shift, bytes);
            rounds++;
        }
    }
    long long orders = rounds - rounds / (WAITER_LAUNCHES_MAX + 1);
    EXPECT_EQ(counted(SIMCUDA_WAITER_COPIES), device_simulated() ? orders : 0);
}

/* The sizes lie on both sides of what an order can enclose, and a word of zeros must not look like a missing one. */
static void waiter_small_uploads(void)
{
    struct relay relay = start_relay();
    struct pool_block block;
    OK(pool_take(relay.cuda, 2 * ORDER_DATA_MAX, &block));
    for (size_t bytes = 1; bytes <= ORDER_DATA_MAX + 1; bytes++) {
        size_t shift = bytes % 5;
        char *from = block.data + shift;
        pattern_write(from, 0, bytes, (unsigned)bytes);
        memset(from, 0, bytes % 2 ? 0 : bytes);
        refill(&relay);
        waiter_launch(relay.cuda);
        struct move move = {as_address(relay.to + shift), kernel_address(relay.cuda, from, bytes), bytes, 0, 0};
        EXPECT(batch_add(relay.cuda, BATCH_FROM_BOUNCE, move, NULL, &relay.refused));
        OK(stream_finish(relay.cuda));
        waiter_end_call();
        char *found = device_read(relay.to + shift, bytes);
        OK(memcmp(found, from, bytes));
        free(found);
        EXPECT_PATTERN(relay.to, shift, BEFORE);
        EXPECT_PATTERN_BETWEEN(relay.to, shift + bytes, PITCH, BEFORE);
    }
    EXPECT_EQ(counted(SIMCUDA_WAITER_ENCLOSED), device_simulated() ? ORDER_DATA_MAX : 0);
    pool_give(&block);
}

/* The data changes between two orders, where a core's cache could answer for the second. */
static void waiter_several_orders(void)
{
    struct relay relay = start_relay();
    long long before = launches();
    waiter_launch(relay.cuda);
    for (unsigned round = 1; round <= SEVERAL; round++) {
        OK(cuMemsetD32Async(as_address(relay.from), round, 1, NULL));
        OK(cuStreamSynchronize(NULL));
        struct move move = {as_address(relay.to) + round * sizeof round, as_address(relay.from), sizeof round, 0, 0};
        EXPECT(batch_add(relay.cuda, BATCH_WITHIN_GPU, move, NULL, &relay.refused));
        OK(stream_finish(relay.cuda));
    }
    waiter_end_call();
    EXPECT_EQ(launches() - before, device_simulated());
    unsigned *found = device_read(relay.to, (SEVERAL + 1) * sizeof *found);
    for (unsigned round = 1; round <= SEVERAL; round++)
        EXPECT_EQ(found[round], round);
    free(found);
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
        size_t count = round % 2 ? 1 : SEVERAL;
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
    simcuda_take_cores(true);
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
    simcuda_take_cores(false);
    OK(cuCtxSynchronize());
    EXPECT_PATTERN(relay.to, AREA, BEFORE);
}

/* It is told to leave while it has an order. No other is launched until it has left, or takes its answer away. */
static void waiter_dismissed_at_work(void)
{
    struct relay relay = start_relay();
    simcuda_take_cores(true);
    waiter_launch(relay.cuda);
    add_copies(&relay, 0, 1, 0, 100);
    EXPECT(!stream_reached(relay.cuda, stream_ticket(relay.cuda), &(enum status){0}));
    waiter_end_call();
    simcuda_take_cores(false);
    device_pending_after_a_look();
    EXPECT_EQ(device_pending_after_a_look(), 0);
    long long before = launches();
    waiter_launch(relay.cuda);
    expect_copies(&relay, 1, 0, 100);
    EXPECT_EQ(launches(), before);
    waiter_launch(relay.cuda);
    EXPECT_EQ(launches(), before + 1);
    waiter_end_call();
}

static void waiter_dismissed(void)
{
    struct relay relay = start_relay();
    waiter_launch(relay.cuda);
    EXPECT_EQ(simcuda_count(SIMCUDA_PENDING), 1);
    waiter_end_call();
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
    add_copies(&relay, 0, MOVES_MAX, 0, 8 * KIB);
    expect_copies(&relay, MOVES_MAX, 0, 8 * KIB);
    EXPECT(!waiter_is_wanted(relay.cuda));
}

enum { SENT_MAX = 200 << 10, GUARD = 64 };

struct sender {
    struct cuda_context *cuda;
    struct memory memory;
    char *from;
    struct pool_block block;
};

static struct sender start_sender(enum device_kind kind)
{
    struct sender sender = {.cuda = start_gpu(), .from = device_alloc(kind, SENT_MAX + GUARD)};
    cuda_set_exclusive(sender.cuda, true);
    device_fill(sender.from, SENT_MAX + GUARD, AFTER);
    pointer_describe(sender.from, &sender.memory);
    OK(pool_take(sender.cuda, SENT_MAX + 2 * GUARD, &sender.block));
    OK(cuCtxSynchronize());
    return sender;
}

/* As a call that starts a send. */
static void download(const struct sender *sender, size_t to, size_t from, size_t bytes)
{
    enum status status;
    EXPECT(waiter_download(sender->cuda, sender->block.data + to, &sender->memory, sender->from + from, bytes, true,
                           &status));
    OK(status);
    waiter_keep();
    waiter_end_call();
}

/* The first is a copy, and so is any other before the waiter has started. */
static void get_waiter_running(const struct sender *sender)
{
    waiter_end_call();
    OK(cuCtxSynchronize());
    for (int i = 0; i < 4; i++)
        download(sender, 0, 0, 4);
}

static void waiter_downloads(void)
{
    static const size_t sizes[] = {1, 4, 6, 4096, 4100, 16384, 16388, 100000, SENT_MAX};
    for (enum device_kind kind = KIND_DEVICE; kind < KIND_COUNT; kind++) {
        struct sender sender = start_sender(kind);
        long long early = counted(SIMCUDA_WAITER_DOWNLOADS), late = counted(SIMCUDA_WAITER_COPIES);
        for (size_t shift = 0; shift <= 16; shift++) {
            for (const size_t *bytes = sizes; bytes < sizes + LENGTH(sizes); bytes++) {
                char *to = sender.block.data;
                pattern_write(to, 0, *bytes + 2 * GUARD, BEFORE);
                get_waiter_running(&sender);
                download(&sender, shift + 16, shift + 16, *bytes);
                EXPECT_PATTERN_BETWEEN(to, 4, shift + 16, BEFORE);
                EXPECT_PATTERN_BETWEEN(to, shift + 16, shift + 16 + *bytes, AFTER);
                EXPECT_PATTERN_BETWEEN(to, shift + 16 + *bytes, *bytes + 2 * GUARD, BEFORE);
            }
        }
        EXPECT_EQ(counted(SIMCUDA_WAITER_DOWNLOADS) > early, device_simulated() && kind == KIND_DEVICE);
        EXPECT_EQ(counted(SIMCUDA_WAITER_COPIES) > late,
                  device_simulated() && (kind == KIND_DEVICE || kind == KIND_POOL));
        pool_give(&sender.block);
    }
}

/* On a GPU the memset ends at any moment of the download. */
static void follow_memsets(enum device_kind kind, size_t words, unsigned rounds)
{
    struct sender sender = start_sender(kind);
    const volatile unsigned *found = (unsigned *)sender.block.data;
    for (unsigned round = 1; round <= (device_simulated() ? 50 : rounds); round++) {
        size_t first = (size_t)round * 61 % words;
        if (round % 8 == 1)
            get_waiter_running(&sender);
        OK(cuMemsetD32Async(as_address(sender.from) + first * sizeof round, round, words - first,
                            round % 2 ? CU_STREAM_LEGACY : CU_STREAM_PER_THREAD));
        for (uint64_t end = clock_now() + round * 37 % 8000; clock_now() < end;)
            continue;
        download(&sender, 0, 0, words * sizeof round);
        for (size_t word = words; word-- > first;)
            EXPECT_EQ(found[word], round);
    }
}

/* Only the first are ordered ahead of their fence. */
static void waiter_follows_default_streams(void)
{
    follow_memsets(KIND_DEVICE, DOWNLOAD_WORDS_MAX, 20000);
    EXPECT_EQ(counted(SIMCUDA_WAITER_CORRECTIONS) > 0, device_simulated());
    follow_memsets(KIND_DEVICE, DOWNLOAD_WORDS_MAX + 1, 2000);
    follow_memsets(KIND_POOL, 100, 2000);
}

/* What it has read too early must not land on top of the copy. */
static void waiter_behind_long_work(void)
{
    static const size_t sizes[] = {4096, 4097, 20000};
    struct sender sender = start_sender(KIND_DEVICE);
    void *source = device_alloc(KIND_PINNED, SENT_MAX);
    for (unsigned i = 0; i < LENGTH(sizes); i++) {
        pattern_write(source, 0, sizes[i], AFTER + 1 + i);
        get_waiter_running(&sender);
        device_delay(NULL, 20);
        OK(cuMemcpyAsync(as_address(sender.from), as_address(source), sizes[i], NULL));
        download(&sender, 0, 0, sizes[i]);
        EXPECT_PATTERN(sender.block.data, sizes[i], AFTER + 1 + i);
        OK(cuCtxSynchronize());
        EXPECT_PATTERN(sender.block.data, sizes[i], AFTER + 1 + i);
    }
}

/* The driver fails to say what the waiter is doing, which has yet to look at the order. */
static void waiter_download_unanswered(void)
{
    struct sender sender = start_sender(KIND_DEVICE);
    simcuda_take_cores(true);
    waiter_launch(sender.cuda);
    simcuda_fail("cuStreamQuery");
    download(&sender, 0, 0, 100);
    simcuda_fail("");
    EXPECT_PATTERN(sender.block.data, 100, AFTER);
    pattern_write(sender.block.data, 0, 100, BEFORE);
    simcuda_take_cores(false);
    OK(cuCtxSynchronize());
    EXPECT_PATTERN(sender.block.data, 100, BEFORE);
}

static void *download_once(void *sender)
{
    device_start(0);
    download(sender, 0, 0, 4);
    return NULL;
}

static void waiter_of_ended_thread(void)
{
    struct sender sender = start_sender(KIND_DEVICE);
    pthread_t thread;
    OK(pthread_create(&thread, NULL, download_once, &sender));
    OK(pthread_join(thread, NULL));
    get_waiter_running(&sender);
    EXPECT(simcuda_count(SIMCUDA_WAITER_DOWNLOADS) > 0);
}

/* What it says of the GPU's room holds only while it runs, and while the application queues nothing. */
static void waiter_vouches_for_room(void)
{
    struct sender sender = start_sender(KIND_DEVICE);
    for (int ends = 0; ends < 2; ends++) {
        submission_begin();
        submission_end();
        get_waiter_running(&sender);
        EXPECT(waiter_found_room(sender.cuda) && waiter_is_ready(sender.cuda));
        if (ends) {
            OK(cuCtxSynchronize());
        } else {
            submission_begin();
            submission_end();
        }
        EXPECT(!waiter_found_room(sender.cuda));
        EXPECT_EQ(waiter_is_ready(sender.cuda), !ends);
    }
}

/* Another thread's wait for the whole GPU would otherwise last as long as this one goes on sending. */
static void waiter_leaves_a_run(void)
{
    struct sender sender = start_sender(KIND_DEVICE);
    get_waiter_running(&sender);
    int idle = 0;
    for (int i = 0; i < 3 * WAITER_ORDERS_MAX; i++) {
        download(&sender, 0, 0, 4);
        idle += simcuda_count(SIMCUDA_PENDING) == 0;
    }
    EXPECT(idle >= 2 && idle < WAITER_ORDERS_MAX / 4);
}

/* Each of these waits would be held up by a waiter. One success in between must not bring it back. */
static void waiter_backs_off(void)
{
    enum { ROUNDS = 300 };
    struct sender sender = start_sender(KIND_DEVICE);
    long long held_up = 0;
    for (int round = 0; round < ROUNDS; round++) {
        for (int i = 0; i < 3; i++)
            download(&sender, 0, 0, 4);
        held_up += simcuda_count(SIMCUDA_PENDING) > 0;
        OK(cuCtxSynchronize());
    }
    EXPECT(held_up > 1 && held_up < ROUNDS / 10);
}

/* A kernel that the hooks have missed could keep it from starting for ever. */
static void waiter_not_started(void)
{
    struct sender sender = start_sender(KIND_DEVICE);
    long long copies = simcuda_count(SIMCUDA_COPIES);
    simcuda_take_cores(true);
    for (int i = 0; i < 3; i++)
        download(&sender, 0, 0, 4);
    EXPECT_EQ(simcuda_count(SIMCUDA_COPIES) - copies, 3);

    /* Nor may another take its mailboxes, once it has been sent away. */
    long long before = launches();
    waiter_end_call();
    submission_begin();
    submission_end();
    for (int i = 0; i < 9; i++)
        download(&sender, 0, 0, 4);
    EXPECT_EQ(launches(), before);
    simcuda_take_cores(false);
}

const struct named_case waiter_cases[] = {
    {"waiter-orders", waiter_orders},
    {"waiter-small-uploads", waiter_small_uploads},
    {"waiter-gives-up", waiter_gives_up},
    {"waiter-overtaken", waiter_overtaken},
    {"waiter-out-of-reach", waiter_out_of_reach},
    {"waiter-dismissed", waiter_dismissed},
    {"waiter-unwanted", waiter_unwanted},
    {"waiter-several-orders", waiter_several_orders},
    {"waiter-downloads", waiter_downloads},
    {"waiter-follows-default-streams", waiter_follows_default_streams},
    {"waiter-behind-long-work", waiter_behind_long_work},
    {"waiter-leaves-a-run", waiter_leaves_a_run},
    {"waiter-backs-off", waiter_backs_off},
    {"waiter-not-started", waiter_not_started},
    {"waiter-dismissed-at-work", waiter_dismissed_at_work},
    {"waiter-download-unanswered", waiter_download_unanswered},
    {"waiter-of-ended-thread", waiter_of_ended_thread},
    {"waiter-vouches-for-room", waiter_vouches_for_room},
    {0},
};
