#include "node/node_recv.h"

#include "base/assertion.h"
#include "base/trace.h"
#include "base/tuning.h"
#include "cuda/copy.h"
#include "cuda/pool.h"
#include "node/import.h"
#include "node/record.h"
#include "node/segment.h"
#include "node/slot.h"
#include "node/spill.h"

void node_recv_open(struct node_recv *recv, struct record *record)
{
    *recv = (struct node_recv){.record = record, .length = record->length};
}

static enum status upload_piece(struct node_recv *recv, struct buffer *buffer, size_t end, bool last, bool spilled)
{
    const struct record *record = recv->record;
    int owner = record_owner(record);
    size_t length = end - recv->queued;
    trace_push("gpuferry upload");
    const char *slot = spilled ? NULL : slot_piece(owner, record->place + recv->queued, buffer->cuda, &length);
    enum status status = spilled                 ? spill_move(owner, record->place, buffer, recv->queued, &length, true)
                         : last && length == end ? buffer_unpack_batched(buffer, length, slot, BATCH_HOST)
                                                 : buffer_unpack(buffer, recv->queued, length, slot, PACKED_ON_HOST);
    trace_pop();
    recv->queued += length;
    return status;
}

/* Even when the rest is of no use, the room cannot go back while the sender is filling it. */
static bool upload(struct node_recv *recv, struct buffer *buffer, size_t bytes, bool spilled, struct outcome *outcome)
{
    size_t ready = atomic_load_explicit(&recv->record->ready, memory_order_acquire);
    size_t end = ready >= bytes ? bytes : buffer->contiguous ? ready : 0;
    while (outcome->status == STATUS_OK && recv->queued < end) {
        outcome_note(outcome, upload_piece(recv, buffer, end, ready >= recv->length, spilled));
        if (spilled && recv->queued < bytes)
            return false;
    }
    return ready >= recv->length;
}

/* A mapping belongs to one context. To any other place the data goes by way of the host. */
static enum status copy_from_mapping(const struct mapped *from, struct buffer *buffer, size_t bytes)
{
    struct cuda_context *cuda = from->cuda;
    const char *data = from->data;
    if (buffer->place == BUFFER_DEVICE && buffer->cuda == cuda)
        return buffer_unpack_batched(buffer, bytes, data, from->on_peer ? BATCH_FROM_PEER : BATCH_WITHIN_GPU);

    struct pool_block block;
    enum status status = pool_take(cuda, bytes, &block);
    if (status != STATUS_OK)
        return status;
    status = stream_settle(cuda, copy_bytes(cuda, COPY_DOWNLOAD, block.data, data, bytes));
    if (status == STATUS_OK && (status = buffer_unpack(buffer, 0, bytes, block.data, PACKED_ON_HOST)) == STATUS_OK)
        status = buffer_finish(buffer);
    pool_give(&block);
    return status;
}

static bool pull(struct node_recv *recv, struct buffer *buffer, size_t bytes, struct outcome *outcome)
{
    struct record *record = recv->record;
    if (!atomic_load_explicit(&record->ready, memory_order_acquire) ||
        !record_change_state(record, RECORD_PULLABLE, RECORD_PULLING))
        return false;
    struct mapped mapped;
    enum status status = record->grant == GRANT_NONE
                             ? STATUS_UNSUPPORTED
                             : import_find(record_owner(record), record->grant, record->offset, bytes, &mapped);
    if (status == STATUS_UNSUPPORTED) {
        recv->refused_at = clock_now();
        record_set_state(record, RECORD_REFUSED);
        return false;
    }
    recv->pulled = true;
    trace_push("gpuferry pull");
    outcome_note(outcome, status == STATUS_OK && bytes ? copy_from_mapping(&mapped, buffer, bytes) : status);
    trace_pop();
    return true;
}

/*
 * The one case in which a receiver needs its sender's shim. It ends in an error, and not a hang, if that never runs. In
 * a collective it always does.
 */
static bool give_up(struct node_recv *recv, struct outcome *outcome)
{
    if (recv->record->envelope.tag < 0 || clock_now() < recv->refused_at + REFUSAL_DEADLINE ||
        !record_change_state(recv->record, RECORD_REFUSED, RECORD_PULLING))
        return false;
    recv->pulled = true;
    outcome_note(outcome,
                 status_fail(STATUS_FAILED, "Set GPUFERRY_IPC=off, or reset the device only between transfers.",
                             "the mapping of rank %d's memory was lost in a device reset",
                             segment_world_rank(record_owner(recv->record))));
    return true;
}

/* True when there is nothing more to queue. */
static bool queue_copies(struct node_recv *recv, struct buffer *buffer, struct outcome *outcome)
{
    struct record *record = recv->record;
    enum status status = STATUS_OK;
    ASSERT(!buffer->unordered);
    if (outcome->status == STATUS_OK && !fence_passed(&buffer->fence, &status))
        return false;
    outcome_note(outcome, status);
    size_t bytes = outcome->status != STATUS_OK ? 0 : recv->length < buffer->bytes ? recv->length : buffer->bytes;

    switch (atomic_load(&record->state)) {
    case RECORD_PULLABLE:
        return pull(recv, buffer, bytes, outcome);
    case RECORD_REFUSED:
        return give_up(recv, outcome);
    case RECORD_SPILLED:
        return upload(recv, buffer, bytes, true, outcome);
    case RECORD_IN_SLOT:
        if (slot_valid(record->place, recv->length))
            return upload(recv, buffer, bytes, false, outcome);
        status = segment_corrupt("slot");
        break;
    case RECORD_FAILED:
        status = status_fail(STATUS_FAILED, "That rank's own message gives the cause.",
                             "rank %d could not read what it sent", segment_world_rank(record_owner(record)));
        break;
    default:
        status = segment_corrupt("record");
    }
    outcome_note(outcome, status);
    return true;
}

bool node_recv_step(struct node_recv *recv, struct buffer *buffer, struct outcome *outcome)
{
    if (!recv->all_queued) {
        if (!(recv->all_queued = queue_copies(recv, buffer, outcome)))
            return false;
        recv->ticket = buffer_ticket(buffer);
        if (buffer->cuda)
            return false;
    }
    enum status status;
    if (!buffer_reached(buffer, recv->ticket, &status))
        return false;
    outcome_note(outcome, status);

    struct record *record = recv->record;
    if (record->state == RECORD_SPILLED)
        spill_discard(record_owner(record), record->place, recv->length);
    if (recv->pulled)
        record_set_state(record, RECORD_PULLED);
    else
        record_return(record);
    return true;
}
