#include "cuda/batch.h"

#include "cuda/copy.h"
#include "cuda/cuda_context_state.h"
#include "cuda/idle.h"
#include "cuda/waiter_moves.h"

static const struct kernel copies_kernel = {
#include "move.ptx.inc"
    , "gpuferry_move", sizeof(struct move_list)};

static const struct kernel shapes_kernel = {
#include "pack.ptx.inc"
    , "gpuferry_pack", sizeof(struct pack_argument)};

static _Thread_local bool expecting_more;

/* The blocks are counted in the sentinel. A variable of the kernel's own would take a 2 MiB page of the device. */
static bool has_counter(struct cuda_context *cuda)
{
    static const uint32_t zero;
    struct batch *batch = &cuda->batch;
    if (!batch->has_counter && cuda->sentinel_on_device)
        batch->has_counter =
            copy_bytes(cuda, COPY_UPLOAD, (void *)(uintptr_t)cuda->sentinel, &zero, sizeof zero) == STATUS_OK;
    return batch->has_counter;
}

static bool launch_as_graph(struct cuda_context *cuda, struct launch launch, uint64_t ticket)
{
    struct ring *ring = launch.argument;
    ring->count = 0;
    CUgraphExec executable = (ring->doorbell = doorbell_flag_address(cuda)) ? graph_find(cuda, launch) : NULL;
    if (!executable)
        return false;
    stream_note_finished(cuda, cuda->doorbell.flagged);
    doorbell_set_flag(cuda, true);
    bool launched = graph_launch(cuda, executable, cuda->stream);
    if (launched)
        doorbell_expect_flag(cuda, ticket);
    else
        doorbell_set_flag(cuda, false);
    return launched;
}

static enum status launch_ringing(struct cuda_context *cuda, const struct kernel *kernel, unsigned blocks,
                                  struct ring *argument, uint64_t ticket)
{
    CUdeviceptr doorbell = has_counter(cuda) ? doorbell_prepare(cuda, ticket) : 0;
    argument->ended = cuda->sentinel;
    if (doorbell && launch_as_graph(cuda, (struct launch){kernel, blocks, KERNEL_BLOCK_THREADS, argument}, ticket))
        return STATUS_OK;
    argument->doorbell = doorbell;
    argument->count = (uint32_t)ticket;
    enum status status = kernel_launch_on(cuda, cuda->stream, kernel, blocks, KERNEL_BLOCK_THREADS, argument);
    if (status == STATUS_OK && doorbell)
        doorbell_expect(cuda, ticket);
    return status;
}

static bool launch_kernel(struct cuda_context *cuda, uint64_t ticket)
{
    struct batch *batch = &cuda->batch;
    struct move_list *list = &batch->argument.list;
    uint32_t tiles = list->moves[list->count - 1].tiles_end;
    return launch_ringing(cuda, batch->has_shapes ? &shapes_kernel : &copies_kernel,
                          tiles < BATCH_BLOCKS_MAX ? tiles : BATCH_BLOCKS_MAX, &list->ring, ticket) == STATUS_OK;
}

static void clear(struct batch *batch)
{
    batch->argument.list.count = 0;
    batch->has_shapes = false;
    batch->first_ticket = 0;
}

/* False if the waiter still has the batch. Otherwise that is done, or has to be launched after all. */
static bool settle_order(struct cuda_context *cuda, bool at_once)
{
    struct batch *batch = &cuda->batch;
    enum waiter_answer answer = batch->ordered ? waiter_ask(cuda, at_once) : WAITER_GAVE_UP;
    if (answer == WAITER_SILENT)
        return false;
    if (answer == WAITER_DONE) {
        stream_note_finished(cuda, batch->ordered);
        clear(batch);
    }
    batch->ordered = 0;
    return true;
}

uint64_t batch_launch(struct cuda_context *cuda)
{
    struct batch *batch = &cuda->batch;
    uint64_t ticket = cuda->queued;
    settle_order(cuda, true);
    uint32_t count = batch->argument.list.count;
    if (count > 0 && !launch_kernel(cuda, ticket))
        for (uint32_t i = 0; i < count; i++)
            *batch->refused[i] = true;
    if (count > 0)
        clear(batch);
    return ticket;
}

/* The kernel is counted before it is launched, so meanwhile it poses as a batch, for which a question takes the lock.
 */
enum status batch_launch_behind(struct cuda_context *cuda, const struct kernel *kernel, size_t items,
                                struct ring *argument)
{
    size_t blocks = (items + KERNEL_BLOCK_THREADS - 1) / KERNEL_BLOCK_THREADS;
    spinlock_take(&cuda->lock);
    batch_launch(cuda);
    cuda->batch.first_ticket = cuda->queued + 1;
    enum status status = launch_ringing(cuda, kernel, blocks < KERNEL_BLOCKS_MAX ? (unsigned)blocks : KERNEL_BLOCKS_MAX,
                                        argument, ++cuda->queued);
    clear(&cuda->batch);
    spinlock_drop(&cuda->lock);
    return status;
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
        atomic_store_explicit(&batch->lingers_until, now + (batch->urgent ? BATCH_LINGER : BATCH_LINGER_STAGED),
                              memory_order_relaxed);
    }
    return now < batch->lingers_until;
}

