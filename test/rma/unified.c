/*
 * unified created|attached|relayed|threads: what holds of every window that is reached in place: any datatypes and
 * local memory, epochs that the target opens late, locks, and atomics. Two ranks or more.
 */
#include <mpi.h>
#include <pthread.h>

#include "rma/ring.h"

#define WORLD MPI_COMM_WORLD
enum { BYTES = 8 << 20, RANKS_MAX = 8, ROUNDS = 40 };

static MPI_Win win;
static char *memory;
static MPI_Aint starts[RANKS_MAX];

static void open_window(enum device_kind kind, bool dynamic)
{
    memory = device_alloc(kind, BYTES);
    if (dynamic) {
        OK(MPI_Win_create_dynamic(MPI_INFO_NULL, WORLD, &win));
        OK(MPI_Win_attach(win, memory, BYTES));
        OK(MPI_Get_address(memory, &starts[rank]));
    } else {
        OK(MPI_Win_create(memory, BYTES, 1, MPI_INFO_NULL, WORLD, &win));
    }
    OK(MPI_Allgather(MPI_IN_PLACE, 0, MPI_AINT, starts, 1, MPI_AINT, WORLD));
    EXPECT_EQ(ring_model(win), MPI_WIN_UNIFIED);
}

static void reset_to(const void *contents, size_t bytes)
{
    OK(MPI_Barrier(WORLD));
    device_copy(memory, contents, bytes);
    OK(MPI_Barrier(WORLD));
}

struct layout {
    MPI_Datatype type;
    size_t origin, span;
};

enum { DENSE, STRIDED, BACKWARD, LAYOUTS };

static struct layout make_layout(int which, int runs, int run)
{
    int stride = which == DENSE ? run : run + which;
    struct layout layout = {.span = (size_t)runs * (size_t)stride * sizeof(int)};
    layout.origin = which == BACKWARD ? layout.span - (size_t)stride * sizeof(int) : 0;
    OK(MPI_Type_vector(runs, run, which == BACKWARD ? -stride : stride, MPI_INT, &layout.type));
    OK(MPI_Type_commit(&layout.type));
    return layout;
}

static char *image_of(size_t bytes, int seed)
{
    char *image = device_alloc(KIND_PAGEABLE, bytes);
    pattern_write(image, 0, bytes, (unsigned)seed);
    return image;
}

/* `data` held the pattern `before`, and has been given the pattern `given`, or with `added` their exclusive or. */
static void expect_result(const char *data, const struct layout *to, int before, const struct layout *from, int given,
                          bool added)
{
    int size = 0;
    OK(MPI_Type_size(to->type, &size));
    char *wanted = image_of(to->span, before), *source = image_of(from->span, given);
    char *old = image_of((size_t)size, 0), *packed = image_of((size_t)size, 0), *found = device_read(data, to->span);
    OK(MPI_Pack(wanted + to->origin, 1, to->type, old, size, &(int){0}, WORLD));
    OK(MPI_Pack(source + from->origin, 1, from->type, packed, size, &(int){0}, WORLD));
    for (int i = 0; added && i < size; i++)
        packed[i] = (char)(packed[i] ^ old[i]);
    OK(MPI_Unpack(packed, size, &(int){0}, wanted + to->origin, 1, to->type, WORLD));
    OK(memcmp(found, wanted, to->span));
    free(found);
    free(packed);
    free(old);
    free(source);
    free(wanted);
}

static void move_between(enum device_kind kind, const struct layout *local, const struct layout *remote)
{
    enum { PUT, GET, ADD, FETCH_AND_ADD, ACCESSES };
    char *in = device_alloc(kind, local->span), *out = device_alloc(kind, local->span);
    MPI_Aint at = starts[right] + (MPI_Aint)remote->origin;
    device_fill(in, local->span, 10 + (unsigned)rank);
    for (int access = 0; access < ACCESSES; access++) {
        device_fill(memory, remote->span, (unsigned)rank);
        device_fill(out, local->span, 9);
        OK(MPI_Win_fence(MPI_MODE_NOPRECEDE, win));
        if (access == PUT)
            OK(MPI_Put(in + local->origin, 1, local->type, right, at, 1, remote->type, win));
        else if (access == GET)
            OK(MPI_Get(out + local->origin, 1, local->type, right, at, 1, remote->type, win));
        else if (access == ADD)
            OK(MPI_Accumulate(in + local->origin, 1, local->type, right, at, 1, remote->type, MPI_BXOR, win));
        else
            OK(MPI_Get_accumulate(in + local->origin, 1, local->type, out + local->origin, 1, local->type, right, at, 1,
                                  remote->type, MPI_BXOR, win));
        OK(MPI_Win_fence(MPI_MODE_NOSUCCEED, win));
        if (access != GET)
            expect_result(memory, remote, rank, local, 10 + left, access != PUT);
        if (access == GET || access == FETCH_AND_ADD)
            expect_result(out, local, 9, remote, right, false);
    }
    device_free(kind, out);
    device_free(kind, in);
}

