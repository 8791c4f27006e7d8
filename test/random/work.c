#include "random/work.h"

#include <limits.h>

#include "support/mpi_random_type.h"

enum { PINNED_BYTES = 8 << 20, WORK_MAX = 256, DELAY_MAX_MICROSECONDS = 400 };

/* Between nodes, a send of so much goes ahead of work that takes so long. */
enum { SPECULATED_MIN = 512 << 10, SPECULATED_MICROSECONDS = 3000 };

struct work {
    CUevent done;
    bool pending;
    const char *expected, *seen; /* NULL unless the work reads */
    size_t bytes;
};

static _Thread_local struct {
    struct choices choices;
    struct choices copies; /* apart, because requests complete in no fixed order */
    int odds;
    bool queues, delays, holds;
    bool in_call, holds_earlier;
    char *pinned; /* a copy from or to pageable memory might not stay pending */
    size_t pinned_used;
    struct work works[WORK_MAX];
    int work_count;
} the;

void work_start(int thread, int odds)
{
    the.odds = odds;
    hold_start(thread);
    need_begin(STREAM_ALL);
    the.pinned = device_alloc(KIND_PINNED, PINNED_BYTES);
    for (int i = 0; i < WORK_MAX; i++)
        OK(cuEventCreate(&the.works[i].done, CU_EVENT_DISABLE_TIMING));
    need_end(STREAM_ALL);
}

void work_stop(void)
{
    if (!the.pinned)
        return;
    work_reset(0);
    need_begin(STREAM_ALL);
    device_free(KIND_PINNED, the.pinned);
    for (int i = 0; i < WORK_MAX; i++)
        OK(cuEventDestroy(the.works[i].done));
    need_end(STREAM_ALL);
    hold_stop();
}

/* Some seeds leave the default streams idle, which the engine may treat as a case of its own. */
void work_reset(uint64_t seed)
{
    if (!the.pinned)
        return;
    work_leave_call();
    hold_lift();
    for (; the.work_count > 0; the.work_count--)
        work_finish(&the.works[the.work_count - 1]);
    need_begin(STREAM_LEGACY);
    OK(cuStreamSynchronize(CU_STREAM_LEGACY));
    need_end(STREAM_LEGACY);
    the.pinned_used = 0;
    the.choices.seed = seed * 0xd1342543de82ef95U;
    the.copies.seed = ~the.choices.seed;
    the.queues = !one_in(&the.choices, 4);
    the.delays = one_in(&the.choices, 3);
    the.holds = one_in(&the.choices, 2);
}

void work_copy(void *to, const void *from, size_t bytes)
{
    enum stream stream = choose(&the.copies, STREAM_LEGACY, STREAM_NON_BLOCKING);

    /* Mostly the non-blocking stream, since the others finish what was pending on the legacy one. */
    if (!one_in(&the.copies, 3) || !need_try(stream))
        need_begin(stream = STREAM_NON_BLOCKING);
    OK(cuMemcpyAsync(as_address(to), as_address(from), bytes, stream_handle(stream)));
    OK(cuStreamSynchronize(stream_handle(stream)));
    need_end(stream);
}

static char *pinned_copy(const void *contents, size_t bytes)
{
    char *copy = the.pinned + the.pinned_used;
    the.pinned_used += bytes;
    return memcpy(copy, contents, bytes);
}

struct work *work_fill(void *buffer, const void *contents, size_t bytes)
{
    enum { UPLOAD, WRITE, READ } task = choose(&the.choices, UPLOAD, READ);
    enum stream stream = one_in(&the.choices, 2) && task != UPLOAD ? STREAM_PER_THREAD : STREAM_LEGACY;
    int delay = one_in(&the.choices, the.odds) && the.delays ? choose(&the.choices, 1, DELAY_MAX_MICROSECONDS) : 0;
    bool pending = one_in(&the.choices, 2) && the.queues && the.work_count < WORK_MAX;
    if (bytes >= SPECULATED_MIN && getenv("PIPELINES") && task != UPLOAD) {
        delay = SPECULATED_MICROSECONDS;
        pending = the.work_count < WORK_MAX;
    }
    if (the.pinned_used + (task == READ ? 2 * bytes : bytes) > PINNED_BYTES)
        task = UPLOAD, stream = STREAM_LEGACY;
    if (!pending || task == READ)
        work_copy(buffer, contents, bytes);
    if (!pending)
        return NULL;

