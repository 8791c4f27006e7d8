#include "node/node_recv.h"

#include <sched.h>

#include "base/clock.h"
#include "base/trace.h"
#include "base/tuning.h"
#include "cuda/copy.h"
#include "cuda/pool.h"
#include "node/import.h"
#include "node/record.h"
#include "node/segment.h"
#include "node/slot.h"
#include "node/spill.h"

#define PULL_PATIENCE (4 * MICROSECOND)

enum { SPINS_BEFORE_YIELD = 2000 };

void node_recv_open(struct node_recv *recv, struct record *record)
{
    *recv = (struct node_recv){.record = record, .length = record->length};
}

static enum status sender_failed(const struct record *record)
{
    return status_fail(STATUS_FAILED, "That rank's own message gives the cause.", "rank %d could not read what it sent",
                       segment_world_rank(record_owner(record)));
}

/* The sender is downloading, inside its own send call, so this wait is short. Zero if it has failed. */
static size_t await_ready(const struct record *record, size_t wanted)
{
    for (unsigned spins = 0;; spins++) {
        size_t ready = atomic_load_explicit(&record->ready, memory_order_acquire);
        if (ready >= wanted)
            return ready;
        if (record->state != RECORD_IN_SLOT)
            return 0;
        if (spins >= SPINS_BEFORE_YIELD)
            sched_yield();
    }
}

static enum status copy_from_slot(const struct node_recv *recv, const struct cargo *cargo, size_t bytes)
{
    const struct record *record = recv->record;
    uint64_t place = record->place;
    if (!slot_valid(place, recv->length))
        return segment_corrupt("slot");

    enum status status = STATUS_OK;
    for (size_t done = 0, length; status == STATUS_OK && done < bytes; done += length) {
        size_t ready = await_ready(record, cargo->contiguous ? done + 1 : bytes);
        if (!ready)
            return sender_failed(record);
        length = (ready < bytes ? ready : bytes) - done;
        const char *piece = slot_piece(record_owner(record), place + done, cargo->cuda, &length);
        status = cargo->moves->unpack(cargo->owner, done, length, piece);
    }
    /* Even when the rest is of no use, the slot cannot go back while the sender is filling it. */
    if (!await_ready(record, recv->length) && status == STATUS_OK)
        return sender_failed(record);
    return status;
}

static enum status unpack_now(const struct cargo *cargo, const char *packed, size_t bytes)
{
    enum status status = cargo->moves->unpack(cargo->owner, 0, bytes, packed);
    return status == STATUS_OK ? cargo->moves->finish(cargo->owner) : status;
}

static enum status copy_from_spill(const struct node_recv *recv, const struct cargo *cargo, size_t bytes)
{
    int sender = record_owner(recv->record);
    uint64_t place = recv->record->place;
    char *data;
    enum status status = bytes ? spill_map(sender, place, bytes, &data) : STATUS_OK;
    if (bytes && status == STATUS_OK) {
        status = unpack_now(cargo, data, bytes);
        spill_unmap(data, bytes);
    }
    spill_discard(sender, place, recv->length);
    return status;
}

static enum status download_now(struct cuda_context *cuda, void *to, const char *from, size_t bytes)
{
    enum status status = copy_bytes(cuda, COPY_DOWNLOAD, to, from, bytes);
    return status == STATUS_OK ? cuda_finish(cuda) : status;
}

/* A mapping belongs to one context. To any other place the data goes by way of the host. */
static enum status copy_from_mapping(struct cuda_context *cuda, const char *data, const struct cargo *cargo,
                                     size_t bytes)
{
    if (cargo->memory && cargo->cuda == cuda)
        return cargo->moves->unpack(cargo->owner, 0, bytes, data);

    struct pool_block block;
    enum status status = pool_take(cuda, bytes, &block);
    if (status != STATUS_OK)
        return status;
    if ((status = download_now(cuda, block.data, data, bytes)) == STATUS_OK)
        status = unpack_now(cargo, block.data, bytes);
    pool_give(&block);
    return status;
}

static bool pull(struct node_recv *recv, const struct cargo *cargo, size_t bytes)
{
    struct record *record = recv->record;
    struct cuda_context *cuda;
    char *data;
    enum status status = import_find(record_owner(record), record->grant, record->offset, bytes, &cuda, &data);
    if (status == STATUS_UNSUPPORTED) {
        recv->refused_at = clock_now();
        record->state = RECORD_REFUSED;
        return false;
    }
    recv->pulled = true;
    recv->status = status == STATUS_OK && bytes ? copy_from_mapping(cuda, data, cargo, bytes) : status;
    return true;
}

/* The one case in which a receiver needs its sender's shim. It ends in an error, and not a hang, if that never runs. */
static bool give_up(struct node_recv *recv)
{
    uint32_t refused = RECORD_REFUSED;
    if (clock_now() < recv->refused_at + REFUSAL_DEADLINE ||
        !atomic_compare_exchange_strong(&recv->record->state, &refused, RECORD_PULLING))
        return false;
    recv->pulled = true;
    recv->status = status_fail(STATUS_FAILED, "Set GPUFERRY_IPC=off, or reset the device only between transfers.",
                               "the mapping of rank %d's memory was lost in a device reset",
                               segment_world_rank(record_owner(recv->record)));
    return true;
}

/* The sender is waiting for its application's GPU work, which usually is none but may take any time. */
static bool pull_is_allowed(const struct record *record)
{
    for (uint64_t deadline = 0; !atomic_load_explicit(&record->ready, memory_order_acquire);) {
        uint64_t now = clock_now();
        deadline = deadline ? deadline : now + PULL_PATIENCE;
        if (now > deadline)
            return false;
    }
    return true;
}

bool node_recv_begin(struct node_recv *recv, const struct cargo *cargo)
{
    size_t bytes = recv->length < cargo->bytes ? recv->length : cargo->bytes;
    uint32_t state = recv->record->state;
    if (state == RECORD_REFUSED)
        return give_up(recv);
    if (state == RECORD_PULLABLE && !pull_is_allowed(recv->record))
        return false;

    bool begun = true;
    bool pulling =
        state == RECORD_PULLABLE && atomic_compare_exchange_strong(&recv->record->state, &state, RECORD_PULLING);
    trace_push(pulling ? "gpuferry pull" : "gpuferry upload");
    if (pulling)
        begun = pull(recv, cargo, bytes);
    else if (state == RECORD_IN_SLOT)
        recv->status = copy_from_slot(recv, cargo, bytes);
    else if (state == RECORD_SPILLED)
        recv->status = copy_from_spill(recv, cargo, bytes);
    else
        recv->status = state == RECORD_FAILED ? sender_failed(recv->record) : segment_corrupt("record");
    trace_pop();
    return begun;
}

enum status node_recv_end(struct node_recv *recv, const struct cargo *cargo)
{
    enum status status = cargo->bytes ? cargo->moves->finish(cargo->owner) : STATUS_OK;
    if (recv->pulled)
        recv->record->state = RECORD_PULLED;
    else
        record_return(recv->record);
    recv->record = NULL;
    return recv->status != STATUS_OK ? recv->status : status;
}
