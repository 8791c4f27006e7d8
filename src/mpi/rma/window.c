#include "mpi/rma/window.h"

#include "base/message.h"
#include "mpi/core/comm.h"
#include "mpi/core/error.h"
#include "mpi/core/handover.h"
#include "mpi/core/undo.h"
#include "mpi/rma/rma_vote.h"
#include "mpi/rma/window_attribute.h"
#include "mpi/rma/window_memory.h"
#include "mpi/rma/window_pending.h"
#include "mpi/route/route.h"
#include "mpi/stage/as_is.h"
#include "real.h"

struct creation {
    bool large;
    void *base;
    MPI_Aint size, unit;
    MPI_Info info;
    struct rma_vote vote;
    struct buffer device; /* all zeros unless the memory is on a device */
    bool managed;         /* and the MPI can have it as it is */
    struct route_choice choice;
    struct window *window; /* NULL if the shim has no part in the memory */
};

static enum status examine(struct creation *creation)
{
    enum status status = window_memory_open(creation->base, creation->size, &creation->device);
    if (status != STATUS_OK)
        return status;
    handover_wake();
    creation->choice.facts = (struct route_facts){
        .operation = OPERATION_OTHER, .makes_window = true, .on_node = creation->vote.group.key && handover_is_awake()};
    if (!(creation->managed = as_is_window(&creation->device)))
        route_choose(&creation->choice, &creation->device);
    return STATUS_OK;
}

/* A rank that brings no memory needs a context to map the others' in. */
static bool could_map(const struct creation *creation)
{
    if (!creation->vote.group.key || creation->unit <= 0)
        return false;
    if (creation->device.cuda)
        return !creation->managed && creation->choice.route == ROUTE_WINDOW_MAPPED;
    return creation->size == 0 && handover_is_awake() && cuda_latest();
}

/* Every rank gets the same answer. */
static bool try_mapping(struct creation *creation)
{
    struct rma_vote *vote = &creation->vote;
    struct window *window = could_map(creation) ? window_new() : NULL;
    rma_vote_cast(vote, window != NULL);
    bool agreed = window && rma_vote_await(vote);
    if (agreed && rma_mapped_open(&window->mapped, &vote->group, &creation->device, creation->unit, vote->comm)) {
        creation->window = window;
        return true;
    }
    if (window)
        window_release(window);
    if (creation->device.cuda && !creation->managed && creation->choice.route == ROUTE_WINDOW_MAPPED)
        route_refuse(&creation->choice,
                     agreed ? "some rank's memory could not be shared or mapped"
                            : "some rank brings other memory, or none and has passed no device memory before");
    return false;
}

static bool may_have_marks(const struct creation *creation)
{
    const struct communicator *comm = comm_find(creation->vote.comm);
    return comm && comm->hierarchy.votes;
}

/* The record, if one is needed, takes over the device buffer. */
static enum status go_unmapped(struct creation *creation)
{
    bool staged = !creation->managed && creation->choice.route == ROUTE_STAGE;
    enum status status = staged ? STATUS_OK : buffer_await_application(&creation->device);
    if (status != STATUS_OK || !(staged || creation->managed))
        return status;
    struct window *window = window_new();
    if (!window)
        return status_no_memory("a window's record");
    size_t room = may_have_marks(creation) ? rma_marks_room(creation->device.bytes) : 0;
    if (creation->managed) {
        window->managed = creation->device;
    } else if ((status = rma_separate_open(&creation->device, room, &window->copy)) != STATUS_OK) {
        window_release(window);
        return status;
    }
    creation->device = (struct buffer){0};
    creation->window = window;
    return STATUS_OK;
}

static int create(const struct creation *creation, MPI_Win *win)
{
    const struct window *window = creation->window;
    bool mapped = window && rma_is_mapped(&window->mapped);
    void *base = mapped ? rma_anchor : window && window->copy.exposed ? window->copy.exposed : creation->base;
    MPI_Aint size = mapped ? RMA_ANCHOR_BYTES : creation->size + (window ? (MPI_Aint)window->copy.room : 0);
    MPI_Comm comm = creation->vote.comm;
    return creation->large ? real.Win_create_c(base, size, creation->unit, creation->info, comm, win)
                           : real.Win_create(base, size, (int)creation->unit, creation->info, comm, win);
}

static void give_up(void *state)
{
    struct creation *creation = state;
    rma_vote_close(&creation->vote, MPI_ERR_OTHER);
    if (creation->window)
        window_release(creation->window);
}

/* A rank with host memory needs a record too, if it is to mark its writes. */
static void open_marks(struct creation *creation)
{
    if (!may_have_marks(creation))
        return;
    struct window *window = creation->window ? creation->window : window_new();
    struct rma_marks *marks = rma_marks_open(creation->vote.comm, window ? window->copy.exposed : NULL, creation->size,
                                             creation->unit, window);
    if (window && marks)
        (creation->window = window)->marks = marks;
    else if (window && !creation->window)
        window_release(window);
}