/* The large size takes several pieces. On a time-sliced GPU it has to be larger still to move within it. */
static void datatypes(void)
{
    for (int pair = 0; pair < LAYOUTS * LAYOUTS; pair++) {
        struct layout local = make_layout(pair / LAYOUTS, 300, 2), remote = make_layout(pair % LAYOUTS, 600, 1);
        for (enum device_kind kind = 0; kind < KIND_COUNT; kind++)
            move_between(kind, &local, &remote);
        OK(MPI_Type_free(&local.type));
        OK(MPI_Type_free(&remote.type));
    }
    for (int which = DENSE; which <= STRIDED; which++) {
        struct layout large = make_layout(which, ring_time_sliced() ? 801 : 271, 1001);
        move_between(KIND_DEVICE, &large, &large);
        OK(MPI_Type_free(&large.type));
    }
}

/* Rank 1 is still filling its window when rank 0 writes to it and reads it, as far as rank 0 can tell. */
static void target_opens_late(bool by_fence)
{
    enum { PART = 64 };
    MPI_Group world, other;
    char data[PART], result[PART];
    OK(MPI_Comm_group(WORLD, &world));
    OK(MPI_Group_incl(world, 1, &(int){rank == 0}, &other));
    pattern_write(data, 0, PART, 30);
    OK(MPI_Barrier(WORLD));
    if (rank == 1)
        device_sleep(as_pointer(30));
    void *source = rank == 1 ? device_fill_late(memory, 2 * PART, 31 + by_fence, NULL) : NULL;
    if (by_fence)
        OK(MPI_Win_fence(MPI_MODE_NOPRECEDE, win));
    else if (rank < 2)
        OK(rank ? MPI_Win_post(other, 0, win) : MPI_Win_start(other, 0, win));
    if (rank == 0) {
        OK(MPI_Put(data, PART, MPI_BYTE, 1, starts[1] + PART, PART, MPI_BYTE, win));
        OK(MPI_Get(result, PART, MPI_BYTE, 1, starts[1], PART, MPI_BYTE, win));
    }
    if (by_fence)
        OK(MPI_Win_fence(MPI_MODE_NOSUCCEED, win));
    else if (rank < 2)
        OK(rank ? MPI_Win_wait(win) : MPI_Win_complete(win));
    if (rank == 0)
        EXPECT_PATTERN(result, PART, 31 + by_fence);
    if (rank == 1) {
        device_free(KIND_PINNED, source);
        EXPECT_PATTERN(memory + PART, PART, 30);
    }
    OK(MPI_Group_free(&other));
    OK(MPI_Group_free(&world));
}

/* Rank 0 holds the lock on itself, and fills its window under it, while the others ask for it. */
static void locks_exclude(void)
{
    char result[64];
    if (rank == 0)
        OK(MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 0, 0, win));
    OK(MPI_Barrier(WORLD));
    if (rank == 0) {
        device_sleep(as_pointer(30));
        void *source = device_fill_late(memory, sizeof result, 40, NULL);
        OK(MPI_Win_unlock(0, win));
        OK(MPI_Barrier(WORLD));
        device_free(KIND_PINNED, source);
        return;
    }
    OK(rank % 2 ? MPI_Win_lock(MPI_LOCK_SHARED, 0, 0, win) : MPI_Win_lock_all(0, win));
    OK(MPI_Get(result, sizeof result, MPI_BYTE, 0, starts[0], sizeof result, MPI_BYTE, win));
    OK(rank % 2 ? MPI_Win_unlock(0, win) : MPI_Win_unlock_all(win));
    EXPECT_PATTERN(result, sizeof result, 40);
    OK(MPI_Barrier(WORLD));
}

/* Rank 1 makes no call of the MPI until its window has changed. */
static void target_is_away(void)
{
    int flag = 0;
    reset_to(&flag, sizeof flag);
    OK(MPI_Win_lock_all(MPI_MODE_NOCHECK, win));
    OK(MPI_Barrier(WORLD));
    if (rank == 0) {
        device_sleep(as_pointer(20));
        OK(MPI_Accumulate(&(int){1}, 1, MPI_INT, 1, starts[1], 1, MPI_INT, MPI_SUM, win));
    }
    for (; rank == 1 && !flag; device_sleep(as_pointer(1)))
        device_copy(&flag, memory, sizeof flag);
    OK(MPI_Win_unlock_all(win));
}

