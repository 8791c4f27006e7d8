#include "mpi/rma/rma_dynamic.h"

#include "base/settings.h"
#include "mpi/core/error.h"
#include "mpi/core/handover.h"
#include "mpi/core/undo.h"
#include "mpi/rma/rma_epoch.h"
#include "mpi/rma/rma_follow.h"
#include "mpi/rma/rma_vote.h"
#include "mpi/rma/window_memory.h"
#include "mpi/route/reach.h"
#include "mpi/route/route.h"
#include "real.h"

struct creation {
    struct rma_vote vote;
    struct window *window;
};

static void go_without(struct creation *creation, int rc)
{
    rma_vote_close(&creation->vote, rc);
    if (creation->window)
        window_release(creation->window);
}

static void give_up(void *creation)
{
    go_without(creation, MPI_ERR_OTHER);
}

int rma_dynamic_create(MPI_Info info, MPI_Comm comm, MPI_Win *win)
{
    struct creation creation;
    struct rma_vote *vote = &creation.vote;
    rma_vote_open(vote, comm);
    struct window *window = creation.window = vote->group.key ? window_new() : NULL;
    rma_vote_cast(vote, window != NULL);
    int rc;
    UNDO_IF_THROWN(give_up, &creation, rc = real.Win_create_dynamic(info, comm, win));
    if (!window || rc != MPI_SUCCESS || !rma_vote_passed(vote)) {
        go_without(&creation, rc);
        return rc;
    }
    rma_vote_close(vote, rc);
    window->mapped.group = vote->group;
    window->mapped.dynamic = true;
    window->rank = vote->group.rank;
    window_table_busy++;
    window_enter(window, *win);
    return rc;
}

static struct window *find_dynamic(MPI_Win win)
{
    struct window *window = window_find_busy(win);
    return window && window->mapped.dynamic ? window : NULL;
}

/* The caller holds the mutex. */
static enum status expose(struct rma_mapped *mapped, const struct buffer *device)
{
    struct exposure *own = mapped->own;
    if (!own) {
        enum status status =
            exposure_open(&mapped->group, (struct addressing){.unit = 1, .anchor = (uintptr_t)rma_anchor}, &own);
        if (status != STATUS_OK)
            return status;
        mapped->own = own;
        rma_follow_start();
        rma_epoch_publish(mapped);
    }
    return exposure_add(own, &mapped->group, device);
}

static int attach_anchor(struct window *window)
{
    int rc = window->mapped.anchored ? MPI_SUCCESS : real.Win_attach(window->handle, rma_anchor, sizeof rma_anchor);
    window->mapped.anchored = rc == MPI_SUCCESS;
    return rc;
}

/* Gives an error that the MPI has raised, or else sets `*status`. */
static int attach_exposed(struct window *window, const struct buffer *device, enum status *status)
{
    int rc;
    LOCKED(rc = attach_anchor(window));
    if (rc != MPI_SUCCESS)
        return rc;
    pthread_mutex_lock(&window->mutex);
    *status = expose(&window->mapped, device);
    pthread_mutex_unlock(&window->mutex);
    return rc;
}

static bool is_served(const struct window *window)
{
    handover_wake();
    return window && handover_is_awake();
}

static bool goes_as_is(const struct window *window, const struct buffer *device)
{
    reach_prepare(device);
    return device->memory.kind == MEMORY_MANAGED || (route_prefers_direct() && !is_served(window));
}

static enum status check_reach(const struct window *window, const struct buffer *device)
{
    if (is_served(window))
        return STATUS_OK;
    const char *obstacle = settings_get()->route != ROUTE_SETTING_STAGE ? "this MPI cannot reach"
                           : settings_get()->check                      ? "the race check keeps the MPI from"
                                                                        : "GPUFERRY_ROUTE=stage keeps the MPI from";
    return status_fail(STATUS_UNSUPPORTED, "Use MPI_Win_create for device memory, or attach host memory.",
                       "the same-node transport does not serve this window, and %s device memory at %p", obstacle,
                       (void *)device->contiguous);
}

int rma_dynamic_attach(MPI_Win win, void *base, MPI_Aint size)
{
    if (size <= 0 || win == MPI_WIN_NULL || !pointer_on_device(base))
        return real.Win_attach(win, base, size);

    ACCOUNT_IN_BLOCK(account);
    struct window *window = find_dynamic(win);
    struct buffer device = {0};
    enum status status = window_memory_open(base, size, &device);
    bool as_is = status == STATUS_OK && goes_as_is(window, &device);
    if (status == STATUS_OK && !as_is)
        status = check_reach(window, &device);
    if (status == STATUS_OK)
        status = buffer_await_application(&device);
    int rc = MPI_SUCCESS;
    if (status == STATUS_OK)
        rc = as_is ? real.Win_attach(win, base, size) : attach_exposed(window, &device, &status);
    buffer_close(&device);
    if (status == STATUS_OK && rc == MPI_SUCCESS)
        account_route(account, as_is ? REPORT_DIRECT : REPORT_IPC);
    if (status == STATUS_OK)
        return rc;
    error_explain(status);
    return window_raise(win, MPI_ERR_RMA_ATTACH);
}

int rma_dynamic_detach(MPI_Win win, const void *base)
{
    struct window *window = find_dynamic(win);
    struct exposure *own = window ? window->mapped.own : NULL;
    return own && exposure_remove(own, (uintptr_t)base) ? MPI_SUCCESS : real.Win_detach(win, base);
}
