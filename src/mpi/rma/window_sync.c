/*
 * The separate model wants local stores in the public copy by post, fence, unlock and sync, and remote updates in the
 * private copy by wait, fence, lock and sync. Programs written for the unified model lean on two more, which a rank's
 * lock on its own window therefore gives: stores are published when it is taken, and updates arrive when it is
 * released.
 *
 * A mapped window needs no merge, nor does one on managed memory that the MPI has as it is. Where stores would be
 * published, they wait for the kernels that make them.
 *
 * Whatever fails here, the MPI's own call is made, so that no peer is left waiting; the error is raised after it.
 */
#include "mpi/rma/window_sync.h"

#include "mpi/core/error.h"
#include "mpi/core/lifetime.h"
#include "mpi/rma/rma_epoch.h"
#include "mpi/rma/window_pending.h"
#include "mpi/route/accounting.h"
#include "real.h"

struct sync {
    MPI_Win win;
    struct window *window; /* NULL if there is nothing to do */
    unsigned long long mark;
    int error_class;
    bool in_fence;
    struct account *account; /* from its first merge to its end */
};

static struct sync begin(MPI_Win win, struct window *window)
{
    return (struct sync){win, window, window ? window_pending_mark(window) : 0, MPI_SUCCESS, false, NULL};
}

static bool copied(const struct sync *sync)
{
    return sync->window && sync->window->copy.exposed;
}

static bool on_device(const struct sync *sync)
{
    return sync->window && (copied(sync) || sync->window->mapped.own || sync->window->managed.cuda);
}

static bool own(const struct sync *sync, int rank)
{
    return on_device(sync) && (rank == WINDOW_EVERY_RANK || rank == sync->window->rank);
}

static void open_account(struct sync *sync)
{
    if (sync->account || !on_device(sync) || !(sync->account = account_open()))
        return;
    const struct window *window = sync->window;
    sync->account->grounds = window->grounds;
    account_route(sync->account, copied(sync) ? REPORT_STAGED : window->managed.cuda ? REPORT_DIRECT : REPORT_IPC);
}

static enum status await_application(const struct sync *sync)
{
    const struct window *window = sync->window;
    return window->managed.cuda ? fence_await_for(window->managed.cuda, sync->account)
                                : rma_mapped_await(&window->mapped, sync->account);
}

static void merge(struct sync *sync, enum merge kind)
{
    if (!on_device(sync) || sync->error_class)
        return;
    struct window *window = sync->window;
    open_account(sync);
    if (!copied(sync)) {
        sync->error_class = window_merge_class(kind == MERGE_BOTH ? await_application(sync) : STATUS_OK);
        return;
    }
    pthread_mutex_lock(&window->mutex);
    enum status status = rma_separate_merge_changes(&window->copy, kind, window->marks, sync->in_fence, sync->account);
    pthread_mutex_unlock(&window->mutex);
    sync->error_class = window_merge_class(status);
}

static void complete(struct sync *sync, int rc, int rank)
{
    if (sync->window && rc == MPI_SUCCESS)
        sync->error_class = window_pending_complete(sync->window, rank, sync->mark, sync->error_class);
}

static int end(struct sync *sync, int rc)
{
    account_close(&sync->account);
    return rc == MPI_SUCCESS ? window_raise(sync->win, sync->error_class) : rc;
}

static int merge_and_end(struct sync *sync, int rc, enum merge kind)
{
    if (rc == MPI_SUCCESS)
        merge(sync, kind);
    return end(sync, rc);
}

/* Publishing is a store to the MPI's window, and may carry kernels' stores that the application did not count. */
static int honest(const struct sync *sync, int assertion)
{
    return copied(sync) ? assertion & ~MPI_MODE_NOSTORE : assertion;
}

int window_complete_at(int (*call)(int, MPI_Win), int rank, MPI_Win win)
{
    struct sync sync = begin(win, window_find_busy(win));
    int rc = call(rank, win);
    complete(&sync, rc, rank);
    return end(&sync, rc);
}

int window_complete_all(int (*call)(MPI_Win), MPI_Win win)
{
    struct sync sync = begin(win, window_find_busy(win));
    int rc = call(win);
    complete(&sync, rc, WINDOW_EVERY_RANK);
    return end(&sync, rc);
}

/* The first merge may leave the peers' updates to the second. */
int window_fence(int assertion, MPI_Win win)
{
    struct sync sync = begin(win, window_find_busy(win));
    struct rma_marks *marks = sync.window ? sync.window->marks : NULL;
    sync.in_fence = true;
    merge(&sync, MERGE_BOTH);
    if (marks)
        rma_marks_close_epoch(marks);
    int rc = real.Win_fence(honest(&sync, assertion), win);
    complete(&sync, rc, WINDOW_EVERY_RANK);
    if (rc != MPI_SUCCESS)
        return end(&sync, rc);
    rma_epoch_fence(sync.window, assertion);
    if (marks)
        rma_marks_pool(marks);
    merge(&sync, MERGE_UPDATES);
    if (marks && !sync.error_class)
        rma_marks_empty(marks);
    return end(&sync, rc);
}

