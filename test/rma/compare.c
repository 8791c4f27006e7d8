/*
 * Every one-sided operation, under every synchronisation, leaves the same buffers and window on device memory as on
 * host memory, by the time that the call which completes it returns. Each rank's target is its right neighbour.
 */
#include <mpi.h>

#include "support/device.h"
#include "support/family.h"

enum { BYTES = 512, MARGIN = 128, DISPLACEMENT = 3 };
enum operation { PUT, GET, ACCUMULATE, GET_ACCUMULATE, GET_NO_OP, FETCH_AND_OP, FETCH_NO_OP, SWAP, OPERATIONS };
enum mode { FENCE, WAIT, TEST, UNLOCK, UNLOCK_ALL, FLUSH, FLUSH_ALL, LOCAL, LOCAL_ALL, REQUEST, REQUEST_FLUSH, MODES };

struct shape {
    int count;
    MPI_Datatype type;
    int target_count;
    MPI_Datatype target_type;
    MPI_Op op;
};

struct site {
    MPI_Win win;
    char *window, *origin, *compare, *result;
};

struct outcome {
    char window[BYTES], origin[BYTES], result[BYTES];
};

struct trial {
    enum operation operation;
    enum mode mode;
    bool large; /* by the _c form */
    const struct shape *shape;
};

static int rank, ranks, right;
static MPI_Group left_group, right_group;

#if MPI_VERSION >= 4
#define SIZED(name, ...) (trial->large ? name##_c(__VA_ARGS__) : name(__VA_ARGS__))
#else
#define SIZED(name, ...) name(__VA_ARGS__)
#endif
#define EITHER(plain, requested, ...)                                                                                  \
    (trial->mode >= REQUEST ? SIZED(requested, __VA_ARGS__, site->win, request) : SIZED(plain, __VA_ARGS__, site->win))
#define LOCAL_DATA(buffer) buffer, shape->count, shape->type
#define TARGET right, DISPLACEMENT, shape->target_count, shape->target_type

static int issue(const struct trial *trial, const struct site *site, MPI_Request *request)
{
    const struct shape *shape = trial->shape;
    char *origin = site->origin + MARGIN, *result = site->result + MARGIN;
    char *outside = site->origin + BYTES - 1; /* an origin that could not be staged */
    switch (trial->operation) {
    case PUT:
        return EITHER(MPI_Put, MPI_Rput, LOCAL_DATA(origin), TARGET);
    case GET:
        return EITHER(MPI_Get, MPI_Rget, LOCAL_DATA(result), TARGET);
    case ACCUMULATE:
        return EITHER(MPI_Accumulate, MPI_Raccumulate, LOCAL_DATA(origin), TARGET, shape->op);
    case GET_ACCUMULATE:
        return EITHER(MPI_Get_accumulate, MPI_Rget_accumulate, LOCAL_DATA(origin), LOCAL_DATA(result), TARGET,
                      shape->op);
    case GET_NO_OP:
        return EITHER(MPI_Get_accumulate, MPI_Rget_accumulate, outside, 0, shape->type, LOCAL_DATA(result), TARGET,
                      MPI_NO_OP);
    case FETCH_AND_OP:
        return MPI_Fetch_and_op(origin, result, MPI_LONG, right, DISPLACEMENT, MPI_SUM, site->win);
    case FETCH_NO_OP:
        return MPI_Fetch_and_op(origin, result, MPI_LONG, right, DISPLACEMENT, MPI_NO_OP, site->win);
    default:
        return MPI_Compare_and_swap(origin, site->compare + 8 * DISPLACEMENT, result, MPI_INT, right, DISPLACEMENT,
                                    site->win);
    }
}

static void open_epoch(enum mode mode, MPI_Win win)
{
    if (mode == FENCE) {
        OK(MPI_Win_fence(MPI_MODE_NOPRECEDE, win));
    } else if (mode == WAIT || mode == TEST) {
        OK(MPI_Win_post(left_group, 0, win));
        OK(MPI_Win_start(right_group, 0, win));
    } else {
        OK(MPI_Win_lock(MPI_LOCK_EXCLUSIVE, rank, 0, win));
        OK(MPI_Win_unlock(rank, win));
        OK(MPI_Barrier(MPI_COMM_WORLD));
        OK(mode == UNLOCK ? MPI_Win_lock(MPI_LOCK_EXCLUSIVE, right, 0, win) : MPI_Win_lock_all(0, win));
    }
}

