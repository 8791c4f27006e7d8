/*
 * Each call takes the stand-ins out of its array, leaving null requests in their places, and hands the array to the MPI
 * for the others. The MPI thereby checks the arguments and writes the empty statuses. This is done in a copy of the
 * array if that is read-only, or if another thread may read a handle from it in order to cancel the request.
 */
#include "mpi/core/complete.h"

#include <stdlib.h>

#include "base/tuning.h"
#include "cuda/batch.h"
#include "mpi/core/errhandler.h"
#include "mpi/core/error.h"
#include "mpi/core/lock.h"
#include "mpi/core/request.h"
#include "mpi/route/quirks.h"
#include "real.h"

struct request_set {
    enum wait_mode mode;
    int count;
    MPI_Request *handles;
    MPI_Request *original; /* the application's array, if `handles` is a copy */
    struct request *first; /* the stand-ins, in order */
    int bringing;          /* how many of them may bring data */
    bool active;           /* some stand-in is not inactive */
    bool others;           /* some handle is neither null nor a stand-in */
};

static bool is_done(struct request *request)
{
    return request_poll(request) == PROGRESS_DONE;
}

static int position(const struct request *request)
{
    return request->index - 1;
}

static enum status set_open(struct request_set *set, enum wait_mode mode, int count, MPI_Request *handles)
{
    *set = (struct request_set){.mode = mode, .count = count, .handles = handles};
    if (!request_any() || count <= 0 || !handles)
        return STATUS_OK;
    if (mode == WAIT_PEEK || lock_needed) {
        if (!(set->handles = malloc((size_t)count * sizeof *handles)))
            return status_no_memory("a list of requests");
        memcpy(set->handles, handles, (size_t)count * sizeof *handles);
        set->original = handles;
    }

    struct request **end = &set->first;
    lock_take();
    for (int i = 0; i < count; i++) {
        if (handles[i] == MPI_REQUEST_NULL)
            continue;
        struct request *request = request_lookup(handles[i]);
        set->others |= !request;
        if (request)
            set->handles[i] = MPI_REQUEST_NULL;
        if (!request || request->index)
            continue;
        request->index = i + 1;
        request->reached = PROGRESS_WAITING;
        set->active |= request->state != REQUEST_INACTIVE;
        set->bringing += !request->kind->only_sends;
        *end = request;
        end = &request->next;
    }
    *end = NULL;
    lock_drop();
    return STATUS_OK;
}

/* Puts the stand-ins back, and retires up to `retire` completed ones, first to last. A second call does nothing. */
static int set_close(struct request_set *set, int retire, int rc)
{
    for (struct request *request; (request = set->first);) {
        MPI_Request *handle = &set->handles[position(request)];
        set->first = request->next;
        request->index = 0;
        *handle = request->handle;
        if (request->state == REQUEST_COMPLETE && set->mode != WAIT_PEEK && retire-- > 0)
            request_retire(request, handle);
    }
    for (int i = 0; set->original && set->mode != WAIT_PEEK && i < set->count; i++)
        if (set->original[i] != set->handles[i])
            set->original[i] = set->handles[i];
    if (set->original)
        free(set->handles);
    set->original = NULL;
    return rc;
}

static void put_back(void *set)
{
    set_close(set, 0, MPI_SUCCESS);
}

/* Where a call on an array puts its results. */
struct results {
    int *flag;
    int *done; /* how many, for the calls on some */
    int *indices;
    MPI_Status *statuses;
};

/* `run` closes the set. */
static int run_on_set(int (*run)(struct request_set *set, const struct results *results), enum wait_mode mode,
                      int count, MPI_Request *handles, const struct results *results)
{
    struct request_set set;
    enum status opened = set_open(&set, mode, count, handles);
    if (opened != STATUS_OK)
        return error_raise(MPI_COMM_WORLD, opened);
    int rc;
    UNDO_IF_THROWN(put_back, &set, rc = run(&set, results));
    return rc;
}

static int real_one(enum wait_mode mode, MPI_Request *handle, int *flag, MPI_Status *status)
{
    progress_hand_over();
    if (mode == WAIT_BLOCK)
        return real.Wait(handle, status);
    return mode == WAIT_TEST ? real.Test(handle, flag, status) : real.Request_get_status(*handle, flag, status);
}

