/* What the waiting kernels share. Each is one block, which looks for an order in host memory a few times, and answers.
 */
#ifndef GPUFERRY_CUDA_KERNELS_MAILBOX_H
#define GPUFERRY_CUDA_KERNELS_MAILBOX_H

#include <stdint.h>

/* The data may have been written after the launch. Loads that pass the core's cache are quicker than a fence. */
#ifdef __CUDA__
#define KERNEL_MEMORY(type, address, count) ((volatile type *)(address))
#endif

#include "cuda/kernels/portable.h"

#define MAILBOX_WORDS 148
#define MAILBOX_LINE 128 /* the bytes of a GPU's cache line */

/* Fills the words that an order does not use. An order of nothing else has nothing to do. */
#define ORDER_BLANK 1

enum waiter_answer { WAITER_SILENT, WAITER_DONE, WAITER_GAVE_UP };

/* All zeros at the launch. No word of an order is 0, so it is whole when none is, however they have travelled. */
struct mailbox {
    __attribute__((aligned(MAILBOX_LINE))) uint64_t order[MAILBOX_WORDS];
    uint32_t answer;
};

/* A waiter's host memory. That for a reduction uses only the first mailbox. */
struct mailboxes {
    struct mailbox pair[2];
    uint32_t started;  /* set by the kernel */
    uint32_t attended; /* set while a call is waiting, which will send it away */
};

/* While it is attended, it has up to so many rounds of its looks. */
#define MAILBOX_ROUNDS 8

struct wait_argument {
    uint64_t mailbox, looks;
};

#ifdef __CUDA__
/* The one that answers is not among those that look. */
#define MAILBOX_LANE (KERNEL_LANES - 1)

/* 0 if that word has not come in a round of looks. */
KERNEL_FUNCTION uint64_t mailbox_watch(struct wait_argument argument, uint32_t index)
{
    uint64_t word = 0;
    KERNEL_ROLLED
    for (uint32_t look = 0; look < (uint32_t)argument.looks && !word; look++)
        word = ((volatile struct mailbox *)argument.mailbox)->order[index];
    return word;
}

/* What the block has written so far comes before a later answer. That takes a trip over the bus. */
KERNEL_FUNCTION void mailbox_flush(void)
{
    __nvvm_bar_sync(0);
    if (KERNEL_LANE == MAILBOX_LANE)
        __nvvm_membar_sys();
}

KERNEL_FUNCTION void mailbox_answer(struct wait_argument argument, bool done)
{
    if (KERNEL_LANE == MAILBOX_LANE)
        ((volatile struct mailbox *)argument.mailbox)->answer = done ? WAITER_DONE : WAITER_GAVE_UP;
}
#endif

#endif
