/* What the waiting kernels share. Each is one block, which looks for an order in host memory a few times, and answers.
 */
#ifndef GPUFERRY_CUDA_KERNELS_MAILBOX_H
#define GPUFERRY_CUDA_KERNELS_MAILBOX_H

#include <stdint.h>

#include "cuda/kernels/portable.h"

#define MAILBOX_WORDS 32

/* Fills the words that an order does not use. An order of nothing else has nothing to do. */
#define ORDER_BLANK 1

enum waiter_answer { WAITER_SILENT, WAITER_DONE, WAITER_GAVE_UP };

/* All zeros at the launch. No word of an order is 0, so it is whole when none is, however they have travelled. */
struct mailbox {
    __attribute__((aligned(128))) uint64_t order[MAILBOX_WORDS];
    uint32_t answer;
};

struct wait_argument {
    uint64_t mailbox, looks;
};

#ifdef __CUDA__
/* `order` is shared memory. The data may have been written after the launch, so no cache must answer for it. */
KERNEL_FUNCTION bool mailbox_await(struct wait_argument argument, uint64_t *order, uint32_t words)
{
    volatile struct mailbox *mailbox = (volatile struct mailbox *)argument.mailbox;
    uint32_t lane = KERNEL_LANE;
    bool ordered = false;
    for (uint32_t look = 0; look < (uint32_t)argument.looks && !ordered; look++)
        ordered = __nvvm_bar0_and(lane >= words || (order[lane] = mailbox->order[lane]) != 0);
    return ordered;
}

KERNEL_FUNCTION void mailbox_answer(struct wait_argument argument, bool done)
{
    __nvvm_bar_sync(0);
    if (KERNEL_LANE != 0)
        return;
    __nvvm_membar_sys();
    ((volatile struct mailbox *)argument.mailbox)->answer = done ? WAITER_DONE : WAITER_GAVE_UP;
}
#endif

#endif