    struct work *work = &the.works[the.work_count++];
    *work = (struct work){work->done, .pending = true, .bytes = bytes};
    need_begin(stream);
    if (delay && task != UPLOAD)
        hold_briefly(stream, delay);
    if (task == UPLOAD) { /* it returns before the last bytes have landed */
        OK(cuMemcpyHtoD(as_address(buffer), contents, bytes));
    } else if (task == WRITE) {
        OK(cuMemcpyAsync(as_address(buffer), as_address(pinned_copy(contents, bytes)), bytes, stream_handle(stream)));
    } else {
        work->expected = pinned_copy(contents, bytes);
        work->seen = pinned_copy(contents, bytes);
        OK(cuMemcpyAsync(as_address(work->seen), as_address(buffer), bytes, stream_handle(stream)));
    }
    OK(cuEventRecord(work->done, stream_handle(stream)));
    need_end(stream);
    return work;
}

void work_finish(struct work *work)
{
    if (!work || !work->pending)
        return;
    work->pending = false;
    OK(cuEventSynchronize(work->done));
    if (work->seen && memcmp(work->seen, work->expected, work->bytes) != 0)
        expect_fail(__FILE__, __LINE__, "a transfer overwrote a buffer that earlier default-stream work still read");
}

/* A transfer follows just what new work on the per-thread stream would. */
void work_enter_call(void)
{
    if (!the.pinned)
        return;
    work_leave_call();
    need_begin(STREAM_PER_THREAD);
    the.in_call = true;
    if (the.holds && one_in(&the.choices, 2 * the.odds))
        hold_begin(one_in(&the.choices, 2) ? 1U << STREAM_BLOCKING : 0, "that has nothing to do with its transfers");
}

void work_leave_call(void)
{
    if (the.holds_earlier)
        hold_lift();
    if (the.in_call)
        need_end(STREAM_PER_THREAD);
    the.in_call = the.holds_earlier = false;
}

bool work_hold_earlier(void)
{
    if (getenv("GOES_DIRECT")) /* the MPI may use a buffer as soon as it has it */
        return false;
    if (the.holds && one_in(&the.choices, the.odds))
        the.holds_earlier = hold_begin(1U << choose(&the.choices, STREAM_LEGACY, STREAM_PER_THREAD),
                                       "from before a nonblocking send or receive, which it only starts and tests");
    return the.holds_earlier;
}

void work_hold_later(void)
{
    EXPECT(!the.in_call);
    if (the.holds && one_in(&the.choices, the.odds))
        hold_begin((unsigned)choose(&the.choices, 0, (1 << STREAM_NON_BLOCKING) - 1),
                   "from after the start of its transfers");
}

long work_waking(long seed, int rank, long areas)
{
    struct choices choices = {.seed = ((uint64_t)seed * 64 + (uint64_t)rank) * 0x9e3779b97f4a7c15U};
    return one_in(&choices, 4) ? 0 : one_in(&choices, 5) ? LONG_MAX : choose(&choices, 1, (int)areas);
}

bool work_transport_shared(bool device)
{
    const char *setting = getenv("GPUFERRY_IPC");
    int shared = device && (!setting || strcmp(setting, "on") == 0) && !getenv("PALS_APID") /* see IN_PAIRS */ &&
                 !getenv("PIPELINES") && !getenv("SEVERAL_HOSTS");
    if (device) {
        int position = 0;
        char *word = device_alloc(KIND_DEVICE, 1), packed;
        OK(MPI_Pack(word, 1, MPI_BYTE, &packed, 1, &position, MPI_COMM_WORLD));
        device_free(KIND_DEVICE, word);
    }
    OK(MPI_Allreduce(MPI_IN_PLACE, &shared, 1, MPI_INT, MPI_LAND, MPI_COMM_WORLD));
    return shared;
}
