/*
 * A kernel that is launched while a blocking call waits for a small message, and takes the batch as an order through
 * host memory. That hides the launch. It gives up by itself, and has a stream of its own, so nothing depends on it
 * until it has an order.
 */
#ifndef GPUFERRY_CUDA_WAITER_H
#define GPUFERRY_CUDA_WAITER_H

#include "cuda/cuda_context.h"
#include "cuda/kernels/wait.h"

/* Starts as all zeros. */
struct waiter {
    atomic_bool wanted; /* the latest batch would have suited it */
    bool waits;         /* it has been launched, and has no order */
    bool unavailable;
    unsigned penalty, skips; /* after a launch in vain, the next so many are left out */
    uint64_t deadline;       /* from when the driver is asked about it */
    struct mailbox *mailbox; /* NULL until the first launch */
    CUstream stream;
    CUevent event;
};

/* Whether the latest messages suggest that it would be of use. Nearly free. */
bool waiter_is_wanted(struct cuda_context *cuda);

/* Launches one that is wanted, unless the latest were launched in vain or the GPU has other work. */
void waiter_launch(struct cuda_context *cuda);

/* Ends the one that this thread has launched, if it is still waiting. Comes before the call returns. */
void waiter_dismiss(void);

/* The rest is for a caller with the context's lock. */

/* Offers it a batch of plain copies, or with NULL says that another is leaving. True if it has been given the order. */
bool waiter_order(struct cuda_context *cuda, const struct move_list *list);

/*
 * What has become of the order. Unless the answer is WAITER_SILENT, it will do nothing after the work that is queued on
 * the context's stream from now on has begun. With `now`, the answer is never that.
 */
enum waiter_answer waiter_ask(struct cuda_context *cuda, bool now);

#endif
