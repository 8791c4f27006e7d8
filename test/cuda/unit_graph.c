/* Launches that recur. */
#include "cuda/batch.h"
#include "cuda/cuda_context_state.h"
#include "cuda/graph.h"
#include "cuda/units.h"

enum { BYTES = 1000, PLACES = GRAPHS_MAX + 8 };

static struct cuda_context *cuda;
static char *from, *to;

static void start(void)
{
    cuda = start_gpu();
    from = device_alloc(KIND_DEVICE, BYTES);
    to = device_alloc(KIND_DEVICE, (size_t)PLACES * BYTES);
}

static uint64_t queue_copy(size_t place)
{
    static bool refused;
    struct move move = {.to = as_address(to + place * BYTES), .from = as_address(from), .bytes = BYTES};
    EXPECT(batch_add(cuda, BATCH_WITHIN_GPU, move, NULL, &refused));
    batch_flush(cuda, UINT64_MAX, true);
    EXPECT(!refused);
    return stream_ticket(cuda);
}

/* Each time with new data. True if it was launched as a graph. */
static bool copy(size_t place)
{
    static unsigned seed;
    device_fill(from, BYTES, ++seed);
    OK(cuCtxSynchronize());
    uint64_t ticket = queue_copy(place);
    OK(stream_finish(cuda));
    EXPECT_PATTERN(to + place * BYTES, BYTES, seed);
    return cuda->doorbell.flagged == ticket;
}

static void do_chore(void)
{
    OK(cuCtxSynchronize());
    usleep(2 * GRAPH_RETRY / MICROSECOND);
    graph_progress();
}

/* The first launch differs, since the doorbell is made for it. */
static void make_wanted(size_t place)
{
    for (int i = 0; i <= GRAPH_SIGHTINGS; i++)
        EXPECT(!copy(place));
}

static void recurring(void)
{
    start();
    for (size_t place = 0; place < PLACES; place++) {
        make_wanted(place);
        do_chore();
        EXPECT(copy(place) && copy(0));
    }
    EXPECT(!copy(1) && copy(PLACES - 1));
}

/* Making one may wait for the application's work, as launching one must not. */
static void beside_work(void)
{
    struct gate gate;
    start();
    make_wanted(0);
    gate_close(&gate, CU_STREAM_LEGACY);
    graph_progress();
    gate_open(&gate);
    EXPECT(!copy(0));

    do_chore();
    gate_close(&gate, CU_STREAM_LEGACY);
    uint64_t ticket = queue_copy(0);
    OK(stream_finish(cuda));
    EXPECT_EQ(cuda->doorbell.flagged, ticket);
    gate_open(&gate);
}

/* The flag of the first says nothing of the second, and that of an earlier run nothing of either. */
static void in_flight(void)
{
    struct gate gate;
    start();
    make_wanted(0);
    do_chore();
    EXPECT(copy(0));
    gate_close(&gate, cuda->stream);
    uint64_t first = queue_copy(0), second = queue_copy(0);
    EXPECT_EQ(cuda->doorbell.flagged, first);
    EXPECT(doorbell_ask(cuda, first) != DOORBELL_RUNG && doorbell_ask(cuda, second) != DOORBELL_RUNG);
    gate_open(&gate);
    OK(cuStreamSynchronize(cuda->stream));
    EXPECT(doorbell_ask(cuda, first) == DOORBELL_RUNG && doorbell_ask(cuda, second) == DOORBELL_RUNG);
}

/* Nobody has asked about the first by the time that the second takes over the flag. */
static void succeeded(void)
{
    struct gate gate;
    start();
    make_wanted(0);
    do_chore();
    uint64_t first = queue_copy(0);
    OK(cuStreamSynchronize(cuda->stream));
    gate_close(&gate, cuda->stream);
    uint64_t second = queue_copy(0);
    EXPECT_EQ(cuda->doorbell.flagged, second);
    EXPECT(cuda->finished >= first || doorbell_ask(cuda, first) == DOORBELL_RUNG);
    gate_open(&gate);
    OK(stream_finish(cuda));
}

/* Graphs leave the doorbell's count as it is, so after billions it would seem to be ahead. */
static void after_billions(void)
{
    struct gate gate;
    start();
    make_wanted(0);
    do_chore();
    for (int leap = 0; leap < 6; leap++) {
        cuda->finished = cuda->queued += INT32_MAX / 4;
        EXPECT(copy(0));
    }
    gate_close(&gate, cuda->stream);
    EXPECT(doorbell_ask(cuda, queue_copy(1)) != DOORBELL_RUNG);
    gate_open(&gate);
    OK(stream_finish(cuda));
}

static void refused(void)
{
    start();
    make_wanted(0);
    do_chore();
    make_wanted(0);
    do_chore();
    EXPECT(!copy(0));
}

/* A batch is not launched at all then, but a reduction is. */
static void unseen_streams(void)
{
    static const struct kernel unlaunched = {.argument_bytes = sizeof(uint64_t)};
    start();
    for (int i = 0; i <= GRAPH_SIGHTINGS; i++)
        EXPECT(!graph_find(cuda, (struct launch){&unlaunched, 1, 1, &(uint64_t){0}}));
    EXPECT(!cuda->graphs.wanted.launch.kernel);
}

const struct named_case graph_cases[] = {
    {"graph-succeeded", succeeded}, {"graph-unseen", unseen_streams},
    {"graph-recurring", recurring}, {"graph-beside-work", beside_work},
    {"graph-in-flight", in_flight}, {"graph-after-billions", after_billions},
    {"graph-refused", refused},     {0},
};
