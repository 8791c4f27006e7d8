/*
 * The waiter for small batches and downloads, on an exclusive GPU. It carries out one order after another, until the
 * call that launched it ends. After a send it may stay for the thread's next call, since another send often follows.
 */
#ifndef GPUFERRY_CUDA_WAITER_MOVES_H
#define GPUFERRY_CUDA_WAITER_MOVES_H

#include "base/tuning.h"
#include "cuda/cuda_context.h"
#include "cuda/kernels/wait.h"

/* The most bytes that it takes in one order, if they are well aligned. */
#define WAITER_BYTES_MAX ((size_t)WAITER_TILES_MAX * MOVE_DEPTH * WAIT_GROUP_THREADS * sizeof(move_widest_word))

/* Whether the latest messages suggest that it would be of use to a call that is about to wait. Nearly free. */
bool waiter_is_wanted(struct cuda_context *cuda);

/* Launches one for this call, unless the latest were launched in vain or the GPU has other work. */
void waiter_launch(struct cuda_context *cuda);

/* Whether this thread's is running, and the application has queued nothing since: if so, a kernel finds room. */
bool waiter_found_room(struct cuda_context *cuda);

/*
 * fence_await together with a download. The waiter makes it if one is running. Otherwise it is a copy, beside which one
 * may be launched if it is likely to be `followed` by a small move. False if nothing has been done; otherwise the
 * download is over, and `*status` is set.
 */
bool waiter_download(struct cuda_context *cuda, void *to, const struct memory *memory, const void *from, size_t bytes,
                     bool followed, enum status *status);

/* Whether this thread has one there that would take an order. It takes NULL. */
bool waiter_is_ready(struct cuda_context *cuda);

/* For a call that only starts a message: this thread's stays for the next call, but not for long. */
void waiter_keep(void);

/* For a call that waits. This thread's then stays for longer, since it can hold up no wait of the application's. */
void waiter_attend(void);

/* Comes before a call returns, and ends this thread's unless that is kept. */
void waiter_end_call(void);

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

#endif
