#include "mpi/rma/window_access.h"

#include "mpi/rma/rma_access.h"
#include "mpi/rma/window_pending.h"
#include "mpi/rma/window_sync.h"
#include "real.h"

/* Like a receive, a result buffer may be larger than the data. */
static size_t target_bytes(const struct window_access *access)
{
    MPI_Count size = 0;
    size_t bytes = 0;
    if (access->target_count > 0 && access->target_type && access->target_type != MPI_DATATYPE_NULL)
        PMPI_Type_size_x(access->target_type, &size);
    return __builtin_mul_overflow(size, access->target_count, &bytes) ? SIZE_MAX : bytes;
}

static bool has_gaps(MPI_Datatype type)
{
    MPI_Count size = 0, lower = 0, extent = 0, true_extent = 0;
    if (!type || type == MPI_DATATYPE_NULL)
        return false;
    PMPI_Type_size_x(type, &size);
    PMPI_Type_get_extent_x(type, &lower, &extent);
    PMPI_Type_get_true_extent_x(type, &lower, &true_extent);
    return size != extent || size != true_extent;
}

/* For a put or get with gaps in a datatype, MPICH 4.0 over UCX returns a complete request and moves the data later. */
static bool completed_suspiciously(const struct window_access *access)
{
    int complete = 0;
    if (access->request && !access->typed && (has_gaps(access->target_type) || has_gaps(access->result.type)))
        real.Request_get_status(*access->request, &complete, MPI_STATUS_IGNORE);
    return complete;
}

static int run_staged(struct window_access *access, struct side *const sides[WINDOW_SIDES])
{
    struct window_operation *operation = NULL;
    int rc = window_pending_open(access->win, access->rank, access->request != NULL, &operation);
    if (rc != MPI_SUCCESS)
        return rc;
    for (int i = 0; rc == MPI_SUCCESS && i < WINDOW_RESULT; i++)
        if (sides[i])
            rc = window_pending_stage(operation, i, access->typed, sides[i]);
    if (rc == MPI_SUCCESS && sides[WINDOW_RESULT])
        rc = window_pending_result(operation, access->typed, target_bytes(access), sides[WINDOW_RESULT]);
    if (rc == MPI_SUCCESS)
        rc = access->invoke(access);
    if (rc != MPI_SUCCESS) {
        window_pending_abandon(operation);
        return rc;
    }
    bool flush = completed_suspiciously(access);
    window_pending_issued(operation, access->request);
    return flush ? window_complete_at(real.Win_flush_local, access->rank, access->win) : MPI_SUCCESS;
}

/* MPI_NO_OP ignores its origin, whose arguments may be anything; but an MPI's atomic path may load one element. */
static void ignore_origin(struct side *origin)
{
    static long double _Complex nothing;
    if (pointer_on_device(origin->buffer)) {
        origin->buffer = &nothing;
        origin->count = 0;
    }
}

static struct side *if_on_device(struct side *side)
{
    return side->count > 0 && side_on_device(side, 1) ? side : NULL;
}

static int run_unmapped(struct window_access *access)
{
    struct side *const sides[WINDOW_SIDES] = {
        [WINDOW_ORIGIN] = access->op == MPI_NO_OP ? NULL : if_on_device(&access->origin),
        [WINDOW_COMPARE] = if_on_device(&access->compare),
        [WINDOW_RESULT] = if_on_device(&access->result),
    };
    bool staged = sides[WINDOW_ORIGIN] || sides[WINDOW_COMPARE] || sides[WINDOW_RESULT];
    return staged ? run_staged(access, sides) : access->invoke(access);
}

static bool writes(const struct window_access *call)
{
    return !call->only_reads && call->op != MPI_NO_OP;
}

static struct rma_reach reach_of(const struct window *window, const struct window_access *call)
{
    return writes(call) ? rma_marks_reach(window->marks, call->offset, call->target_count, call->target_type)
                        : (struct rma_reach){0};
}

static int extend_footprint(struct window *window, const struct window_access *call, struct rma_reach reach)
{
    if (reach.overruns)
        return window_raise(call->win, MPI_ERR_RMA_RANGE);
    return window->locks > 0 || window->started
               ? rma_marks_announce(window->marks, call->win, call->rank, call->typed, reach)
               : MPI_SUCCESS;
}

/* A fence's mark that came before its write could be used up by another thread's fence. */
int window_access_examine(const struct window_access *call)
{
    if (call->rank == MPI_PROC_NULL || call->win == MPI_WIN_NULL)
        return call->invoke(call);
    struct window_access access = *call;
    if (call->op == MPI_NO_OP)
        ignore_origin(&access.origin);
    struct window *window = window_find_busy(call->win);
    int rc;
    if (window && rma_is_mapped(&window->mapped) && rma_access(window, &access, &rc))
        return rc;
    bool has_footprint = window && rma_marks_have_footprint(window->marks);
    struct rma_reach reach = has_footprint ? reach_of(window, call) : (struct rma_reach){0};
    if (has_footprint && (rc = extend_footprint(window, call, reach)) != MPI_SUCCESS)
        return rc;
    rc = pointer_devices_possible() ? run_unmapped(&access) : call->invoke(call);
    if (rc == MPI_SUCCESS && window && window->marks)
        rma_marks_set(window->marks, has_footprint ? reach : reach_of(window, call));
    return rc;
}

int window_access_one(const struct window_access *call)
{
    if (window_access_is_plain())
        return call->invoke(call);
    struct window_access access = *call;
    access.origin.type = access.compare.type = access.result.type = call->target_type;
    access.origin.count = access.result.count = access.target_count = 1;
    access.compare.count = call->compare.buffer != NULL;
    return window_access_examine(&access);
}
