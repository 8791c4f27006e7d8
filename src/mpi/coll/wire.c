#include "mpi/coll/wire.h"

#include <stdlib.h>

#include "base/trace.h"
#include "base/tuning.h"
#include "mpi/core/error.h"
#include "mpi/core/private_comm.h"
#include "mpi/datatype/bytes.h"
#include "real.h"

enum { ALIGNMENT = 64 };

static bool is_same(const struct buffer *one, const struct buffer *other)
{
    return one->origin == other->origin && one->shape == other->shape && one->part.node == other->part.node &&
           one->part.offset == other->part.offset && one->skipped == other->skipped && one->bytes == other->bytes;
}

static bool is_small_run(const struct buffer *data)
{
    return data->bytes && data->contiguous && data->place == BUFFER_DEVICE && data->bytes < OVERLAPPED_DOWNLOAD_MIN;
}

static bool adjoin(const struct buffer *one, const struct buffer *next)
{
    return is_small_run(one) && is_small_run(next) && one->memory.id == next->memory.id &&
           one->contiguous + one->bytes == next->contiguous;
}

/* Data that goes to several ranks in a row is downloaded once, and small blocks that touch share a copy. */
static size_t lay_out(struct wire *wire, struct cuda_context **cuda)
{
    size_t end = 0;
    for (int side = 0; side < SIDES; side++) {
        for (int i = 0; i < wire->counts[side]; i++) {
            struct wire_message *message = &wire->messages[side][i];
            message->bytes = message->data.bytes;
            message->repeats = side == SEND && i > 0 && is_same(&message[-1].data, &message->data);
            message->adjoins = i > 0 && !message[-1].repeats && adjoin(&message[-1].data, &message->data);
            end = message->adjoins ? end : (end + ALIGNMENT - 1) / ALIGNMENT * ALIGNMENT;
            message->packed = message->repeats ? message[-1].packed : address_step(wire->host.data, 1, (MPI_Count)end);
            end += message->repeats ? 0 : message->bytes;
            *cuda = *cuda ? *cuda : message->data.cuda;
        }
    }
    return end;
}

/* An MPI that overruns a short buffer must not reach another operation's. */
enum status wire_open(struct wire *wire)
{
    struct cuda_context *cuda = NULL;
    size_t bytes = lay_out(wire, &cuda);
    enum status status = bytes || wire->counts[RECV]
                             ? pool_take(cuda, bytes > POOL_GUARDED_MIN ? bytes : POOL_GUARDED_MIN, &wire->host)
                             : STATUS_OK;
    lay_out(wire, &cuda);
    return status;
}

static enum status post(enum private_way way, struct wire_message *message, void *data, size_t bytes)
{
    return private_comm_post(way, data, bytes, message->world_rank, message->tag, &message->request);
}

/* The completion of the byte stands for that of the empty message before it. */
static void post_send(const struct wire *wire, struct wire_message *message, struct outcome *outcome)
{
    static bool answers[] = {false, true};
    bool is_real = outcome->status == STATUS_OK;
    size_t bytes = is_real ? message->bytes : 0;
    outcome_note(outcome, post(PRIVATE_SEND, message, message->packed, bytes));
    if (bytes || !wire->has_empties || message->request == MPI_REQUEST_NULL)
        return;
    real.Request_free(&message->request);
    outcome_note(outcome, post(PRIVATE_SEND, message, &answers[is_real], sizeof is_real));
}

/* A large download gets a mark of its own, so that it is sent while the next is made. */
static void copy(struct wire *wire, int side, struct wire_message *message, size_t bytes, struct outcome *outcome)
{
    struct buffer *data = &message->data;
    if (bytes > data->bytes) {
        data->origin = data->contiguous;
        data->part = shape_run(data->bytes = bytes);
        data->skipped = 0;
    }
    if (outcome->status != STATUS_OK)
        return;
    trace_push(side == SEND ? "gpuferry download" : "gpuferry upload");
    outcome_note(outcome, side == SEND ? buffer_pack_batched(data, bytes, message->packed, BATCH_HOST)
                                       : buffer_unpack_batched(data, bytes, message->packed, BATCH_HOST));
    trace_pop();
    message->ticket =
        side == SEND && data->cuda && bytes >= OVERLAPPED_DOWNLOAD_MIN ? stream_mark(data->cuda) : buffer_ticket(data);
    wire->bytes += bytes;
}

