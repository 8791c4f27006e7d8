/* The waiting kernel for a few plain copies. */
#ifndef GPUFERRY_CUDA_KERNELS_WAIT_H
#define GPUFERRY_CUDA_KERNELS_WAIT_H

#include "cuda/kernels/mailbox.h"
#include "cuda/kernels/move_list.h"

/* So many that an order is one read over the bus. */
#define ORDER_MOVES 4
enum { ORDER_TO, ORDER_FROM, ORDER_SIZE /* the bytes in the high half, and the word */, ORDER_FIELDS };
#define ORDER_WORDS (ORDER_MOVES * ORDER_FIELDS)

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
KERNEL_ENTRY __attribute__((launch_bounds(1024))) gpuferry_wait(struct wait_argument argument)
{
    static __attribute__((shared)) uint64_t order[ORDER_WORDS];
    bool ordered = mailbox_await(argument, order, ORDER_WORDS);
    if (ordered) {
        if (KERNEL_LANE < ORDER_WORDS)
            __nvvm_membar_sys();
        __nvvm_bar_sync(0);
        wait_thread(order, KERNEL_LANE, KERNEL_LANES);
    }
    mailbox_answer(argument, ordered);
}
#endif

#endif
