/*
 * The one list of operations in flight. Each has a step that never waits for the application's GPU work or for a peer.
 * Waiting, in any call, is taking turns: stepping the list, doing the chores, and letting the MPI move. An operation
 * that only waits for the MPI is not on the list. Thread-safe.
 */
#ifndef GPUFERRY_MPI_CORE_PROGRESS_H
#define GPUFERRY_MPI_CORE_PROGRESS_H

#include <stdatomic.h>
#include <stdbool.h>

#include "base/status.h"
#include "pack/buffer.h"

/* How far an operation has come. */
enum progress {
    PROGRESS_WAITING, /* for the MPI, or for a peer to act */
    PROGRESS_MATCHED, /* for the data of a message whose send has yet to complete */
    PROGRESS_MOVING,  /* only for this rank's GPU */
    PROGRESS_DONE,
};

/* All zeros is an operation that has finished. */
struct progress_op {
    /* True when it has finished. One thread at a time runs it, with no lock held for it. */
    bool (*step)(struct progress_op *op);

    /* A peer is waiting for it, so the helper thread may run the step, which must then make no MPI call. A step may set
     * it. */
    bool awaited;

    /* It may itself be waiting for a peer that is far behind, so the helper thread's other duties cannot wait for it.
     */
    bool lasting;

    /* A peer is waiting for it, and its step calls the MPI. So the MPI's own progress engine takes steps too, in
     * whatever call the rank is. It is set before the start, and only if progress_can_hook. */
    bool hooked;

    struct outcome outcome; /* the owner takes it at the end */

    atomic_bool unfinished;
    bool listed, counted, counted_awaited, counted_urgent, counted_hooked;
    struct progress_op *prev, *next;
};

#define PROGRESS_OWNER(op, type, field) ((type *)((char *)(op)-offsetof(type, field)))

/* Takes the first step, and lists the operation unless that was the last. */
void progress_start(struct progress_op *op, bool (*step)(struct progress_op *op));

/* Lists an awaited operation, and leaves even its first step to a later call or to the helper thread. */
void progress_defer(struct progress_op *op, bool (*step)(struct progress_op *op));

/* Takes a step, unless another thread is at it. True once the operation has finished. */
bool progress_poll(struct progress_op *op);

/* Takes turns until it has. */
void progress_wait(struct progress_op *op);

/* Comes between two polls of anything. */
void progress_turn(void);

/* Steps up to so many operations, for a wait that had better not begin with what was put off still to do. */
void progress_catch_up(int most);

/* Whether the MPI lets others join its progress engine. */
bool progress_can_hook(void);

/* Lets the MPI's other traffic move while this rank waits for something else. */
void progress_mpi(void);

/* Notes a buffer's fence, and drives the MPI until that has passed or failed. False if `deadline` comes first. */
bool progress_await_fence(struct buffer *buffer, uint64_t deadline, enum status *status);

/* Whether any operation is unfinished. */
extern atomic_int progress_unfinished;
static inline bool progress_busy(void)
{
    return atomic_load_explicit(&progress_unfinished, memory_order_relaxed) > 0;
}

/* A step that never finishes. It is taken in each turn if `in_turns`, and else as the application's call returns. */
struct chore {
    void (*step)(void);
    bool in_turns;
    atomic_bool added;
    struct chore *next;
};

/* Adding it again does nothing. */
void progress_add_chore(struct chore *chore);

extern struct chore *_Atomic progress_chores;
void progress_hand_over_now(void);

/* Comes before this thread returns to the application or blocks in the MPI, where it would keep a peer or a batch
 * waiting. A turn may have begun a pull, so it is due again after each. */
static inline void progress_hand_over(void)
{
    if (progress_busy())
        progress_hand_over_now();
}

/* For a call that is not nested in another. */
void progress_end_call(void);

/* Bracket the world model, in which alone there are peers on the node. The second finishes all that they wait for. */
void progress_start_world(void);
void progress_stop_world(void);

#endif