/* A message that has come short leaves a gap, which is not written. */
static void copy_some(struct wire *wire, int side, int first, int end, struct outcome *outcome)
{
    struct wire_message *messages = wire->messages[side];
    for (int next; first < end; first = next) {
        size_t bytes = messages[first].bytes;
        for (next = first + 1;
             next < end && messages[next].adjoins && messages[next].packed == messages[first].packed + bytes;)
            bytes += messages[next++].bytes;
        if (bytes && !messages[first].repeats)
            copy(wire, side, &messages[first], bytes, outcome);
    }
}

void wire_start(struct wire *wire, struct outcome *outcome)
{
    for (int i = 0; i < wire->counts[RECV]; i++) {
        struct wire_message *message = &wire->messages[RECV][i];
        outcome_note(outcome, post(PRIVATE_RECEIVE, message, message->packed, message->bytes));
    }
    copy_some(wire, SEND, 0, wire->counts[SEND], outcome);
}

static bool has_been_copied(struct wire_message *message, struct outcome *outcome)
{
    enum status status = STATUS_OK;
    bool copied = !message->ticket || buffer_reached(&message->data, message->ticket, &status);
    outcome_note(outcome, copied ? status : STATUS_OK);
    return copied;
}

static bool has_completed(struct wire_message *message, MPI_Status *seen, bool *truncated, struct outcome *outcome)
{
    int done = 0, rc = real.Test(&message->request, &done, seen);
    if (!(*truncated = error_is(rc, MPI_ERR_TRUNCATE)))
        outcome_note(outcome, private_comm_check(rc));
    return done || rc != MPI_SUCCESS;
}

static bool take_arrival(struct wire *wire, struct outcome *outcome)
{
    struct wire_message *message = &wire->messages[RECV][wire->arrived];
    MPI_Status seen = {0};
    bool truncated;
    if (!has_completed(message, &seen, &truncated, outcome))
        return false;
    size_t bytes = wire->awaits_byte ? 0 : bytes_in_status(&seen);
    message->bytes = bytes < message->bytes ? bytes : message->bytes;
    wire->truncated |= truncated;
    if ((wire->awaits_byte = !bytes && !truncated && wire->has_empties && !wire->awaits_byte)) {
        outcome_note(outcome, post(PRIVATE_RECEIVE, message, &wire->is_real, sizeof wire->is_real));
        return true;
    }
    if (!bytes && !truncated && !wire->is_real && outcome->status == STATUS_OK)
        outcome_note(outcome, status_fail(STATUS_FAILED, "That rank's own message gives the cause.",
                                          "another rank's part has failed"));
    if (++wire->arrived == wire->counts[RECV] || !message[1].adjoins) {
        copy_some(wire, RECV, wire->queued, wire->arrived, outcome);
        wire->queued = wire->arrived;
    }
    return true;
}

bool wire_step(struct wire *wire, bool may_write, struct outcome *outcome)
{
    struct wire_message *out = wire->messages[SEND], *in = wire->messages[RECV];
    for (; !wire_has_read(wire) && has_been_copied(&out[wire->posted], outcome); wire->posted++)
        post_send(wire, &out[wire->posted], outcome);
    while (wire->sent < wire->posted && has_completed(&out[wire->sent], MPI_STATUS_IGNORE, &(bool){0}, outcome))
        wire->sent++;
    while (may_write && wire_has_read(wire) && wire->arrived < wire->counts[RECV] && take_arrival(wire, outcome))
        continue;
    if (wire->arrived < wire->counts[RECV])
        return false;
    while (wire->uploaded < wire->arrived && has_been_copied(&in[wire->uploaded], outcome))
        wire->uploaded++;
    return wire->uploaded == wire->arrived && wire->sent == wire->counts[SEND];
}

void wire_close(struct wire *wire)
{
    pool_give(&wire->host);
    free(wire->messages[SEND]);
    *wire = (struct wire){0};
}