int complete_flag(MPI_Request handle)
{
    struct request *request = request_of(&handle);
    return request ? is_done(request) : real.MPIX_Request_is_complete(handle);
}

/* As the MPI would, it completes the request whose error handler has thrown. */
static void retire_failed(void *handle)
{
    struct request *request = request_of(handle);
    while (request && request_poll(request) == PROGRESS_MOVING)
        progress_turn();
    if (request && request->state == REQUEST_COMPLETE && request->rc != MPI_SUCCESS)
        request_retire(request, handle);
}

/* A wait that has not ended with its first turn is worth preparing for. Several copies are quicker by one launch. */
static void take_turn(struct request *request, bool preparing)
{
    if (preparing && request->kind->expect)
        request->kind->expect(request->owner);
    progress_turn();
}

/* Unless it is to block, it takes one turn at most. */
static bool await(enum wait_mode mode, struct request *request)
{
    for (size_t turn = 1; !is_done(request); turn++) {
        take_turn(request, turn == 2);
        if (mode != WAIT_BLOCK)
            return false;
    }
    return true;
}

/* A failure of the shim's own is told on any MPI, since the application may now read the data. */
static int peek_result(const struct request *request)
{
    if (!quirks.get_status_raises && error_is(request->rc, MPI_ERR_TRUNCATE))
        return MPI_SUCCESS;
    errhandler_repeat(request->handler);
    return request->rc;
}

int complete_one(enum wait_mode mode, MPI_Request *handle, int *flag, MPI_Status *status)
{
    struct request *request = request_of(handle);
    if (!request)
        return real_one(mode, handle, flag, status);
    if (request->state == REQUEST_INACTIVE || (mode != WAIT_BLOCK && !flag))
        return real_one(mode, &(MPI_Request){MPI_REQUEST_NULL}, flag, status);

    bool done;
    UNDO_IF_THROWN(retire_failed, mode == WAIT_PEEK ? NULL : handle, done = await(mode, request));
    if (mode != WAIT_BLOCK)
        *flag = done;
    if (!done)
        return MPI_SUCCESS;
    int rc = request->rc;
    request_report(&request->status, status);
    if (mode == WAIT_PEEK)
        return peek_result(request);
    request_retire(request, handle);
    return rc;
}

/* Merges a stand-in's result into the `filled` statuses of a call that has so far given `rc`. */
static int add_result(const struct request *request, int rc, MPI_Status *statuses, int at, int filled)
{
    bool first_error = request->rc != MPI_SUCCESS && rc == MPI_SUCCESS;
    if (statuses != MPI_STATUSES_IGNORE) {
        for (int i = 0; first_error && i < filled; i++)
            statuses[i].MPI_ERROR = MPI_SUCCESS;
        statuses[at] = request->status;
        statuses[at].MPI_ERROR = request->rc;
    }
    return first_error ? MPI_ERR_IN_STATUS : rc;
}

static inline int real_all(const struct request_set *set, int *flag, MPI_Status *statuses)
{
    progress_hand_over();
    if (set->mode == WAIT_BLOCK)
        return real.Waitall(set->count, set->handles, statuses);
    return set->mode == WAIT_TEST ? real.Testall(set->count, set->handles, flag, statuses)
                                  : real.Request_get_status_all(set->count, set->handles, flag, statuses);
}

static bool poll_all(const struct request_set *set, bool in_order_too)
{
    bool all = true;
    for (struct request *request = set->first; request; request = request->next)
        all &= (!in_order_too && request->kind->waited_in_order) || is_done(request);
    return all;
}

static bool is_left_out(const struct request *request, enum progress goal, bool in_order_too)
{
    return request->kind->waited_in_order ? !in_order_too : goal < PROGRESS_DONE && request->kind->only_sends;
}

/*
 * One stand-in is awaited at a time, which is quickest. Now and then all get a turn: a peer may be waiting for any.
 * With `deadline`, which starts at 0, it leaves out those that the MPI must wait for, and is false if it gives up.
 */
