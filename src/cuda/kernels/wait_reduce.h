/* The waiting kernel for a small reduction. */
#ifndef GPUFERRY_CUDA_KERNELS_WAIT_REDUCE_H
#define GPUFERRY_CUDA_KERNELS_WAIT_REDUCE_H

#include "cuda/kernels/mailbox.h"
#include "cuda/kernels/reduction.h"

#define ORDER_WAYS 15
#define ORDER_REDUCTION_WORDS (2 + 2 * ORDER_WAYS)

/* The words of an order. The first has a byte for each field of `enum order_field`. */
enum { ORDER_HOW, ORDER_COUNT /* plus ORDER_BLANK */, ORDER_SOURCES, ORDER_TARGETS = ORDER_SOURCES + ORDER_WAYS };
enum order_field { HOW_WIDTH, HOW_EXTRA, HOW_OP, HOW_NUMBER, HOW_GRAIN, HOW_SOURCES, HOW_TARGETS };

#define HOW_PUT(field, value) ((uint64_t)(value) << 8 * (field))
#define HOW_GET(order, field) ((uint8_t)((order)[ORDER_HOW] >> 8 * (field)))

/* The share of thread `lane` in turning an order into an argument. There are at least ORDER_WAYS of them. */
KERNEL_FUNCTION void wait_reduce_read(const uint64_t *order, struct reduce_argument *argument, uint32_t lane)
{
    if (lane < ORDER_WAYS) {
        argument->sources[lane] = order[ORDER_SOURCES + lane];
        argument->targets[lane] = order[ORDER_TARGETS + lane];
    }
    if (lane != 0)
        return;
    argument->reduction.op = HOW_GET(order, HOW_OP);
    argument->reduction.number = HOW_GET(order, HOW_NUMBER);
    argument->reduction.width = HOW_GET(order, HOW_WIDTH);
    argument->reduction.extra = HOW_GET(order, HOW_EXTRA);
    argument->source_count = HOW_GET(order, HOW_SOURCES);
    argument->target_count = HOW_GET(order, HOW_TARGETS);
    argument->grain = HOW_GET(order, HOW_GRAIN);
    argument->count = order[ORDER_COUNT] - ORDER_BLANK;
}

#ifdef __CUDA__
KERNEL_ENTRY gpuferry_wait_reduce(struct wait_argument argument)
{
    static __attribute__((shared)) uint64_t order[ORDER_REDUCTION_WORDS];
    static __attribute__((shared)) struct reduce_argument reduction;
    uint32_t lane = KERNEL_LANE;
    bool ordered = __nvvm_bar0_and(lane >= ORDER_REDUCTION_WORDS || (order[lane] = mailbox_watch(argument, lane)));
    if (ordered) {
        wait_reduce_read(order, &reduction, lane);
        __nvvm_bar_sync(0);
        reduce_thread(&reduction, lane, KERNEL_LANES);
    }
    mailbox_flush();
    mailbox_answer(argument, ordered);
}
#endif

#endif
