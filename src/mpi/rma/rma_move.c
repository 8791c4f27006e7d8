#include "mpi/rma/rma_move.h"

#include "base/tuning.h"
#include "cuda/pool.h"
#include "cuda/scratch.h"

void rma_move_choose(struct route_choice *choice, const struct rma_target *target, const struct buffer *local)
{
    const struct cuda_context *cuda = target->buffer.cuda;
    *choice = (struct route_choice){.facts = {.operation = OPERATION_OTHER,
                                              .accesses_window = true,
                                              .target_mapped = cuda != NULL,
                                              .shares_context = local->cuda == cuda}};
    route_choose(choice, local);
}

static enum status move_batched(struct buffer *buffer, size_t bytes, char *packed, enum batch_path path, bool writing)
{
    enum status status =
        writing ? buffer_unpack_batched(buffer, bytes, packed, path) : buffer_pack_batched(buffer, bytes, packed, path);
    if (status != STATUS_OK)
        return status;
    for (uint64_t ticket = buffer_ticket(buffer); !buffer_reached(buffer, ticket, &status);)
        continue;
    return status;
}

static enum status move_alone(struct buffer *buffer, size_t offset, size_t length, char *packed,
                              enum packed_place place, bool writing)
{
    enum status status = writing ? buffer_unpack(buffer, offset, length, packed, place)
                                 : buffer_pack(buffer, offset, length, packed, place);
    return status == STATUS_OK ? buffer_finish(buffer) : status;
}

/*
 * One move within the context, of which one end is the target. A write to another GPU joins no batch: it is known to
 * have landed only when the driver says so.
 */
static enum status move_once(const struct rma_target *target, struct buffer *buffer, size_t bytes, char *packed,
                             bool to_target)
{
    bool writing = to_target == (buffer == &target->buffer);
    if (target->on_peer && to_target)
        return move_alone(buffer, 0, bytes, packed, PACKED_ON_DEVICE, writing);
    return move_batched(buffer, bytes, packed, target->on_peer ? BATCH_FROM_PEER : BATCH_WITHIN_GPU, writing);
}

/* False if there is no room to pack. Only cuMemAlloc memory is sure to be open to a kernel that takes it as packed. */
static bool move_on_gpu(struct rma_target *target, struct buffer *local, size_t bytes, bool writing,
                        enum status *status)
{
    struct buffer *remote = &target->buffer;
    struct scratch scratch = {0};
    if (remote->contiguous) {
        *status = move_once(target, local, bytes, remote->contiguous, writing);
    } else if (local->contiguous && local->memory.kind == MEMORY_DEVICE) {
        *status = move_once(target, remote, bytes, local->contiguous, writing);
    } else if (scratch_take(remote->cuda, bytes, &scratch) == STATUS_OK) {
        *status = writing ? move_batched(local, bytes, scratch.data, BATCH_WITHIN_GPU, false) : STATUS_OK;
        if (*status == STATUS_OK)
            *status = move_once(target, remote, bytes, scratch.data, writing);
        if (*status == STATUS_OK && !writing)
            *status = move_batched(local, bytes, scratch.data, BATCH_WITHIN_GPU, true);
        scratch_give(&scratch);
    } else {
        return false;
    }
    return true;
}

enum status rma_move_local(struct buffer *local, size_t offset, size_t length, char *packed, bool writing)
{
    return move_alone(local, offset, length, packed, PACKED_ON_HOST, writing);
}

enum status rma_move_target(struct rma_target *target, size_t offset, size_t length, char *packed, bool writing)
{
    struct buffer *buffer = &target->buffer;
    return buffer->cuda ? rma_move_local(buffer, offset, length, packed, writing)
                        : relay_move(&target->owner, buffer_range(buffer, offset, length), packed, writing);
}

static enum status move_through_host(struct rma_target *target, struct buffer *local, size_t bytes, bool writing)
{
    struct pool_block block = {0};
    size_t piece = bytes < RMA_PIECE ? bytes : RMA_PIECE;
    enum status status = pool_take(local->cuda ? local->cuda : target->buffer.cuda, piece, &block);
    for (size_t done = 0; done < bytes && status == STATUS_OK; done += piece) {
        size_t length = bytes - done < piece ? bytes - done : piece;
        if (writing)
            status = rma_move_local(local, done, length, block.data, false);
        if (status == STATUS_OK)
            status = rma_move_target(target, done, length, block.data, writing);
        if (status == STATUS_OK && !writing)
            status = rma_move_local(local, done, length, block.data, true);
    }
    pool_give(&block);
    return status;
}

enum status rma_move(struct route_choice *choice, struct rma_target *target, struct buffer *local, size_t bytes,
                     bool writing)
{
    enum status status = STATUS_OK;
    if (choice->route == ROUTE_WINDOW_MOVE && !move_on_gpu(target, local, bytes, writing, &status))
        route_refuse(choice, ROUTE_NO_SCRATCH);
    return choice->route == ROUTE_WINDOW_MOVE ? status : move_through_host(target, local, bytes, writing);
}