/* The waiter's answer must stand for all work so far, as a ticket does. */
static void offer_to_waiter(struct cuda_context *cuda)
{
    struct batch *batch = &cuda->batch;
    const struct move_list *list = &batch->argument.list;
    uint64_t queued = cuda->queued;
    bool alone = !batch->has_shapes && cuda->finished + list->count == queued;
    if (list->count > 0 && !batch->ordered && waiter_order(cuda, alone ? list : NULL))
        batch->ordered = queued;
}

bool batch_flush(struct cuda_context *cuda, uint64_t ticket, bool at_once)
{
    if (!is_needed_for(&cuda->batch, ticket))
        return true;
    spinlock_take(&cuda->lock);
    if (!at_once)
        offer_to_waiter(cuda);
    bool settled = settle_order(cuda, at_once);
    if (settled)
        batch_launch(cuda);
    spinlock_drop(&cuda->lock);
    return settled;
}

/* Only this process's work can be seen. The question is slow, so a GPU that was busy is taken to stay so a while. */
static bool has_free_cores(struct cuda_context *cuda)
{
    struct batch *batch = &cuda->batch;
    if (cuda_exclusive(cuda) && waiter_found_room(cuda))
        return true;
    if (!cuda_exclusive(cuda) || (batch->busy_until && clock_now() < batch->busy_until))
        return false;
    bool idle = cuda_idle_but_for_shim(cuda);
    atomic_store_explicit(&batch->busy_until, idle ? 0 : clock_now() + IDLE_CHECK_INTERVAL, memory_order_relaxed);
    return idle;
}

static size_t most_for(struct cuda_context *cuda, enum batch_path path)
{
    if (path == BATCH_FROM_BOUNCE && expecting_more)
        return BATCH_FROM_BOUNCE_MAX;
    if (path == BATCH_FROM_BOUNCE && waiter_is_ready(cuda))
        return WAITER_BYTES_MAX;
    return path == BATCH_FROM_PEER ? BATCH_FROM_PEER_MAX : BATCH_HOST_MAX;
}

/* A plain copy that needs no cores gets past work that fills the GPU. */
bool batch_suits(struct cuda_context *cuda, enum batch_path path, size_t bytes)
{
    return path == BATCH_WITHIN_GPU || (bytes <= most_for(cuda, path) && has_free_cores(cuda));
}

static uint32_t tiles_of(const struct move *move, bool shaped)
{
    size_t tile = (size_t)(shaped ? 1 : MOVE_DEPTH) * KERNEL_BLOCK_THREADS * move->word;
    return (uint32_t)((move->bytes + tile - 1) / tile);
}

static bool is_for_kernel(struct cuda_context *cuda, const struct move *move, bool shaped)
{
    if (!cuda->identity.concurrent_managed_access) /* a kernel would bar the CPU from all managed memory */
        return false;
    return move->bytes <= (move->word >= sizeof(uint32_t) ? BATCH_COPY_MAX : BATCH_RAGGED_MAX) &&
           cuda_sees_every_stream() && kernel_ready(cuda, shaped ? &shapes_kernel : &copies_kernel);
}

bool batch_add(struct cuda_context *cuda, enum batch_path path, struct move move, const struct move_shape *shape,
               bool *refused)
{
    struct batch *batch = &cuda->batch;
    struct move_list *list = &batch->argument.list;
    move.word = shape ? move.word : move_word_for(&move);
    if (!is_for_kernel(cuda, &move, shape))
        return false;

    spinlock_take(&cuda->lock);
    settle_order(cuda, true);
    if (list->count == MOVES_MAX)
        batch_launch(cuda);
    uint32_t index = list->count++;
    move.tiles_end = (index ? list->moves[index - 1].tiles_end : 0) + tiles_of(&move, shape);
    list->moves[index] = move;
    batch->argument.shapes[index] = shape ? *shape : (struct move_shape){0};
    batch->has_shapes |= shape != NULL;
    bool urgent = path != BATCH_FROM_BOUNCE || move.bytes > BATCH_HOST_MAX || (index > 0 && batch->urgent);
    atomic_store_explicit(&batch->urgent, urgent, memory_order_relaxed);
    batch->refused[index] = refused;
    /* Whoever sees the count must see that there is a batch to launch. */
    if (index == 0)
        batch->first_ticket = cuda->queued + 1;
    cuda->queued++;
    spinlock_drop(&cuda->lock);
    return true;
}

bool batch_has_copies_kernel(struct cuda_context *cuda)
{
    return kernel_ready(cuda, &copies_kernel);
}

bool batch_has_shapes_kernel(struct cuda_context *cuda)
{
    return kernel_ready(cuda, &shapes_kernel);
}

enum status batch_move_alone(struct cuda_context *cuda, struct move move, const struct move_shape *shape)
{
    move.tiles_end = tiles_of(&move, true);
    struct pack_argument argument = {.list = {.count = 1, .moves = {move}}, .shapes = {*shape}};
    return batch_launch_behind(cuda, &shapes_kernel, (size_t)move.tiles_end * KERNEL_BLOCK_THREADS,
                               &argument.list.ring);
}
