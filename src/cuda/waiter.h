/*
 * A kernel that is launched ahead of its work, and takes that as an order through host memory. That hides the launch.
 * It gives up by itself, and has a stream of its own, so nothing depends on it until it has an order. This file has
 * what a context's two waiters share: waiter_moves.h and waiter_reduce.h are for their users.
 */
#ifndef GPUFERRY_CUDA_WAITER_H
#define GPUFERRY_CUDA_WAITER_H

#include "cuda/cuda_context.h"
#include "cuda/kernel.h"
#include "cuda/kernels/mailbox.h"

enum waiter_task { WAITER_MOVES, WAITER_REDUCES, WAITER_TASKS };

/* Starts as all zeros, and is under its context's lock. */
struct waiter {
    atomic_bool wanted; /* the latest batch would have suited it */
    bool waits;         /* it takes an order, unless it has just given up */
    bool hired;         /* its answer has yet to be collected */
    bool leaving;       /* it takes no order after that */
    bool trusted;       /* the driver has said that the GPU had room for it */
    bool unavailable;
    unsigned launches;
    unsigned served;             /* orders, since its launch */
    unsigned debt, skips;        /* what launches in vain have cost, in orders; after another, so many are left out */
    unsigned refusals;           /* in a row, because the GPU was busy */
    uint64_t deadline;           /* from when the driver is asked about it */
    uint64_t submissions;        /* the application's, at its launch */
    struct mailboxes *mailboxes; /* NULL until the first launch */
    struct mailbox *mailbox;     /* the one that it looks at */
    CUstream stream;
    CUevent event;
};

static inline enum waiter_answer waiter_answer(const struct mailbox *mailbox)
{
    return __atomic_load_n(&mailbox->answer, __ATOMIC_ACQUIRE);
}

/* Whether one may be launched: not while the last may be running, or after launches in vain. */
bool waiter_is_due(struct cuda_context *cuda, enum waiter_task task);

/* The rest need the context's lock. */

/* Follows waiter_is_due and kernel_ready. */
bool waiter_start(struct cuda_context *cuda, enum waiter_task task, const struct kernel *kernel, unsigned threads);

/* Writes from `first` on. The words that are 0 are left blank, and with NULL all of them. */
void waiter_post(struct mailbox *mailbox, size_t first, const uint64_t *order, size_t words);

/* Follows a whole order in the mailbox that it looks at. */
void waiter_note_posted(struct waiter *waiter);

/* Whether there is no point in watching the mailbox any longer. It takes no lock, and the driver tells of a failure. */
bool waiter_has_answered(struct cuda_context *cuda, const struct waiter *waiter);

/* For one that has been sent away unused. One that another process keeps from starting ends as soon as it does. */
void waiter_await_end(struct cuda_context *cuda, const struct waiter *waiter);

/* One that had read its order before that was withdrawn is running, and answers at once unless its context is ruined.
 */
void waiter_await_answer(const struct waiter *waiter);

void waiter_note_served(struct waiter *waiter);
void waiter_note_loss(struct waiter *waiter, unsigned cost);

#endif