static bool bring_all_to(enum progress goal, const struct request_set *set, uint64_t *deadline)
{
    for (struct request *request = set->first; request; request = request->next) {
        if (request->reached >= goal || is_left_out(request, goal, !deadline))
            continue;
        for (size_t turn = 1; (request->reached = request_poll(request)) < goal; turn++) {
            take_turn(request, turn == 2 && set->bringing == 1);
            if (turn % (WAITALL_TURNS + (size_t)set->count) != 0 || poll_all(set, !deadline) || !deadline)
                continue;
            *deadline = *deadline ? *deadline : clock_now() + WAITALL_PATIENCE;
            if (clock_now() > *deadline)
                return false;
        }
    }
    return true;
}

static bool any_failed(const struct request_set *set)
{
    for (const struct request *request = set->first; request; request = request->next)
        if (request->state == REQUEST_COMPLETE && request->rc != MPI_SUCCESS)
            return true;
    return false;
}

/* An MPI_Waitall that can return from a failure while other requests are pending, once they have had their time. */
static int wait_one_by_one(int count, MPI_Request *handles, MPI_Status *statuses, uint64_t deadline)
{
    bool *over = calloc((size_t)count, sizeof *over), failed = false, last_pass = false;
    if (!over)
        return error_raise(MPI_COMM_WORLD, status_no_memory("a list of requests"));
    deadline = deadline ? deadline : clock_now() + WAITALL_PATIENCE;
    for (int left = count; left > 0 && !last_pass;) {
        last_pass = failed && clock_now() > deadline;
        for (int i = 0; i < count; i++) {
            if (over[i])
                continue;
            MPI_Status *status = statuses == MPI_STATUSES_IGNORE ? MPI_STATUS_IGNORE : &statuses[i];
            int done = 0, rc = complete_one(WAIT_TEST, &handles[i], &done, status);
            failed |= rc != MPI_SUCCESS;
            left -= over[i] = done || rc != MPI_SUCCESS;
            if (status != MPI_STATUS_IGNORE)
                status->MPI_ERROR = over[i] ? rc : MPI_ERR_PENDING;
        }
    }
    free(over);
    return failed ? MPI_ERR_IN_STATUS : MPI_SUCCESS;
}

static bool awaits_mpi(const struct request *request)
{
    return request->kind->waited_in_order && request->state == REQUEST_ACTIVE && !request->delivering;
}

struct loan {
    const struct request_set *set;
    const MPI_Status *statuses;
};

static void take_back(const struct loan *loan, struct request *request, int result)
{
    request->inner = loan->set->handles[position(request)];
    request->status = loan->statuses[position(request)];
    request_inner_done(request, result);
}

static void take_back_completed(void *state)
{
    const struct loan *loan = state;
    for (struct request *request = loan->set->first; request; request = request->next)
        if (awaits_mpi(request) && loan->set->handles[position(request)] == MPI_REQUEST_NULL)
            take_back(loan, request, MPI_SUCCESS);
}

/* The MPI waits for its own requests, and for those behind the stand-ins that it must take in order. */
static int wait_in_mpi(const struct request_set *set, MPI_Status *statuses)
{
    bool lent = false;
    for (struct request *request = set->first; request; request = request->next)
        lent |= awaits_mpi(request);
    if (!lent)
        return set->others || statuses != MPI_STATUSES_IGNORE ? real_all(set, NULL, statuses) : MPI_SUCCESS;
    MPI_Status *own = NULL;
    if (statuses == MPI_STATUSES_IGNORE && !(statuses = own = calloc((size_t)set->count, sizeof *own)))
        return error_raise(MPI_COMM_WORLD, status_no_memory("a list of statuses"));

    for (struct request *request = set->first; request; request = request->next)
        if (awaits_mpi(request))
            set->handles[position(request)] = request->inner;
    struct loan loan = {set, statuses};
    int rc;
    UNDO_IF_THROWN(take_back_completed, &loan, rc = real_all(set, NULL, statuses));
    for (struct request *request = set->first; request; request = request->next) {
        const MPI_Status *status = &statuses[position(request)];
        int result = rc == MPI_SUCCESS ? rc : error_is(rc, MPI_ERR_IN_STATUS) ? status->MPI_ERROR : MPI_ERR_PENDING;
        if (awaits_mpi(request) && result != MPI_ERR_PENDING)
            take_back(&loan, request, result);
    }
    free(own);
    return rc;
}