static void enter(const struct creation *creation, MPI_Win win)
{
    struct window *window = creation->window;
    PMPI_Comm_rank(creation->vote.comm, &window->rank);
    window->base = creation->base;
    window->size = creation->size;
    if (creation->choice.account)
        window->grounds = creation->choice.account->grounds;
    if (window->copy.exposed || rma_is_mapped(&window->mapped))
        window_attribute_correct_fortran();
    if (window->copy.exposed)
        message_log(LOG_INFO, "the window on %ld bytes of device memory at %p is MPI_WIN_SEPARATE%s",
                    (long)window->size, window->base,
                    rma_marks_have_footprint(window->marks)
                        ? ", and each synchronisation compares only what its peers mark"
                    : window->marks ? ", and a fence compares only what its peers mark"
                                    : "");
    window_table_busy++;
    window_enter(window, win);
}

int window_create(bool large, void *base, MPI_Aint size, MPI_Aint unit, MPI_Info info, MPI_Comm comm, MPI_Win *win)
{
    ACCOUNT_IN_BLOCK(account);
    struct creation creation = {
        .large = large, .base = base, .size = size, .unit = unit, .info = info, .choice.account = account};
    rma_vote_open(&creation.vote, comm);
    enum status status = size > 0 && pointer_on_device(base) ? examine(&creation) : STATUS_OK;
    bool on_device = creation.device.cuda, routed = on_device && !creation.managed;
    if (!try_mapping(&creation) && creation.device.cuda)
        status = go_unmapped(&creation);
    buffer_close(&creation.device);
    if (routed)
        route_taken(&creation.choice, MPI_COMM_NULL, 0);
    if (on_device && status == STATUS_OK)
        account_route(account, routed ? route_table[creation.choice.route].reported : REPORT_DIRECT);
    int error_class = status == STATUS_OK ? MPI_SUCCESS : error_explain(status), rc;
    if (error_class) {
        creation.base = NULL;
        creation.size = 0;
    }

    UNDO_IF_THROWN(give_up, &creation, rc = create(&creation, win));
    if (rc != MPI_SUCCESS) {
        give_up(&creation);
        return rc;
    }
    rma_vote_close(&creation.vote, rc);
    open_marks(&creation);
    if (creation.window)
        enter(&creation, *win);
    return error_class ? error_raise_class(comm, error_class) : rc;
}

/* The last updates reach the device, unless the application has freed it. */
static int merge_finally(struct window *window)
{
    static atomic_flag warned = ATOMIC_FLAG_INIT;
    struct rma_separate *copy = &window->copy;
    if (!rma_separate_ahead(copy))
        return MPI_SUCCESS;
    if (!window->model_asked && !atomic_flag_test_and_set(&warned))
        message_log(LOG_WARN,
                    "remote updates of the window on device memory at %p had not reached the device before "
                    "MPI_Win_free. Such a window is MPI_WIN_SEPARATE: a program that reads it earlier must first call "
                    "MPI_Win_sync, MPI_Win_lock or MPI_Win_fence, or it sees old data.",
                    (void *)copy->device.contiguous);
    if (!rma_separate_backed(copy))
        return MPI_SUCCESS;
    ACCOUNT_IN_BLOCK(account);
    return window_merge_class(rma_separate_merge(copy, MERGE_REFRESH, 0, copy->device.bytes, account));
}

struct freeing {
    struct window *window, *outer;
};

static void enter_again(void *state)
{
    const struct freeing *freeing = state;
    window_attribute_dying = freeing->outer;
    if (freeing->window)
        window_enter(freeing->window, freeing->window->handle);
}

/*
 * Once the MPI has freed the handle, another thread's new window may get it: so the record leaves the table first.
 * By then the window's error handler is gone too, and a failure goes to that of MPI_COMM_WORLD.
 */
int window_free(MPI_Win *win)
{
    struct window *window = win ? window_remove(*win) : NULL;
    struct freeing freeing = {window, window_attribute_dying};
    int rc;
    window_attribute_dying = window;
    UNDO_IF_THROWN(enter_again, &freeing, rc = real.Win_free(win));
    window_attribute_dying = freeing.outer;
    if (!window)
        return rc;
    if (rc != MPI_SUCCESS) {
        enter_again(&freeing);
        return rc;
    }
    int error_class = window_pending_complete(window, WINDOW_EVERY_RANK, window_pending_mark(window), MPI_SUCCESS);
    if (window->copy.exposed)
        error_class = error_class ? error_class : merge_finally(window);
    window_table_busy -= window_on_device(window);
    rma_marks_close(window->marks);
    window_release(window);
    return error_class ? error_raise_class(MPI_COMM_WORLD, error_class) : MPI_SUCCESS;
}
