#include "node/node_send.h"

#include "base/clock.h"
#include "base/trace.h"
#include "base/tuning.h"
#include "node/grant.h"
#include "node/node.h"
#include "node/record.h"
#include "node/segment.h"
#include "node/slot.h"
#include "node/spill.h"

static atomic_int pull_backoff[LOCAL_RANKS_MAX];

bool node_send_prepare_empty(struct node_send *send, int receiver)
{
    *send = (struct node_send){.route = NODE_SEND_EMPTY, .receiver = receiver, .record = record_take()};
    if (send->record)
        atomic_store_explicit(&send->record->state, RECORD_EMPTY, memory_order_relaxed);
    return send->record != NULL;
}

static bool pull_is_better(int receiver, const struct cargo *cargo)
{
    if (!cargo->contiguous || !cargo->memory || cargo->memory->kind != MEMORY_DEVICE || !node_has_gpu(receiver))
        return false;
    if (cargo->bytes < PULL_BACKOFF_BELOW && pull_backoff[receiver] > 0) {
        pull_backoff[receiver]--;
        return false;
    }
    return cargo->bytes >= TIME_SLICED_PULL_MIN || !node_time_sliced(receiver);
}

static void prepare_pull(struct node_send *send)
{
    send->route = NODE_SEND_PULL;
    send->record->grant = send->grant;
    send->record->offset = (uintptr_t)send->cargo.contiguous - send->cargo.memory->base;
    atomic_store_explicit(&send->record->ready, 0, memory_order_relaxed);
    atomic_store_explicit(&send->record->state, RECORD_PULLABLE, memory_order_relaxed);
}

/* Even with nothing to wait for, this takes as long as the token does to arrive, so the two overlap. */
static enum status allow_pull(struct node_send *send)
{
    enum status status = cuda_await_application(send->cargo.cuda);
    if (status == STATUS_OK) {
        atomic_store_explicit(&send->record->ready, send->cargo.bytes, memory_order_release);
    } else {
        send->record->state = RECORD_FAILED;
        grant_release(send->grant);
    }
    return status;
}

/* Queues all of the data for the slot, and waits for it. */
static enum status download_whole(const struct node_send *send)
{
    const struct cargo *cargo = &send->cargo;
    for (size_t done = 0, length; done < cargo->bytes; done += length) {
        length = cargo->bytes - done;
        char *piece = slot_piece(segment.self, send->place + done, cargo->cuda, &length);
        enum status status = cargo->moves->pack(cargo->owner, done, length, piece);
        if (status != STATUS_OK)
            return status;
    }
    return cargo->moves->finish(cargo->owner);
}

static void pipeline_drain(const struct node_send *send, struct pipeline *pipeline)
{
    for (; pipeline->count > 0; pipeline->count--)
        cuda_mark_wait(send->cargo.cuda, pipeline->pieces[pipeline->first++ % NODE_SEND_PIECES].mark);
}

/* Keeps the queue full, and waits for its oldest piece. */
static enum status pipeline_step(const struct node_send *send, struct pipeline *pipeline)
{
    const struct cargo *cargo = &send->cargo;
    enum status status = STATUS_OK;
    while (status == STATUS_OK && pipeline->queued < cargo->bytes && pipeline->count < NODE_SEND_PIECES) {
        size_t length =
            cargo->bytes / 4 > SLOT_PIECE_MIN ? cargo->bytes / 4 / SLOT_PIECE_MIN * SLOT_PIECE_MIN : SLOT_PIECE_MIN;
        if (cargo->bytes - pipeline->queued < length + SLOT_PIECE_MIN / 2)
            length = cargo->bytes - pipeline->queued;
        char *piece = slot_piece(segment.self, send->place + pipeline->queued, cargo->cuda, &length);
        unsigned at = (pipeline->first + pipeline->count) % NODE_SEND_PIECES;
        status = cargo->moves->pack(cargo->owner, pipeline->queued, length, piece);
        if (status == STATUS_OK && (status = cuda_mark(cargo->cuda, &pipeline->pieces[at].mark)) == STATUS_OK) {
            pipeline->pieces[at].end = pipeline->queued += length;
            pipeline->count++;
        }
    }
    if (status == STATUS_OK) {
        unsigned at = pipeline->first++ % NODE_SEND_PIECES;
        pipeline->count--;
        pipeline->ready = pipeline->pieces[at].end;
        status = cuda_mark_wait(cargo->cuda, pipeline->pieces[at].mark);
    }
    if (status != STATUS_OK) {
        pipeline_drain(send, pipeline);
        cargo->moves->finish(cargo->owner);
    }
    return status;
}

/* The token waits for the first piece, which may itself wait long for the application's kernels. */
static enum status prepare_slot(struct node_send *send, struct pipeline *pipeline)
{
    const struct cargo *cargo = &send->cargo;
    bool pipelined = cargo->contiguous && cargo->bytes >= 2 * SLOT_PIECE_MIN;
    trace_push("gpuferry download");
    enum status status = pipelined ? pipeline_step(send, pipeline) : download_whole(send);
    trace_pop();
    if (status != STATUS_OK) {
        slot_give(send->place, cargo->bytes);
        return status;
    }
    if (!pipelined)
        pipeline->ready = cargo->bytes;
    send->route = NODE_SEND_SLOT;
    send->record->place = send->place;
    atomic_store_explicit(&send->record->ready, pipeline->ready, memory_order_relaxed);
    atomic_store_explicit(&send->record->state, RECORD_IN_SLOT, memory_order_relaxed);
    return STATUS_OK;
}