/* Three counters in rank 0: one is added to from the device, one draws tickets, and one rises by swaps. */
static void *count(void *unused)
{
    device_start(rank);
    long *one = device_alloc(KIND_DEVICE, sizeof *one), last = -1, seen = 0;
    device_copy(one, &(long){1}, sizeof *one);
    for (int round = 0; round < ROUNDS; round++) {
        long ticket = 1;
        OK(MPI_Accumulate(one, 1, MPI_LONG, 0, starts[0], 1, MPI_LONG, MPI_SUM, win));
        OK(MPI_Fetch_and_op(&(long){1}, &ticket, MPI_LONG, 0, starts[0] + 8, MPI_SUM, win));
        OK(MPI_Win_flush(0, win));
        EXPECT(ticket > last);
        last = ticket;
        for (long guess = -1; guess != seen;) {
            long next = (guess = seen) + 1;
            OK(MPI_Compare_and_swap(&next, &seen, &seen, MPI_LONG, 0, starts[0] + 16, win));
            OK(MPI_Win_flush(0, win));
        }
    }
    device_free(KIND_DEVICE, one);
    return unused;
}

static void atomics(int threads)
{
    long counters[3] = {0};
    pthread_t others[3];
    reset_to(counters, sizeof counters);
    OK(MPI_Win_lock_all(0, win));
    for (int i = 1; i < threads; i++)
        OK(pthread_create(&others[i - 1], NULL, count, NULL));
    count(NULL);
    for (int i = 1; i < threads; i++)
        OK(pthread_join(others[i - 1], NULL));
    OK(MPI_Win_unlock_all(win));
    OK(MPI_Barrier(WORLD));
    device_copy(counters, memory, sizeof counters);
    for (int i = 0; rank == 0 && i < 3; i++)
        EXPECT_EQ(counters[i], ROUNDS * ranks * threads);
}

/* With no flush between them. The last two types have padding, and the GPU has no arithmetic for a long double. */
static void accumulates_keep_their_order(void)
{
    struct {
        long double number;
        struct {
            double value;
            int place;
        } pairs[2];
        struct {
            long double value;
            int place;
        } wide[2];
    } data = {0, {{1, 1}, {5, 1}}, {{1, 1}, {5, 1}}}, update = {3, {{2, 7}, {4, 7}}, {{2, 7}, {4, 7}}};
    MPI_Aint at = starts[right], pairs = (char *)data.pairs - (char *)&data, wide = (char *)data.wide - (char *)&data;
    reset_to(&data, sizeof data);
    OK(MPI_Win_fence(0, win));
    const MPI_Op steps[] = {MPI_REPLACE, MPI_PROD, MPI_SUM};
    for (int i = 0; i < 3; i++)
        OK(MPI_Accumulate(&update.number, 1, MPI_LONG_DOUBLE, right, at, 1, MPI_LONG_DOUBLE, steps[i], win));
    OK(MPI_Accumulate(update.pairs, 2, MPI_DOUBLE_INT, right, at + pairs, 2, MPI_DOUBLE_INT, MPI_MAXLOC, win));
    OK(MPI_Accumulate(update.wide, 2, MPI_LONG_DOUBLE_INT, right, at + wide, 2, MPI_LONG_DOUBLE_INT, MPI_MINLOC, win));
    OK(MPI_Win_fence(MPI_MODE_NOSUCCEED, win));
    device_copy(&data, memory, sizeof data);
    EXPECT(data.number == 12);
    EXPECT(data.pairs[0].value == 2 && data.pairs[0].place == 7 && data.pairs[1].value == 5 &&
           data.pairs[1].place == 1);
    EXPECT(data.wide[0].value == 1 && data.wide[0].place == 1 && data.wide[1].value == 4 && data.wide[1].place == 7);
}

int main(int argc, char **argv)
{
    EXPECT(argc == 2);
    EXPECT_ONE_OF(argv[1], "created|attached|relayed|threads");
    bool threads = strcmp(argv[1], "threads") == 0, relayed = strcmp(argv[1], "relayed") == 0;
    ring_start(threads ? MPI_THREAD_MULTIPLE : MPI_THREAD_SINGLE);
    EXPECT(ranks > 1 && ranks <= RANKS_MAX);
    enum device_kind kind = !relayed ? KIND_DEVICE : rank % 2 ? KIND_VMM : KIND_POOL;
    open_window(kind, relayed || strcmp(argv[1], "attached") == 0);
    if (!threads) {
        datatypes();
        target_opens_late(true);
        target_opens_late(false);
        locks_exclude();
        target_is_away();
        accumulates_keep_their_order();
    }
    atomics(threads ? 3 : 1);
    OK(MPI_Win_free(&win));
    device_free(kind, memory);
    return MPI_Finalize();
}