static int complete_locally(enum mode mode, MPI_Win win, MPI_Request *request)
{
    switch (mode) {
    case FENCE:
        return MPI_Win_fence(MPI_MODE_NOSUCCEED, win);
    case WAIT:
    case TEST:
        return MPI_Win_complete(win);
    case UNLOCK:
        return MPI_Win_unlock(right, win);
    case UNLOCK_ALL:
        return MPI_Win_unlock_all(win);
    case FLUSH:
    case REQUEST_FLUSH:
        return MPI_Win_flush(right, win);
    case FLUSH_ALL:
        return MPI_Win_flush_all(win);
    case LOCAL:
        return MPI_Win_flush_local(right, win);
    case LOCAL_ALL:
        return MPI_Win_flush_local_all(win);
    default:
        return MPI_Wait(request, MPI_STATUS_IGNORE);
    }
}

static void close_epoch(enum mode mode, MPI_Win win)
{
    if (mode == WAIT)
        OK(MPI_Win_wait(win));
    for (int done = mode != TEST; !done;)
        OK(MPI_Win_test(win, &done));
    if (mode > UNLOCK_ALL)
        OK(MPI_Win_unlock_all(win));
    if (mode >= UNLOCK) {
        OK(MPI_Barrier(MPI_COMM_WORLD));
        OK(MPI_Win_lock(MPI_LOCK_SHARED, rank, 0, win));
    }
}

/* Two outcomes may be equal and both wrong. Every shape starts with an int. */
static void expect_fetched(const char *result, unsigned target_seed)
{
    char first[sizeof(int)];
    pattern_write(first, (size_t)8 * DISPLACEMENT, sizeof first, target_seed);
    OK(memcmp(result, first, sizeof first));
}

static void run(const struct trial *trial, const struct site *site, bool reference, struct outcome *outcome)
{
    static unsigned base;
    MPI_Request request = MPI_REQUEST_NULL;
    base += reference ? 16 : 0;
    device_fill(site->window, BYTES, base + (unsigned)rank);
    device_fill(site->compare, BYTES, base + (unsigned)(trial->mode % 2 ? right : ranks));
    device_fill(site->origin, BYTES, base + 8 + (unsigned)rank);
    device_fill(site->result, BYTES, base + 12);

    open_epoch(trial->mode, site->win);
    OK(issue(trial, site, &request));
    OK(complete_locally(trial->mode, site->win, &request));
    if (reference && trial->mode == REQUEST) /* MPICH 4.0 completes the request of a strided get too early */
        OK(MPI_Win_flush_local(right, site->win));
    device_copy(outcome->origin, site->origin, BYTES);
    device_copy(outcome->result, site->result, BYTES);
    if (trial->operation != PUT && trial->operation != ACCUMULATE)
        expect_fetched(outcome->result + MARGIN, base + (unsigned)right);

    /* The buffers are the application's again: no later call may read or write them. */
    device_fill(site->origin, BYTES, 1);
    device_fill(site->result, BYTES, 2);
    OK(MPI_Wait(&request, MPI_STATUS_IGNORE));
    close_epoch(trial->mode, site->win);
    device_copy(outcome->window, site->window, BYTES);
    if (trial->mode >= UNLOCK)
        OK(MPI_Win_unlock(rank, site->win));
    EXPECT_PATTERN(site->result, BYTES, 2);
}

static void compare(const struct trial *trial, const struct site *host, const struct site *device)
{
    struct outcome wanted, found;
    run(trial, host, true, &wanted);
    run(trial, device, false, &found);
    if (memcmp(&found, &wanted, sizeof found) != 0)
        fprintf(stderr, "operation %d, mode %d, large %d, count %d\n", trial->operation, trial->mode, trial->large,
                trial->shape->count);
    OK(memcmp(found.origin, wanted.origin, BYTES));
    OK(memcmp(found.result, wanted.result, BYTES));
    OK(memcmp(found.window, wanted.window, BYTES));
}