enum status node_send_prepare(struct node_send *send, struct pipeline *pipeline, int receiver,
                              const struct cargo *cargo, bool may_pull)
{
    *send = (struct node_send){.receiver = receiver, .cargo = *cargo};
    pipeline->queued = pipeline->ready = pipeline->first = pipeline->count = 0;
    if (segment_state(receiver) != LOCAL_RANK_READY || !(send->record = record_take()))
        return STATUS_OK;

    enum status status = STATUS_OK;
    send->record->length = cargo->bytes;
    if (may_pull && pull_is_better(receiver, cargo) &&
        grant_acquire(receiver, cargo->cuda, cargo->memory, &send->grant))
        prepare_pull(send);
    else if (slot_take(cargo->bytes, &send->place))
        status = prepare_slot(send, pipeline);
    if (send->route == NODE_SEND_NONE)
        record_give(send->record);
    return status;
}

void node_send_publish(struct node_send *send, struct envelope envelope)
{
    send->record->envelope = envelope;
    record_post(send->record, send->receiver);
}

void node_send_withdraw(struct node_send *send, struct pipeline *pipeline)
{
    if (send->route == NODE_SEND_SLOT) {
        pipeline_drain(send, pipeline);
        slot_give(send->place, send->cargo.bytes);
    } else if (send->route == NODE_SEND_PULL) {
        grant_release(send->grant);
    }
    send->record->state = RECORD_WITHDRAWN;
    send->route = NODE_SEND_NONE;
}

enum status node_send_fill(struct node_send *send, struct pipeline *pipeline)
{
    if (send->route == NODE_SEND_PULL)
        return allow_pull(send);
    if (send->route != NODE_SEND_SLOT || pipeline->ready == send->cargo.bytes)
        return STATUS_OK;
    enum status status = STATUS_OK;
    trace_push("gpuferry download");
    while (pipeline->ready < send->cargo.bytes && (status = pipeline_step(send, pipeline)) == STATUS_OK)
        atomic_store_explicit(&send->record->ready, pipeline->ready, memory_order_release);
    trace_pop();
    if (status != STATUS_OK) {
        send->record->state = RECORD_FAILED;
        slot_give(send->place, send->cargo.bytes);
    }
    return status;
}

static bool awaits_sender(uint32_t state)
{
    return state == RECORD_PULLABLE || state == RECORD_REFUSED;
}

/* Hands the record over for good, unless the receiver has begun to pull. */
static bool retarget(struct record *record, enum record_state state)
{
    uint32_t seen = record->state;
    while (awaits_sender(seen))
        if (atomic_compare_exchange_weak(&record->state, &seen, state))
            return true;
    return false;
}

static enum status spill_to_slot(struct node_send *send, bool *spilled)
{
    enum status status = download_whole(send);
    send->record->place = send->place;
    send->record->ready = send->cargo.bytes;
    *spilled = status == STATUS_OK && retarget(send->record, RECORD_IN_SLOT);
    if (!*spilled)
        slot_give(send->place, send->cargo.bytes);
    return status;
}

/* In pieces, so as to give up early if the receiver turns up after all. */
static enum status spill_to_file(struct node_send *send, bool *spilled)
{
    const struct cargo *cargo = &send->cargo;
    char *data;
    enum status status = spill_create(cargo->bytes, &send->place);
    if (status != STATUS_OK)
        return status;
    if ((status = spill_map(segment.self, send->place, cargo->bytes, &data)) == STATUS_OK) {
        size_t done = 0;
        for (; status == STATUS_OK && done < cargo->bytes && awaits_sender(send->record->state); done += SPILL_PIECE) {
            size_t length = cargo->bytes - done < SPILL_PIECE ? cargo->bytes - done : SPILL_PIECE;
            if ((status = cargo->moves->pack(cargo->owner, done, length, data + done)) == STATUS_OK)
                status = cargo->moves->finish(cargo->owner);
        }
        spill_unmap(data, cargo->bytes);
        send->record->place = send->place;
        *spilled = status == STATUS_OK && done >= cargo->bytes && retarget(send->record, RECORD_SPILLED);
    }
    if (!*spilled)
        spill_discard(segment.self, send->place, cargo->bytes);
    return status;
}

/* A spill that fails is tried again for a while, since the receiver may still come and pull. */
static bool spill(struct node_send *send, uint64_t now, enum status *status)
{
    bool spilled = false;
    trace_push("gpuferry spill");
    enum status result =
        slot_take(send->cargo.bytes, &send->place) ? spill_to_slot(send, &spilled) : spill_to_file(send, &spilled);
    trace_pop();
    send->spill_tried = true;
    send->spill_at = now + SPILL_RETRY;
    pull_backoff[send->receiver] = PULL_BACKOFF_MESSAGES;
    if (result == STATUS_OK || now < send->waiting_since + SPILL_DEADLINE || !retarget(send->record, RECORD_FAILED))
        return spilled;
    *status = result;
    return true;
}

bool node_send_poll(struct node_send *send, bool hurry, enum status *status)
{
    *status = STATUS_OK;
    if (send->route != NODE_SEND_PULL)
        return true;

    uint32_t state = send->record->state;
    if (state == RECORD_PULLED) {
        record_give(send->record);
    } else if (awaits_sender(state)) {
        uint64_t now = clock_now();
        if (!send->waiting_since) {
            send->waiting_since = now;
            send->spill_at = now + SPILL_PATIENCE + send->cargo.bytes / SPILL_BYTES_PER_NANOSECOND;
        }
        bool urgent = (hurry || state == RECORD_REFUSED) && !send->spill_tried;
        if ((now < send->spill_at && !urgent) || !spill(send, now, status))
            return false;
    } else if (state == RECORD_PULLING) {
        return false;
    } else {
        *status = segment_corrupt("record");
    }
    grant_release(send->grant);
    send->route = NODE_SEND_NONE;
    return true;
}
