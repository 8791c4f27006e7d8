#include "mpi/core/request.h"

#include <stdlib.h>

#include "base/tuning.h"
#include "cuda/waiter_moves.h"
#include "mpi/core/early.h"
#include "mpi/core/errhandler.h"
#include "mpi/core/error.h"
#include "mpi/core/lock.h"
#include "mpi/route/quirks.h"
#include "real.h"

static struct request *table, *spares;
static size_t spare_count, spare_limit;
atomic_size_t requests_out;

static void set_state(struct request *request, enum request_state state)
{
    static const unsigned successors[] = {
        [REQUEST_SPARE] = STATE(REQUEST_INACTIVE) | STATE(REQUEST_ACTIVE) | STATE(REQUEST_SPARE),
        [REQUEST_INACTIVE] = STATE(REQUEST_ACTIVE) | STATE(REQUEST_SPARE),
        [REQUEST_ACTIVE] = STATE(REQUEST_COMPLETE),
        [REQUEST_COMPLETE] = STATE(REQUEST_INACTIVE) | STATE(REQUEST_SPARE),
    };
    ASSERT(MAY_FOLLOW(successors, request->state, state));
    atomic_store_explicit(&request->state, state, memory_order_release);
}

static int stand_in_query(void *state, MPI_Status *status)
{
    (void)state, (void)status;
    return MPI_SUCCESS;
}

static int stand_in_free(void *state)
{
    (void)state;
    return MPI_SUCCESS;
}

static int stand_in_cancel(void *state, int complete)
{
    (void)state, (void)complete;
    return MPI_SUCCESS;
}

static void free_stand_in(struct request *request)
{
    real.Request_free(&request->handle);
    free(request);
}

int request_make_inert(MPI_Request *handle)
{
    return PMPI_Grequest_start(stand_in_query, stand_in_free, stand_in_cancel, NULL, handle);
}

static struct request *create(void)
{
    struct request *request = calloc(1, sizeof *request);
    if (!request || request_make_inert(&request->handle) != MPI_SUCCESS) {
        free(request);
        return NULL;
    }
    /* Open MPI's Fortran bindings write into an incomplete request as if it were a collective's. */
    PMPI_Grequest_complete(request->handle);
    HASH_ADD(hh, table, handle, sizeof request->handle, request);
    if (TABLE_ADDED(request))
        return request;
    free_stand_in(request);
    return NULL;
}

/* Only ever changed under the lock, so it needs no atomic addition. */
static void count_out(int change)
{
    ASSERT(lock_held());
    atomic_store_explicit(&requests_out, atomic_load_explicit(&requests_out, memory_order_relaxed) + (size_t)change,
                          memory_order_relaxed);
}

enum status request_reserve(struct request **request)
{
    *request = NULL;
    if (atomic_load_explicit(&requests_out, memory_order_relaxed) >= quirks.requests_max)
        return status_fail(STATUS_NO_MEMORY,
                           "Complete some requests sooner. With GPUFERRY_IPC=off, those on host memory do not count.",
                           "%zu requests are pending, and this MPI has room for no more", quirks.requests_max);
    lock_take();
    if ((*request = spares)) {
        spares = spares->next;
        spare_count--;
    } else {
        *request = create();
    }
    if (*request)
        count_out(1);
    lock_drop();
    return *request ? STATUS_OK : status_no_memory("a request");
}

static void trim_spares(void)
{
    while (spares && table && spare_count > spare_limit) {
        struct request *request = spares;
        spares = request->next;
        spare_count--;
        HASH_DEL(table, request);
        free_stand_in(request);
    }
}

void request_abandon(struct request *request)
{
    lock_take();
    set_state(request, REQUEST_SPARE);
    request->next = spares;
    spares = request;
    spare_count++;
    count_out(-1);
    trim_spares();
    lock_drop();
}

void request_undo_reserve(void *request)
{
    request_abandon(request);
}

void request_keep_spares(bool keep)
{
    lock_take();
    spare_limit = keep ? REQUEST_SPARES_MAX : 0;
    trim_spares();
    lock_drop();
}

void request_adopt(struct request *request, const struct request_kind *kind, void *owner, bool persistent,
                   MPI_Request *handle)
{
    request->inner = kind->poll ? MPI_REQUEST_NULL : *handle;
    if (!kind->poll) {
        request->delivering = false;
        request->delivery = (struct progress_op){0};
    }
    set_state(request, persistent ? REQUEST_INACTIVE : REQUEST_ACTIVE);
    request->persistent = persistent;
    request->kind = kind;
    request->owner = owner;
    *handle = request->handle;
}

struct request *request_lookup(MPI_Request handle)
{
    ASSERT(lock_held());
    struct request *request;
    HASH_FIND(hh, table, &handle, sizeof handle, request);
    return request && request->state != REQUEST_SPARE ? request : NULL;
}

struct request *request_of(const MPI_Request *handle)
{
    if (!handle || !request_any())
        return NULL;
    lock_take();
    struct request *request = request_lookup(*handle);
    lock_drop();
    return request;
}

bool request_find(MPI_Request handle, const struct request_kind *kind, void **owner, MPI_Request *inner)
{
    struct request *request = request_of(&handle);
    if (!request || request->kind != kind)
        return false;
    *owner = request->owner;
    *inner = request->inner;
    return true;
}