int window_post(MPI_Group group, int assertion, MPI_Win win)
{
    struct sync sync = begin(win, window_find_busy(win));
    merge(&sync, MERGE_BOTH);
    int rc = real.Win_post(group, honest(&sync, assertion), win);
    if (rc == MPI_SUCCESS)
        rma_epoch_post(sync.window, group);
    return end(&sync, rc);
}

int window_start(MPI_Group group, int assertion, MPI_Win win)
{
    int rc = real.Win_start(group, assertion, win);
    struct window *window = rc == MPI_SUCCESS ? window_find_busy(win) : NULL;
    if (window)
        window->started = true;
    rma_epoch_start(window, group);
    return rc;
}

int window_complete(MPI_Win win)
{
    struct window *window = window_find_busy(win);
    rma_epoch_complete(window);
    int rc = window_complete_all(real.Win_complete, win);
    if (window && rc == MPI_SUCCESS)
        window->started = false;
    return rc;
}

int window_wait(MPI_Win win)
{
    struct sync sync = begin(win, window_find_busy(win));
    open_account(&sync);
    return merge_and_end(&sync, real.Win_wait(win), MERGE_COMPLETE);
}

int window_test(MPI_Win win, int *flag)
{
    int rc = real.Win_test(win, flag);
    if (rc != MPI_SUCCESS || !*flag)
        return rc;
    struct sync sync = begin(win, window_find_busy(win));
    return merge_and_end(&sync, rc, MERGE_COMPLETE);
}

/* Locks are counted on every window, since device buffers may first appear in the middle of the epoch. */
static int locked(int rc, int rank, int assertion, MPI_Win win)
{
    struct window *window = NULL;
    if (rc != MPI_SUCCESS || rank == MPI_PROC_NULL || window_need(win, &window) != STATUS_OK)
        return rc;
    window->locks++;
    rma_epoch_lock(window, rank, assertion);
    struct sync sync = {.win = win, .window = window};
    return merge_and_end(&sync, rc, own(&sync, rank) ? MERGE_BOTH : MERGE_REFRESH);
}

int window_lock(int lock_type, int rank, int assertion, MPI_Win win)
{
    return locked(real.Win_lock(lock_type, rank, assertion, win), rank, assertion, win);
}

int window_lock_all(int assertion, MPI_Win win)
{
    return locked(real.Win_lock_all(assertion, win), WINDOW_EVERY_RANK, assertion, win);
}

static int unlocked(struct sync *sync, int rc, int rank)
{
    if (rc == MPI_SUCCESS && sync->window && rank != MPI_PROC_NULL) {
        sync->window->locks--;
        rma_epoch_unlock(sync->window, rank);
    }
    complete(sync, rc, rank);
    return own(sync, rank) ? merge_and_end(sync, rc, MERGE_REFRESH) : end(sync, rc);
}

/* A staged result may be bound for the rank's own mapped memory, which the next holder of its lock reads in place. */
static void before_unlock(struct sync *sync, int rank)
{
    const struct window *window = sync->window;
    if (own(sync, rank) && window->mapped.own && window->locks > 0 && window->pending_bytes > 0)
        complete(sync,
                 rank == WINDOW_EVERY_RANK ? real.Win_flush_local_all(sync->win)
                                           : real.Win_flush_local(rank, sync->win),
                 rank);
    merge(sync, MERGE_BOTH);
}

int window_unlock(int rank, MPI_Win win)
{
    struct sync sync = begin(win, window_find(win));
    before_unlock(&sync, rank);
    return unlocked(&sync, real.Win_unlock(rank, win), rank);
}

int window_unlock_all(MPI_Win win)
{
    struct sync sync = begin(win, window_find(win));
    before_unlock(&sync, WINDOW_EVERY_RANK);
    return unlocked(&sync, real.Win_unlock_all(win), WINDOW_EVERY_RANK);
}

/* The MPI's call is a memory barrier, which is needed on both sides of the merge. */
int window_sync(MPI_Win win)
{
    struct sync sync = begin(win, window_find_busy(win));
    int rc = real.Win_sync(win);
    if (rc != MPI_SUCCESS || !on_device(&sync))
        return rc;
    merge(&sync, MERGE_BOTH);
    return end(&sync, real.Win_sync(win));
}

int window_barrier(MPI_Comm comm)
{
    enum status status = STATUS_OK;
    struct window *window;
    for (int n = 0; window_table_busy && status == STATUS_OK && (window = window_exposed(n)); n++) {
        status = buffer_await_application(&window->managed);
        window_release(window);
    }
    int rc = lifetime_barrier(comm);
    return rc == MPI_SUCCESS ? error_raise(comm, status) : rc;
}
