#include "node/node_send.h"

#include "base/clock.h"
#include "base/trace.h"
#include "node/grant.h"
#include "node/node.h"
#include "node/record.h"
#include "node/segment.h"
#include "node/slot.h"
#include "node/spill.h"

/* On a time-sliced GPU a pull costs a context switch, which is as long as it takes to move this much through a slot. */
#define TIME_SLICED_PULL_MIN ((size_t)3 << 20)

#define PIECE_MIN ((size_t)128 << 10)
#define SPILL_PIECE ((size_t)4 << 20)
#define PATIENCE (200 * MICROSECOND)
#define SPILL_RETRY (100 * MILLISECOND)
#define SPILL_DEADLINE (10 * SECOND)

/* After a spill, this many small messages to that receiver go through slots: it is evidently not waiting for them. */
enum { SHYNESS = 16 };
#define SHY_BELOW ((size_t)256 << 10)

static atomic_int shyness[MEMBERS_MAX];

bool parcel_prepare_empty(struct parcel *parcel, int receiver)
{
    *parcel = (struct parcel){.route = PARCEL_EMPTY, .receiver = receiver, .record = record_take()};
    if (parcel->record)
        atomic_store_explicit(&parcel->record->state, RECORD_EMPTY, memory_order_relaxed);
    return parcel->record != NULL;
}

static bool pull_is_better(int receiver, const struct cargo *cargo)
{
    if (!cargo->contiguous || !cargo->memory || cargo->memory->kind != MEMORY_DEVICE || !node_has_gpu(receiver))
        return false;
    if (cargo->bytes < SHY_BELOW && shyness[receiver] > 0) {
        shyness[receiver]--;
        return false;
    }
    return cargo->bytes >= TIME_SLICED_PULL_MIN || !node_time_sliced(receiver);
}

static void prepare_pull(struct parcel *parcel)
{
    parcel->route = PARCEL_PULL;
    parcel->record->grant = parcel->grant;
    parcel->record->offset = (uintptr_t)parcel->cargo.contiguous - parcel->cargo.memory->base;
    atomic_store_explicit(&parcel->record->ready, 0, memory_order_relaxed);
    atomic_store_explicit(&parcel->record->state, RECORD_PULLABLE, memory_order_relaxed);
}

/* Even with nothing to wait for, this takes as long as the token does to arrive, so the two overlap. */
static enum status allow_pull(struct parcel *parcel)
{
    enum status status = gpu_await_application(parcel->cargo.gpu);
    if (status == STATUS_OK) {
        atomic_store_explicit(&parcel->record->ready, parcel->cargo.bytes, memory_order_release);
    } else {
        parcel->record->state = RECORD_FAILED;
        grant_release(parcel->grant);
    }
    return status;
}

/* Queues all of the data for the slot, and waits for it. */
static enum status download_whole(const struct parcel *parcel)
{
    const struct cargo *cargo = &parcel->cargo;
    for (size_t done = 0, length; done < cargo->bytes; done += length) {
        length = cargo->bytes - done;
        char *piece = slot_piece(segment.self, parcel->place + done, cargo->gpu, &length);
        enum status status = cargo->moves->pack(cargo->owner, done, length, piece);
        if (status != STATUS_OK)
            return status;
    }
    return cargo->moves->finish(cargo->owner);
}

static void pipeline_drain(const struct parcel *parcel, struct pipeline *pipeline)
{
    for (; pipeline->count > 0; pipeline->count--)
        gpu_mark_wait(parcel->cargo.gpu, pipeline->pieces[pipeline->first++ % PARCEL_PIECES].mark);
}