static struct site site_open(enum device_kind window, enum device_kind origin, enum device_kind result)
{
    struct site site = {MPI_WIN_NULL, device_alloc(window, BYTES), device_alloc(origin, BYTES),
                        device_alloc(origin, BYTES), device_alloc(result, BYTES)};
#if MPI_VERSION >= 4
    if (window != result) {
        OK(MPI_Win_create_c(site.window, BYTES, 8, MPI_INFO_NULL, MPI_COMM_WORLD, &site.win));
        return site;
    }
#endif
    OK(MPI_Win_create(site.window, BYTES, 8, MPI_INFO_NULL, MPI_COMM_WORLD, &site.win));
    return site;
}

static void site_close(struct site *site, enum device_kind window, enum device_kind origin, enum device_kind result)
{
    OK(MPI_Win_free(&site->win));
    device_free(window, site->window);
    device_free(origin, site->origin);
    device_free(origin, site->compare);
    device_free(result, site->result);
}

static void compare_all(const struct shape *shape, enum device_kind window, enum device_kind origin,
                        enum device_kind result)
{
    struct site host = site_open(KIND_PAGEABLE, KIND_PAGEABLE, KIND_PAGEABLE);
    struct site device = site_open(window, origin, result);
    for (enum mode mode = 0; mode < MODES; mode++) {
        for (enum operation operation = 0; operation < (mode >= REQUEST ? FETCH_AND_OP : OPERATIONS); operation++) {
            if (ON_MPICH_3 && operation == GET_NO_OP && mode >= REQUEST) /* it fetches nothing */
                continue;
            for (int large = 0; large <= (MPI_VERSION >= 4 && operation < FETCH_AND_OP); large++)
                compare(&(struct trial){operation, mode, large, shape}, &host, &device);
        }
    }
    site_close(&device, window, origin, result);
    site_close(&host, KIND_PAGEABLE, KIND_PAGEABLE, KIND_PAGEABLE);
}

int main(int argc, char **argv)
{
    OK(MPI_Init(&argc, &argv));
    OK(MPI_Comm_rank(MPI_COMM_WORLD, &rank));
    OK(MPI_Comm_size(MPI_COMM_WORLD, &ranks));
    device_start(rank);
    right = (rank + 1) % ranks;
    MPI_Group world;
    OK(MPI_Comm_group(MPI_COMM_WORLD, &world));
    OK(MPI_Group_incl(world, 1, &right, &right_group));
    OK(MPI_Group_incl(world, 1, &(int){(rank + ranks - 1) % ranks}, &left_group));

    MPI_Datatype strided, sparse;
    OK(MPI_Type_vector(4, 2, 3, MPI_UNSIGNED, &strided));
    OK(MPI_Type_vector(8, 1, 2, MPI_UNSIGNED, &sparse));
    OK(MPI_Type_commit(&strided));
    OK(MPI_Type_commit(&sparse));
    /* On host memory, both MPIs may take the maximum of unsigned numbers as if they were signed. */
    const struct shape plain = {20, MPI_INT, 20, MPI_INT, MPI_MAX};
    /* With derived types and MPI_BXOR, Open MPI 4.1 fetches garbage on host memory too. */
    const struct shape derived = {2, strided, 2, sparse, MPI_PROD};
    const struct shape pairs = {5, MPI_2INT, 5, MPI_2INT, MPI_MAXLOC};

    compare_all(&plain, KIND_DEVICE, KIND_DEVICE, KIND_DEVICE);
    compare_all(&derived, KIND_DEVICE, rank % 2 ? KIND_PAGEABLE : KIND_DEVICE, KIND_POOL);
    compare_all(&derived, rank % 2 ? KIND_PAGEABLE : KIND_POOL, KIND_VMM_SEAM, KIND_MANAGED);
    compare_all(&pairs, rank % 2 ? KIND_MANAGED : KIND_PINNED, rank % 2 ? KIND_PAGEABLE : KIND_DEVICE,
                rank % 2 ? KIND_DEVICE : KIND_PAGEABLE);

    OK(MPI_Type_free(&strided));
    OK(MPI_Type_free(&sparse));
    OK(MPI_Group_free(&world));
    OK(MPI_Group_free(&left_group));
    OK(MPI_Group_free(&right_group));
    return MPI_Finalize();
}
