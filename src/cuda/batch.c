#include "cuda/batch.h"

#include "cuda/copy.h"
#include "cuda/cuda_context_state.h"
#include "cuda/idle.h"
#include "cuda/kernel.h"

static const struct kernel kernel = {
#include "move.ptx.inc"
    , "gpuferry_move"};

static _Thread_local bool expecting_more;

/* The blocks are counted in the sentinel. A variable of the kernel's own would take a 2 MiB page of the device. */
static bool has_counter(struct cuda_context *cuda)
{
    static const uint32_t zero;
    struct move_argument *argument = &cuda->batch.argument;
    if (!argument->ended && cuda->sentinel_on_device &&
        copy_bytes(cuda, COPY_UPLOAD, (void *)(uintptr_t)cuda->sentinel, &zero, sizeof zero) == STATUS_OK)
        argument->ended = cuda->sentinel;
    return argument->ended != 0;
}

static bool launch_kernel(struct cuda_context *cuda, uint64_t ticket)
{
    struct move_argument *argument = &cuda->batch.argument;
    size_t tiles = argument->moves[argument->count - 1].tiles_end;
    size_t blocks = tiles < BATCH_BLOCKS_MAX ? tiles : BATCH_BLOCKS_MAX;
    argument->doorbell = has_counter(cuda) ? doorbell_prepare(cuda, ticket) : 0;
    argument->ring = (uint32_t)ticket;
    if (kernel_launch(cuda, &kernel, blocks * KERNEL_BLOCK_THREADS, argument) != STATUS_OK)
        return false;
    if (argument->doorbell)
        doorbell_expect(cuda, ticket);
    return true;
}

static void copy_each(struct cuda_context *cuda)
{
    const struct batch *batch = &cuda->batch;
    for (uint32_t i = 0; i < batch->argument.count; i++) {
        const struct move *move = &batch->argument.moves[i];
        outcome_note(batch->outcomes[i], copy_bytes(cuda, COPY_ON_DEVICE, (void *)(uintptr_t)move->to,
                                                    (const void *)(uintptr_t)move->from, move->bytes));
    }
}

uint64_t batch_launch(struct cuda_context *cuda)
{
    struct batch *batch = &cuda->batch;
    uint64_t ticket = cuda->queued;
    if (batch->argument.count == 0)
        return ticket;
    if (!launch_kernel(cuda, ticket))
        copy_each(cuda);
    batch->argument.count = 0;
    batch->first_ticket = 0;
    return ticket;
}

static bool is_needed_for(const struct batch *batch, uint64_t ticket)
{
    uint64_t first = batch->first_ticket;
    return first && first <= ticket;
}

void batch_expect_more(bool more)
{
    expecting_more = more;
}

bool batch_lingers(struct cuda_context *cuda, uint64_t ticket)
{
    struct batch *batch = &cuda->batch;
    if (!is_needed_for(batch, ticket) || !expecting_more)
        return false;
    uint64_t now = clock_now(), queued = cuda->queued;
    if (batch->lingers_at != queued) {
        atomic_store_explicit(&batch->lingers_at, queued, memory_order_relaxed);
        atomic_store_explicit(&batch->lingers_until, now + BATCH_LINGER, memory_order_relaxed);
    }
    return now < batch->lingers_until;
}

void batch_flush(struct cuda_context *cuda, uint64_t ticket)
{
    if (!is_needed_for(&cuda->batch, ticket))
        return;
    spinlock_take(&cuda->lock);
    batch_launch(cuda);
    spinlock_drop(&cuda->lock);
}

static uint32_t widest_word(const void *to, const void *from)
{
    uintptr_t bits = (uintptr_t)to | (uintptr_t)from | sizeof(move_widest_word);
    return bits % sizeof(uint32_t) ? 1 : (uint32_t)(bits & -bits);
}

/* Between GPUs a plain copy needs no cores, so it gets past work that fills this one. Within a GPU it does not. */
static bool is_for_kernel(struct cuda_context *cuda, const struct move *move, bool from_peer)
{
    if (!cuda->identity.concurrent_managed_access) /* a kernel would bar the CPU from all managed memory */
        return false;
    return move->bytes <= (move->word > 1 ? BATCH_COPY_MAX : BATCH_RAGGED_MAX) &&
           (!from_peer || (move->bytes <= BATCH_FROM_PEER_MAX && cuda_idle_but_for_shim(cuda))) &&
           cuda_sees_every_stream() && kernel_ready(cuda, &kernel);
}

bool batch_add(struct cuda_context *cuda, void *to, const void *from, size_t bytes, bool from_peer,
               struct outcome *outcome)
{
    struct batch *batch = &cuda->batch;
    struct move move = {(uintptr_t)to, (uintptr_t)from, bytes, widest_word(to, from), 0};
    if (!is_for_kernel(cuda, &move, from_peer))
        return false;
    size_t tile = (size_t)MOVE_DEPTH * KERNEL_BLOCK_THREADS * move.word;

    spinlock_take(&cuda->lock);
    if (batch->argument.count == MOVES_MAX)
        batch_launch(cuda);
    uint32_t index = batch->argument.count++;
    move.tiles_end = (index ? batch->argument.moves[index - 1].tiles_end : 0) + (uint32_t)((bytes + tile - 1) / tile);
    batch->argument.moves[index] = move;
    batch->outcomes[index] = outcome;
    /* Whoever sees the count must see that there is a batch to launch. */
    if (index == 0)
        batch->first_ticket = cuda->queued + 1;
    cuda->queued++;
    spinlock_drop(&cuda->lock);
    return true;
}