static bool deliver(struct progress_op *op)
{
    struct request *request = PROGRESS_OWNER(op, struct request, delivery);
    enum status status = STATUS_OK;
    if (request->kind->deliver && !request->kind->deliver(request->owner, request->rc, &status))
        return false;
    outcome_note(&op->outcome, status);
    return true;
}

void request_inner_done(struct request *request, int rc)
{
    request->rc = rc;
    request->delivering = true;
    progress_start(&request->delivery, deliver);
}

static enum progress poll_inner(struct request *request)
{
    if (!request->delivering) {
        int done = 0;
        request->status = (MPI_Status){0}; /* MPICH leaves some fields as it finds them */
        int rc = real.Test(&request->inner, &done, &request->status);
        if (!done && rc == MPI_SUCCESS)
            return PROGRESS_WAITING;
        request_inner_done(request, rc);
    }
    if (!progress_poll(&request->delivery))
        return PROGRESS_MOVING;
    request->delivering = false;
    enum status status = outcome_take(&request->delivery.outcome);
    if (status != STATUS_OK && request->rc == MPI_SUCCESS)
        request->rc = request->kind->raise(request->owner, status);
    return PROGRESS_DONE;
}

static enum progress poll_alone(struct request *request)
{
    if (request->state != REQUEST_ACTIVE)
        return PROGRESS_DONE;
    const struct request_kind *kind = request->kind;
    int mark = errhandler_mark();
    enum progress progress =
        kind->poll ? kind->poll(request->owner, &request->rc, &request->status) : poll_inner(request);
    errhandler_hold(mark, &request->handler);
    if (progress == PROGRESS_DONE)
        set_state(request, REQUEST_COMPLETE);
    return progress;
}

static void end_poll(void *request)
{
    ((struct request *)request)->polled = false;
}

/* Several threads may ask for one request's status at once. */
enum progress request_poll(struct request *request)
{
    waiter_attend();
    if (!lock_needed)
        return poll_alone(request);
    if (atomic_exchange(&request->polled, true))
        return PROGRESS_WAITING;
    enum progress progress;
    UNDO_IF_THROWN(end_poll, request, progress = poll_alone(request));
    end_poll(request);
    return progress;
}

void request_destroy(struct request *request)
{
    errhandler_release(&request->handler);
    if (request->persistent && request->inner != MPI_REQUEST_NULL)
        real.Request_free(&request->inner);
    if (request->kind->destroy)
        request->kind->destroy(request->owner);
    request_abandon(request);
}

void request_retire(struct request *request, MPI_Request *handle)
{
    if (request->persistent) {
        errhandler_release(&request->handler);
        set_state(request, REQUEST_INACTIVE);
        *handle = request->handle;
    } else {
        request_destroy(request);
        *handle = MPI_REQUEST_NULL;
    }
}

void request_report(const MPI_Status *status, MPI_Status *to)
{
    if (to == MPI_STATUS_IGNORE || !to)
        return;
    int error = to->MPI_ERROR;
    *to = *status;
    to->MPI_ERROR = error;
}

int request_start(MPI_Request *handle)
{
    struct request *request = request_of(handle);
    if (!request)
        return real.Start(handle);
    if (request->state != REQUEST_INACTIVE)
        return error_raise_class(MPI_COMM_WORLD, MPI_ERR_REQUEST);

    int rc = request->kind->start ? request->kind->start(request->owner) : MPI_SUCCESS;
    if (rc == MPI_SUCCESS && !request->kind->poll)
        rc = real.Start(&request->inner);
    if (rc == MPI_SUCCESS)
        set_state(request, REQUEST_ACTIVE);
    return rc;
}

/* The requests of an MPI_Startall that have yet to be started. */
struct series {
    MPI_Request *next, *end;
    bool prepared;
};

static struct request *if_preparable(const MPI_Request *handle)
{
    struct request *request = request_of(handle);
    return request && request->kind->prepare && request->state == REQUEST_INACTIVE ? request : NULL;
}

static void prepare_rest(struct series *series)
{
    struct request *request;
    series->prepared = true;
    for (const MPI_Request *handle = series->next; handle < series->end; handle++)
        if ((request = if_preparable(handle)))
            request->kind->prepare(request->owner);
}

static void unprepare_rest(void *state)
{
    const struct series *series = state;
    struct request *request;
    for (const MPI_Request *handle = series->next; series->prepared && handle < series->end; handle++)
        if ((request = if_preparable(handle)))
            request->kind->unprepare(request->owner);
}

static int start_series(struct series *series)
{
    int rc = MPI_SUCCESS;
    for (; series->next < series->end && rc == MPI_SUCCESS; series->next++) {
        if (!series->prepared && series->end - series->next > 1 && if_preparable(series->next))
            prepare_rest(series);
        rc = request_start(series->next);
    }
    return rc;
}

int request_start_all(int count, MPI_Request *handles)
{
    if (!request_any() || count <= 0 || !handles)
        return real.Startall(count, handles);
    struct series series = {handles, handles + count, false};
    int rc;
    UNDO_IF_THROWN(unprepare_rest, &series, rc = start_series(&series));
    unprepare_rest(&series);
    return rc;
}

int request_cancel(MPI_Request *handle)
{
    struct request *request = request_of(handle);
    if (!request && early_any())
        early_cancel(handle);
    if (!request)
        return real.Cancel(handle);
    if (request->state != REQUEST_ACTIVE)
        return MPI_SUCCESS;
    if (request->kind->cancel)
        return request->kind->cancel(request->owner);
    return request->delivering ? MPI_SUCCESS : real.Cancel(&request->inner);
}
