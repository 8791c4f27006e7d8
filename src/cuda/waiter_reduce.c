#include "cuda/waiter_reduce.h"

#include <string.h>

#include "cuda/cuda_context_state.h"
#include "cuda/idle.h"
#include "cuda/reduce.h"

static const struct kernel kernel = {
#include "wait_reduce.ptx.inc"
    , "gpuferry_wait_reduce", sizeof(struct wait_argument)};

bool waiter_hire(struct cuda_context *cuda)
{
    if (!waiter_is_due(cuda, WAITER_REDUCES) || !cuda_idle_but_for_shim(cuda) || !kernel_ready(cuda, &kernel))
        return false;
    spinlock_take(&cuda->lock);
    bool launched = waiter_start(cuda, WAITER_REDUCES, &kernel, WAITER_ELEMENTS_MAX);
    cuda->waiters[WAITER_REDUCES].hired |= launched;
    spinlock_drop(&cuda->lock);
    return launched;
}

void waiter_discharge(struct cuda_context *cuda)
{
    struct waiter *waiter = &cuda->waiters[WAITER_REDUCES];
    spinlock_take(&cuda->lock);
    if (waiter->waits) {
        waiter_post(waiter->mailbox, 0, NULL, ORDER_REDUCTION_WORDS);
        waiter_note_posted(waiter);
        waiter_note_loss(waiter, WAITER_COST_IN_VAIN);
        waiter_await_end(cuda, waiter);
    }
    waiter->hired = false;
    spinlock_drop(&cuda->lock);
}

void waiter_order_reduction(struct cuda_context *cuda, struct reduce_argument *argument)
{
    struct waiter *waiter = &cuda->waiters[WAITER_REDUCES];
    const struct reduction *how = &argument->reduction;
    reduce_set_grain(argument);
    uint64_t order[ORDER_REDUCTION_WORDS] = {
        [ORDER_HOW] = HOW_PUT(HOW_WIDTH, how->width) | HOW_PUT(HOW_EXTRA, how->extra) | HOW_PUT(HOW_OP, how->op) |
                      HOW_PUT(HOW_NUMBER, how->number) | HOW_PUT(HOW_GRAIN, argument->grain) |
                      HOW_PUT(HOW_SOURCES, argument->source_count) | HOW_PUT(HOW_TARGETS, argument->target_count),
        [ORDER_COUNT] = argument->count + ORDER_BLANK};
    memcpy(order + ORDER_SOURCES, argument->sources, ORDER_WAYS * sizeof *order);
    memcpy(order + ORDER_TARGETS, argument->targets, ORDER_WAYS * sizeof *order);
    spinlock_take(&cuda->lock);
    waiter_post(waiter->mailbox, 0, order, ORDER_REDUCTION_WORDS);
    waiter_note_posted(waiter);
    spinlock_drop(&cuda->lock);
}

/* Unlike a copy, a reduction in place cannot be made twice. So it is the answer after a failure that counts. */
enum waiter_answer waiter_ask_about_reduction(struct cuda_context *cuda)
{
    struct waiter *waiter = &cuda->waiters[WAITER_REDUCES];
    if (!waiter_has_answered(cuda, waiter))
        return WAITER_SILENT;
    if (waiter_answer(waiter->mailbox) == WAITER_SILENT) {
        __atomic_store_n(&waiter->mailbox->order[0], 0, __ATOMIC_SEQ_CST);
        waiter_await_answer(waiter);
    }
    spinlock_take(&cuda->lock);
    bool done = waiter_answer(waiter->mailbox) == WAITER_DONE;
    if (done)
        waiter_note_served(waiter);
    else
        waiter_note_loss(waiter, WAITER_COST_IN_VAIN);
    waiter->hired = false;
    spinlock_drop(&cuda->lock);
    return done ? WAITER_DONE : WAITER_GAVE_UP;
}