/* Completes the call once the MPI has given `rc` for the others, and every stand-in is done. */
static int retire_all(struct request_set *set, int rc, MPI_Status *statuses)
{
    for (struct request *request = set->first; request; request = request->next)
        if (request->state == REQUEST_COMPLETE)
            rc = add_result(request, rc, statuses, position(request), set->count);
    return set_close(set, set->count, rc);
}

/* The peers learn first which sends are ready. Then every copy is queued before any is waited for. */
static bool gather_copies(const struct request_set *set, uint64_t *deadline)
{
    progress_catch_up(set->count);
    batch_expect_more(set->bringing > 1);
    bool gathered = bring_all_to(PROGRESS_MATCHED, set, deadline) && bring_all_to(PROGRESS_MOVING, set, deadline);
    batch_expect_more(false);
    return gathered;
}

/* No peer needs this rank's shim, so it may block in the MPI. */
static int block_for_all(struct request_set *set, MPI_Status *statuses)
{
    MPI_Request *handles = set->original ? set->original : set->handles;
    uint64_t deadline = 0;
    bool done = gather_copies(set, &deadline) && bring_all_to(PROGRESS_DONE, set, &deadline);
    if (quirks.waitall_stops_at_error && (!done || (set->others && any_failed(set)))) {
        set_close(set, 0, MPI_SUCCESS);
        return wait_one_by_one(set->count, handles, statuses, deadline);
    }
    int rc = wait_in_mpi(set, statuses);
    if (rc != MPI_SUCCESS && !error_is(rc, MPI_ERR_IN_STATUS))
        return set_close(set, 0, rc);
    bring_all_to(PROGRESS_MATCHED, set, NULL);
    bring_all_to(PROGRESS_DONE, set, NULL);
    return retire_all(set, rc, statuses);
}

/* An incomplete request takes the place of each active stand-in, so that none is retired unless one has failed. */
static int test_others(const struct request_set *set, MPI_Status *statuses)
{
    MPI_Request obstacle;
    if (!quirks.moves_only_when_tested || !set->others || set->mode == WAIT_PEEK ||
        request_make_inert(&obstacle) != MPI_SUCCESS)
        return MPI_SUCCESS;
    for (struct request *request = set->first; request; request = request->next)
        if (request->state == REQUEST_ACTIVE)
            set->handles[position(request)] = obstacle;
    int done, rc = real.Testall(set->count, set->handles, &done, statuses);
    for (struct request *request = set->first; request; request = request->next)
        set->handles[position(request)] = MPI_REQUEST_NULL;
    PMPI_Grequest_complete(obstacle);
    real.Request_free(&obstacle);
    return rc;
}

/* Fills the statuses of a call that fails before all of its requests have completed. */
static int mark_pending(const struct request_set *set, MPI_Status *statuses)
{
    if (statuses == MPI_STATUSES_IGNORE)
        return MPI_ERR_IN_STATUS;
    for (int i = 0; i < set->count; i++)
        statuses[i].MPI_ERROR = set->handles[i] == MPI_REQUEST_NULL ? MPI_SUCCESS : MPI_ERR_PENDING;
    for (const struct request *request = set->first; request; request = request->next)
        if (request->state == REQUEST_ACTIVE)
            statuses[position(request)].MPI_ERROR = MPI_ERR_PENDING;
    return MPI_ERR_IN_STATUS;
}

static int all_of(struct request_set *set, const struct results *results)
{
    int *flag = results->flag;
    MPI_Status *statuses = results->statuses;
    if (!set->active || (set->mode != WAIT_BLOCK && !flag))
        return set_close(set, 0, real_all(set, flag, statuses));
    if (set->mode == WAIT_BLOCK)
        return block_for_all(set, statuses);

    int rc;
    *flag = 0;
    if (poll_all(set, true)) {
        rc = real_all(set, flag, statuses);
    } else {
        progress_turn();
        rc = test_others(set, statuses);
        if (rc == MPI_SUCCESS && set->mode == WAIT_TEST && quirks.testall_stops_at_error && any_failed(set))
            rc = mark_pending(set, statuses);
    }
    if (rc == MPI_SUCCESS ? !*flag : !error_is(rc, MPI_ERR_IN_STATUS))
        return set_close(set, 0, rc);
    return retire_all(set, rc, statuses);
}