/* Keeps the queue full, and waits for its oldest piece. */
static enum status pipeline_step(const struct parcel *parcel, struct pipeline *pipeline)
{
    const struct cargo *cargo = &parcel->cargo;
    enum status status = STATUS_OK;
    while (status == STATUS_OK && pipeline->queued < cargo->bytes && pipeline->count < PARCEL_PIECES) {
        size_t length = cargo->bytes / 4 > PIECE_MIN ? cargo->bytes / 4 / PIECE_MIN * PIECE_MIN : PIECE_MIN;
        if (cargo->bytes - pipeline->queued < length + PIECE_MIN / 2)
            length = cargo->bytes - pipeline->queued;
        char *piece = slot_piece(segment.self, parcel->place + pipeline->queued, cargo->gpu, &length);
        unsigned at = (pipeline->first + pipeline->count) % PARCEL_PIECES;
        status = cargo->moves->pack(cargo->owner, pipeline->queued, length, piece);
        if (status == STATUS_OK && (status = gpu_mark(cargo->gpu, &pipeline->pieces[at].mark)) == STATUS_OK) {
            pipeline->pieces[at].end = pipeline->queued += length;
            pipeline->count++;
        }
    }
    if (status == STATUS_OK) {
        unsigned at = pipeline->first++ % PARCEL_PIECES;
        pipeline->count--;
        pipeline->ready = pipeline->pieces[at].end;
        status = gpu_mark_wait(cargo->gpu, pipeline->pieces[at].mark);
    }
    if (status != STATUS_OK) {
        pipeline_drain(parcel, pipeline);
        cargo->moves->finish(cargo->owner);
    }
    return status;
}

/* The token waits for the first piece, which may itself wait long for the application's kernels. */
static enum status prepare_slot(struct parcel *parcel, struct pipeline *pipeline)
{
    const struct cargo *cargo = &parcel->cargo;
    bool pipelined = cargo->contiguous && cargo->bytes >= 2 * PIECE_MIN;
    trace_push("gpuferry download");
    enum status status = pipelined ? pipeline_step(parcel, pipeline) : download_whole(parcel);
    trace_pop();
    if (status != STATUS_OK) {
        slot_give(parcel->place, cargo->bytes);
        return status;
    }
    if (!pipelined)
        pipeline->ready = cargo->bytes;
    parcel->route = PARCEL_SLOT;
    parcel->record->place = parcel->place;
    atomic_store_explicit(&parcel->record->ready, pipeline->ready, memory_order_relaxed);
    atomic_store_explicit(&parcel->record->state, RECORD_IN_SLOT, memory_order_relaxed);
    return STATUS_OK;
}

enum status parcel_prepare(struct parcel *parcel, struct pipeline *pipeline, int receiver, const struct cargo *cargo,
                           bool may_pull)
{
    *parcel = (struct parcel){.receiver = receiver, .cargo = *cargo};
    pipeline->queued = pipeline->ready = pipeline->first = pipeline->count = 0;
    if (segment_state(receiver) != MEMBER_READY || !(parcel->record = record_take()))
        return STATUS_OK;

    enum status status = STATUS_OK;
    parcel->record->length = cargo->bytes;
    if (may_pull && pull_is_better(receiver, cargo) &&
        grant_acquire(receiver, cargo->gpu, cargo->memory, &parcel->grant))
        prepare_pull(parcel);
    else if (slot_take(cargo->bytes, &parcel->place))
        status = prepare_slot(parcel, pipeline);
    if (parcel->route == PARCEL_NONE)
        record_give(parcel->record);
    return status;
}

void parcel_publish(struct parcel *parcel, struct label label)
{
    parcel->record->label = label;
    record_post(parcel->record, parcel->receiver);
}

void parcel_withdraw(struct parcel *parcel, struct pipeline *pipeline)
{
    if (parcel->route == PARCEL_SLOT) {
        pipeline_drain(parcel, pipeline);
        slot_give(parcel->place, parcel->cargo.bytes);
    } else if (parcel->route == PARCEL_PULL) {
        grant_release(parcel->grant);
    }
    parcel->record->state = RECORD_WITHDRAWN;
    parcel->route = PARCEL_NONE;
}

