/*
 * A thread takes an operation off the list for the length of a step, and puts it back at the end. So the list's lock is
 * never held across a step, and a step may lead to an error handler that makes MPI calls.
 */
#include "mpi/core/progress.h"

#include <sched.h>

#include "base/assertion.h"
#include "base/spinlock.h"
#include "base/table.h"
#include "base/tuning.h"
#include "cuda/driver.h"
#include "cuda/graph.h"
#include "cuda/kernel.h"
#include "cuda/pool.h"
#include "cuda/stream.h"
#include "cuda/waiter_moves.h"
#include "mpi/core/handover.h"
#include "mpi/core/helper.h"
#include "mpi/core/lock.h"
#include "mpi/route/quirks.h"
#include "node/node.h"
#include "node/reclaim.h"
#include "node/relay.h"
#include "node/waker.h"
#include "real.h"

atomic_int progress_unfinished; /* operations that have been listed; changed under the lock */
struct chore *_Atomic progress_chores;

static struct spinlock list_lock;
static struct progress_op *list;
static atomic_int awaited_count; /* those of them that a peer is waiting for */
static atomic_int urgent_count;  /* those of these that are not lasting */
static atomic_int hooked_count;
static atomic_bool in_world, hook_is_set;

/* Set by every step of the application's threads, so that the helper keeps out of their way. */
static atomic_bool attended;

/* When one of them last put an operation off. It may be in the middle of a series of sends, which a wait will follow.
 */
static _Atomic uint64_t deferred_at;

/* The operation that this thread has just stepped needs no second step in the turn that follows. */
static _Thread_local const struct progress_op *polled;

/* Whether the call that this thread is in has put an operation off. */
static _Thread_local bool deferred;

/* The thread that starts the helper is not in here at the time. */
static void lock_list(void)
{
    if (lock_needed || helper_running)
        spinlock_take(&list_lock);
}

static void unlock_list(void)
{
    if (lock_needed || helper_running)
        spinlock_drop(&list_lock);
}

static void recount(atomic_int *count, bool *counted, bool counts)
{
    atomic_store_explicit(count, atomic_load_explicit(count, memory_order_relaxed) + counts - *counted,
                          memory_order_release);
    *counted = counts;
}

static void relist(struct progress_op *op, bool finished)
{
    lock_list();
    recount(&progress_unfinished, &op->counted, !finished);
    recount(&awaited_count, &op->counted_awaited, !finished && op->awaited);
    recount(&urgent_count, &op->counted_urgent, op->counted_awaited && !op->lasting);
    recount(&hooked_count, &op->counted_hooked, !finished && op->hooked);
    if ((op->listed = !finished))
        DL_APPEND(list, op);
    unlock_list();
}

/* Takes up to `steps` steps. The owner may free the operation as soon as it is seen to have finished. */
static bool run(struct progress_op *op, int steps)
{
    ASSERT(op->unfinished && !op->listed);
    bool finished;
    while (!(finished = op->step(op)) && --steps > 0)
        continue;
    if (!finished || op->counted)
        relist(op, finished);
    if (finished)
        atomic_store_explicit(&op->unfinished, false, memory_order_release);
    return finished;
}

static void unlist(struct progress_op *op)
{
    DL_DELETE(list, op);
    op->listed = false;
}

enum stepper { BY_APPLICATION, BY_HELPER, BY_HOOK };

/* The one that has waited longest for a step. */
static struct progress_op *take_next(enum stepper stepper, const struct progress_op *except)
{
    lock_list();
    struct progress_op *op = list;
    while (op && stepper != BY_APPLICATION && !(stepper == BY_HELPER ? op->awaited : op->hooked))
        op = op->next;
    if (op == except)
        op = NULL;
    if (op)
        unlist(op);
    unlock_list();
    return op;
}

/* The MPI calls this, also from within the steps, and may return to the application afterwards. */
static int hook(void)
{
    static _Thread_local bool inside;
    int steps = atomic_load_explicit(&hooked_count, memory_order_relaxed);
    if (steps == 0 || inside)
        return 0;
    int saved_errno = errno;
    bool stepped = false;
    inside = true;
    cuda_doubt_alive(); /* a device may have been reset since the last time */
    steps = steps < PROGRESS_STEPS ? steps : PROGRESS_STEPS;
    for (struct progress_op *op; steps > 0 && (op = take_next(BY_HOOK, NULL)); steps--, stepped = true)
        run(op, 1);
    if (stepped)
        progress_hand_over();
    inside = false;
    errno = saved_errno;
    return 0;
}

bool progress_can_hook(void)
{
    return quirks.progress_register;
}

void progress_start(struct progress_op *op, bool (*step)(struct progress_op *op))
{
    ASSERT(!op->unfinished);
    if (op->hooked && !atomic_exchange(&hook_is_set, true))
        quirks.progress_register(hook);
    op->step = step;
    atomic_store_explicit(&op->unfinished, true, memory_order_relaxed);
    polled = op;
    run(op, 1);
}

