/* The waiting kernel: one block that looks for an order in host memory a few times, carries it out, and answers. */
#ifndef GPUFERRY_CUDA_KERNELS_WAIT_H
#define GPUFERRY_CUDA_KERNELS_WAIT_H

#include "cuda/kernels/move_list.h"

/* So many that an order is one read over the bus. */
#define ORDER_MOVES 4
enum { ORDER_TO, ORDER_FROM, ORDER_SIZE /* the bytes in the high half, and the word */, ORDER_FIELDS };
#define ORDER_WORDS (ORDER_MOVES * ORDER_FIELDS)

enum waiter_answer { WAITER_SILENT, WAITER_MOVED, WAITER_GAVE_UP };

/* All zeros at the launch. No word of an order is 0, so it is whole when none is, however they have travelled. */
struct mailbox {
    uint64_t order[16];
    uint32_t answer;
};

struct wait_argument {
    uint64_t mailbox;
    uint32_t looks;
};

KERNEL_FUNCTION void wait_thread(const uint64_t *order, uint32_t lane, uint32_t lanes)
{
    KERNEL_ROLLED
    for (const uint64_t *fields = order; fields < order + ORDER_WORDS; fields += ORDER_FIELDS) {
        struct move move = {fields[ORDER_TO], fields[ORDER_FROM], fields[ORDER_SIZE] >> 32,
                            (uint32_t)fields[ORDER_SIZE], 0};
        for (uint32_t tile = 0; tile * MOVE_DEPTH * lanes * move.word < move.bytes; tile++)
            move_tile(move, tile, lane, lanes);
    }
}

#ifdef __CUDA__
/* The data may have been written after the launch, so the fence that follows the order is needed. */
KERNEL_ENTRY __attribute__((launch_bounds(1024))) gpuferry_wait(struct wait_argument argument)
{
    static __attribute__((shared)) uint64_t order[ORDER_WORDS];
    volatile struct mailbox *mailbox = (volatile struct mailbox *)argument.mailbox;
    uint32_t lane = KERNEL_LANE;
    bool ordered = false;
    for (uint32_t look = 0; look < argument.looks && !ordered; look++)
        ordered = __nvvm_bar0_and(lane >= ORDER_WORDS || (order[lane] = mailbox->order[lane]) != 0);
    if (ordered) {
        if (lane < ORDER_WORDS)
            __nvvm_membar_sys();
        __nvvm_bar_sync(0);
        wait_thread(order, lane, KERNEL_LANES);
        __nvvm_bar_sync(0);
    }
    if (lane != 0)
        return;
    __nvvm_membar_sys();
    mailbox->answer = ordered ? WAITER_MOVED : WAITER_GAVE_UP;
}
#endif

#endif