enum status parcel_fill(struct parcel *parcel, struct pipeline *pipeline)
{
    if (parcel->route == PARCEL_PULL)
        return allow_pull(parcel);
    if (parcel->route != PARCEL_SLOT || pipeline->ready == parcel->cargo.bytes)
        return STATUS_OK;
    enum status status = STATUS_OK;
    trace_push("gpuferry download");
    while (pipeline->ready < parcel->cargo.bytes && (status = pipeline_step(parcel, pipeline)) == STATUS_OK)
        atomic_store_explicit(&parcel->record->ready, pipeline->ready, memory_order_release);
    trace_pop();
    if (status != STATUS_OK) {
        parcel->record->state = RECORD_FAILED;
        slot_give(parcel->place, parcel->cargo.bytes);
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

static enum status spill_to_slot(struct parcel *parcel, bool *spilled)
{
    enum status status = download_whole(parcel);
    parcel->record->place = parcel->place;
    parcel->record->ready = parcel->cargo.bytes;
    *spilled = status == STATUS_OK && retarget(parcel->record, RECORD_IN_SLOT);
    if (!*spilled)
        slot_give(parcel->place, parcel->cargo.bytes);
    return status;
}

/* In pieces, so as to give up early if the receiver turns up after all. */
static enum status spill_to_file(struct parcel *parcel, bool *spilled)
{
    const struct cargo *cargo = &parcel->cargo;
    char *data;
    enum status status = spill_create(cargo->bytes, &parcel->place);
    if (status != STATUS_OK)
        return status;
    if ((status = spill_map(segment.self, parcel->place, cargo->bytes, &data)) == STATUS_OK) {
        size_t done = 0;
        for (; status == STATUS_OK && done < cargo->bytes && awaits_sender(parcel->record->state);
             done += SPILL_PIECE) {
            size_t length = cargo->bytes - done < SPILL_PIECE ? cargo->bytes - done : SPILL_PIECE;
            if ((status = cargo->moves->pack(cargo->owner, done, length, data + done)) == STATUS_OK)
                status = cargo->moves->finish(cargo->owner);
        }
        spill_unmap(data, cargo->bytes);
        parcel->record->place = parcel->place;
        *spilled = status == STATUS_OK && done >= cargo->bytes && retarget(parcel->record, RECORD_SPILLED);
    }
    if (!*spilled)
        spill_discard(segment.self, parcel->place, cargo->bytes);
    return status;
}

/* A spill that fails is tried again for a while, since the receiver may still come and pull. */
static bool spill(struct parcel *parcel, uint64_t now, enum status *status)
{
    bool spilled = false;
    trace_push("gpuferry spill");
    enum status result = slot_take(parcel->cargo.bytes, &parcel->place) ? spill_to_slot(parcel, &spilled)
                                                                        : spill_to_file(parcel, &spilled);
    trace_pop();
    parcel->spill_tried = true;
    parcel->spill_at = now + SPILL_RETRY;
    shyness[parcel->receiver] = SHYNESS;
    if (result == STATUS_OK || now < parcel->waiting_since + SPILL_DEADLINE || !retarget(parcel->record, RECORD_FAILED))
        return spilled;
    *status = result;
    return true;
}

bool parcel_poll(struct parcel *parcel, bool hurry, enum status *status)
{
    *status = STATUS_OK;
    if (parcel->route != PARCEL_PULL)
        return true;

    uint32_t state = parcel->record->state;
    if (state == RECORD_PULLED) {
        record_give(parcel->record);
    } else if (awaits_sender(state)) {
        uint64_t now = clock_now();
        if (!parcel->waiting_since) {
            parcel->waiting_since = now;
            parcel->spill_at = now + PATIENCE + parcel->cargo.bytes / 2;
        }
        bool urgent = (hurry || state == RECORD_REFUSED) && !parcel->spill_tried;
        if ((now < parcel->spill_at && !urgent) || !spill(parcel, now, status))
            return false;
    } else if (state == RECORD_PULLING) {
        return false;
    } else {
        *status = segment_corrupt("record");
    }
    grant_release(parcel->grant);
    parcel->route = PARCEL_NONE;
    return true;
}
