/*
 * A kernel that is launched while a blocking call waits for other ranks, and takes its work as an order through host
 * memory. That hides the launch. It gives up by itself, and has a stream of its own, so nothing depends on it until it
 * has an order. A context has one for a small batch, and one for a small reduction.
 */
#ifndef GPUFERRY_CUDA_WAITER_H
#define GPUFERRY_CUDA_WAITER_H

#include "cuda/cuda_context.h"
#include "cuda/kernels/wait.h"
#include "cuda/kernels/wait_reduce.h"

enum waiter_task { WAITER_MOVES, WAITER_REDUCES, WAITER_TASKS };

/* Starts as all zeros. */
struct waiter {
    atomic_bool wanted; /* the latest batch would have suited it */
    bool waits;         /* it has been launched, and has no order */
    bool hired;
    bool unavailable;
    unsigned penalty, skips; /* after a launch in vain, the next so many are left out */
    uint64_t deadline;       /* from when the driver is asked about it */
    struct mailbox *mailbox; /* NULL until the first launch */
    CUstream stream;
    CUevent event;
};

/* For a batch. */

/* Whether the latest messages suggest that it would be of use. Nearly free. */
bool waiter_is_wanted(struct cuda_context *cuda);

/* Launches one that is wanted, unless the latest were launched in vain or the GPU has other work. */
void waiter_launch(struct cuda_context *cuda);

/* Ends the one that this thread has launched, if it is still waiting. Comes before the call returns. */
void waiter_dismiss(void);

/*
 * With the context's lock: offers it a batch of plain copies, or with NULL says that another is leaving. True if it has
 * been given the order.
 */
bool waiter_order(struct cuda_context *cuda, const struct move_list *list);

/*
 * With the context's lock: what has become of the order. Unless the answer is WAITER_SILENT, it will do nothing after
 * the work that is queued on the context's stream from now on has begun. With `now`, the answer is never that.
 */
enum waiter_answer waiter_ask(struct cuda_context *cuda, bool now);

/* For a reduction of up to WAITER_ELEMENTS_MAX elements and ORDER_WAYS ranks. It is ordered with no other work. */

/* Launches one in an idle context, unless the latest were launched in vain. If so, one of the next two must follow. */
bool waiter_hire(struct cuda_context *cuda);
void waiter_discharge(struct cuda_context *cuda);
void waiter_order_reduction(struct cuda_context *cuda, struct reduce_argument *argument);

/* Follows the order until the answer is not WAITER_SILENT. One that has given up has written nothing, and never will.
 */
enum waiter_answer waiter_ask_about_reduction(struct cuda_context *cuda);

#endif