void progress_defer(struct progress_op *op, bool (*step)(struct progress_op *op))
{
    ASSERT(!op->unfinished);
    op->step = step;
    op->awaited = deferred = true;
    atomic_store_explicit(&deferred_at, clock_now(), memory_order_relaxed);
    atomic_store_explicit(&op->unfinished, true, memory_order_relaxed);
    relist(op, false);
}

static bool poll(struct progress_op *op, int steps)
{
    if (!atomic_load_explicit(&op->unfinished, memory_order_acquire))
        return true;
    lock_list();
    bool mine = op->listed;
    if (mine)
        unlist(op);
    unlock_list();
    polled = op;
    if (!mine)
        sched_yield(); /* the thread that has it may be bound to this core */
    return mine && run(op, steps);
}

bool progress_poll(struct progress_op *op)
{
    return poll(op, 1);
}

void progress_wait(struct progress_op *op)
{
    while (!poll(op, PROGRESS_WAIT_STEPS))
        progress_turn();
}

/* A probe that finds nothing is what drives the MPI, and any tag will do. On MPICH, one of MPI_COMM_SELF does not. */
void progress_mpi(void)
{
    enum { UNLIKELY_TAG = 32749 };
    static _Thread_local int tag = UNLIKELY_TAG;
    int found = 0;
    if (atomic_load_explicit(&in_world, memory_order_relaxed))
        real.Iprobe(0, tag, MPI_COMM_WORLD, &found, MPI_STATUS_IGNORE);
    if (found)
        tag = tag > 0 ? tag - 1 : UNLIKELY_TAG;
}

bool progress_await_fence(struct buffer *buffer, uint64_t deadline, enum status *status)
{
    *status = buffer_order(buffer);
    while (*status == STATUS_OK && !fence_passed(&buffer->fence, status)) {
        if (clock_now() > deadline)
            return false;
        progress_mpi();
    }
    return true;
}

void progress_add_chore(struct chore *chore)
{
    if (atomic_load_explicit(&chore->added, memory_order_relaxed) || atomic_exchange(&chore->added, true))
        return;
    chore->next = progress_chores;
    while (!atomic_compare_exchange_weak(&progress_chores, &chore->next, chore))
        continue;
}

static void do_chores(bool in_turn)
{
    for (const struct chore *chore = progress_chores; chore; chore = chore->next)
        if (chore->in_turns == in_turn)
            chore->step();
}

static void step_list(int most)
{
    const struct progress_op *except = polled;
    polled = NULL;
    atomic_store_explicit(&attended, true, memory_order_relaxed);
    struct progress_op *op;
    int steps = progress_unfinished < most ? progress_unfinished : most;
    while (steps-- > 0 && (op = take_next(BY_APPLICATION, except)))
        run(op, 1);
}

void progress_catch_up(int most)
{
    polled = NULL;
    step_list(most);
}

void progress_turn(void)
{
    driver_visit++; /* another thread may have reset a device meanwhile */
    if (progress_busy()) {
        static _Thread_local unsigned turns;
        step_list(PROGRESS_STEPS);
        if (++turns % PROGRESS_MPI_TURNS == 0)
            progress_mpi();
    }
    do_chores(true);
    lock_give_way();
}

/* A call that puts nothing off moves an earlier one on. The layers below cannot add chores, so theirs are named here.
 */
void progress_end_call(void)
{
    if (atomic_load_explicit(&awaited_count, memory_order_relaxed)) {
        if (!deferred)
            step_list(1);
        deferred = false;
    }
    do_chores(false);
    if (cuda_in_use()) {
        waiter_end_call();
        handover_wake();
        node_progress(false);
        kernel_progress();
        graph_progress();
        pool_progress();
    }
}

static struct helper_news help(void)
{
    bool needed = !atomic_exchange(&attended, false) && clock_now() > deferred_at + HELPER_RESTRAINT;
    struct progress_op *op;
    for (int steps = needed ? awaited_count : 0; steps > 0 && (op = take_next(BY_HELPER, NULL)); steps--)
        run(op, 1);
    relay_serve();
    return (struct helper_news){.more = reclaim_answer(urgent_count > 0) || awaited_count > 0, .attended = !needed};
}

static bool wake_helper(void)
{
    return helper_wake(help);
}

static void finish_awaited(void)
{
    while (awaited_count > 0)
        progress_turn();
}

/* A process that can start no thread has to see the operations through at once. */
void progress_hand_over_now(void)
{
    stream_hand_over();
    if (awaited_count > 0 && !wake_helper())
        finish_awaited();
}

void progress_start_world(void)
{
    in_world = true;
    waker_set_starter(wake_helper);
}

void progress_stop_world(void)
{
    while (hooked_count > 0)
        progress_turn();
    if (hook_is_set)
        quirks.progress_unregister(hook);
    finish_awaited();
    waker_set_starter(NULL);
    helper_stop();
    in_world = false;
}