int complete_all(enum wait_mode mode, int count, MPI_Request *handles, int *flag, MPI_Status *statuses)
{
    if (request_any())
        return run_on_set(all_of, mode, count, handles, &(struct results){.flag = flag, .statuses = statuses});
    return real_all(&(struct request_set){.mode = mode, .count = count, .handles = handles}, flag, statuses);
}

static int any_of(struct request_set *set, const struct results *to)
{
    int rc = set->mode == WAIT_BLOCK ? real.Waitany(set->count, set->handles, to->indices, to->statuses)
                                     : (set->mode == WAIT_TEST ? real.Testany : real.Request_get_status_any)(
                                           set->count, set->handles, to->indices, to->flag, to->statuses);
    return set_close(set, 0, rc);
}

/* Asks the MPI about the requests that are not stand-ins. */
static int any_other(enum wait_mode mode, int count, MPI_Request *handles, int *index, int *flag, MPI_Status *status)
{
    return run_on_set(any_of, mode, count, handles,
                      &(struct results){.flag = flag, .indices = index, .statuses = status});
}

/* It looks no further than the first completed stand-in, since it is called once for each request of a long array. */
int complete_any(enum wait_mode mode, int count, MPI_Request *handles, int *index, int *flag, MPI_Status *status)
{
    if (!request_any() || !handles || !index || (mode != WAIT_BLOCK && !flag))
        return any_other(mode, count, handles, index, flag, status);

    int found;
    flag = mode == WAIT_BLOCK ? &found : flag;
    do {
        bool active = false, others = false;
        for (int i = 0; i < count; i++) {
            if (handles[i] == MPI_REQUEST_NULL)
                continue;
            struct request *request = request_of(&handles[i]);
            others |= !request;
            if (!request || request->state == REQUEST_INACTIVE)
                continue;
            active = true;
            if (is_done(request)) {
                *index = i;
                return complete_one(mode, &handles[i], flag, status);
            }
        }
        if (!active)
            return any_other(mode, count, handles, index, flag, status);
        *index = MPI_UNDEFINED;
        int rc = others ? any_other(mode == WAIT_BLOCK ? WAIT_TEST : mode, count, handles, index, flag, status)
                        : MPI_SUCCESS;
        if (rc != MPI_SUCCESS || *index != MPI_UNDEFINED)
            return rc;
        *flag = 0;
        progress_turn();
    } while (mode == WAIT_BLOCK);
    return MPI_SUCCESS;
}

static int real_some(const struct request_set *set, enum wait_mode mode, int *done, int *indices, MPI_Status *statuses)
{
    if (mode == WAIT_BLOCK)
        return real.Waitsome(set->count, set->handles, done, indices, statuses);
    return (mode == WAIT_TEST ? real.Testsome : real.Request_get_status_some)(set->count, set->handles, done, indices,
                                                                              statuses);
}

static int some_of(struct request_set *set, const struct results *results)
{
    int *done = results->done, *indices = results->indices;
    MPI_Status *statuses = results->statuses;
    enum wait_mode mode = set->mode;
    if (!set->active || !done || !indices)
        return set_close(set, 0, real_some(set, mode, done, indices, statuses));

    int rc;
    do {
        *done = 0;
        rc = set->others ? real_some(set, mode == WAIT_BLOCK ? WAIT_TEST : mode, done, indices, statuses) : MPI_SUCCESS;
        if (rc != MPI_SUCCESS && !error_is(rc, MPI_ERR_IN_STATUS))
            return set_close(set, 0, rc);
        if (*done == MPI_UNDEFINED)
            *done = 0;
        for (struct request *request = set->first; request; request = request->next) {
            if (request->state == REQUEST_INACTIVE || !is_done(request))
                continue;
            indices[*done] = position(request);
            rc = add_result(request, rc, statuses, *done, *done);
            ++*done;
        }
        if (*done == 0)
            progress_turn();
    } while (mode == WAIT_BLOCK && *done == 0);
    return set_close(set, set->count, rc);
}

int complete_some(enum wait_mode mode, int count, MPI_Request *handles, int *done, int *indices, MPI_Status *statuses)
{
    return run_on_set(some_of, mode, count, handles,
                      &(struct results){.done = done, .indices = indices, .statuses = statuses});
}
