#include "mpi/p2p/pipeline.h"

#include <stdlib.h>

#include "base/trace.h"
#include "cuda/copy.h"
#include "cuda/scratch.h"
#include "mpi/core/lock.h"
#include "mpi/core/private_comm.h"
#include "mpi/core/progress.h"
#include "mpi/p2p/speculation.h"
#include "mpi/route/accounting.h"
#include "mpi/route/route.h"
#include "pack/compare.h"
#include "real.h"

struct pipeline {
    struct remote_message message;
    struct buffer *buffer;
    struct pool_block host; /* laid out like the landing, and then `differs` */
    char *differs;
    struct scratch
        snapshot; /* what has gone ahead, uploaded again: comparing across the bus is no quicker than a wire */
    bool published;
    enum {
        PIPELINE_AHEAD,
        PIPELINE_COMPARING,
        PIPELINE_BEHIND
    } phase;                   /* of the GPU's work; the verdict begins the last */
    int stale;                 /* pieces */
    int count, queued, posted; /* pieces, without those */
    int messages, sent;        /* all pieces, and the verdict */
    uint64_t tickets[PIPELINE_PIECES_MAX], compared;
    MPI_Request requests[2 * PIPELINE_PIECES_MAX + 1];
};

#define NO_MEMORY "memory for a pipeline is short"

const char *pipeline_open(struct communicator *comm, int rank, int tag, struct buffer *buffer, bool speculative,
                          struct pipeline **opened)
{
    struct pipeline *pipeline = malloc(sizeof *pipeline);
    const char *refusal = NO_MEMORY;
    if (pipeline) {
        *pipeline = (struct pipeline){{comm, rank, tag, .length = buffer->bytes, .speculative = speculative},
                                      .buffer = buffer,
                                      .phase = speculative ? PIPELINE_AHEAD : PIPELINE_BEHIND};
        LOCKED(refusal = remote_take_credit(&pipeline->message));
    }
    if (refusal) {
        free(pipeline);
        return refusal;
    }
    const struct credit *credit = &pipeline->message.credit;
    size_t room = credit_room(credit, credit->stale_max, buffer->bytes);
    pipeline->count = credit_pieces(credit, buffer->bytes);
    if (pool_take(buffer->cuda, room + speculative, &pipeline->host) != STATUS_OK) {
        pipeline_close(pipeline);
        return NO_MEMORY;
    }
    if (speculative && scratch_take(buffer->cuda, credit_start(credit, credit->stale_max, buffer->bytes),
                                    &pipeline->snapshot) != STATUS_OK) {
        pipeline_close(pipeline);
        return ROUTE_NO_SCRATCH;
    }
    pipeline->differs = pipeline->host.data + room;
    account_staging(buffer_account(buffer), &pipeline->host);
    *opened = pipeline;
    return NULL;
}

static char *host_at(const struct pipeline *pipeline, size_t offset)
{
    return pipeline->host.data + credit_room(&pipeline->message.credit, pipeline->stale, offset);
}

static enum status queue_next(struct pipeline *pipeline)
{
    const struct credit *credit = &pipeline->message.credit;
    struct buffer *buffer = pipeline->buffer;
    size_t start = credit_start(credit, pipeline->queued, buffer->bytes);
    size_t bytes = credit_bytes(credit, pipeline->queued, buffer->bytes);
    char *host = host_at(pipeline, start);
    bool ahead = pipeline->phase == PIPELINE_AHEAD;
    trace_push("gpuferry download");
    enum status status = ahead ? copy_bytes(buffer->cuda, COPY_DOWNLOAD, host, buffer->contiguous + start, bytes)
                               : buffer_pack(buffer, start, bytes, host, PACKED_ON_HOST);
    if (status == STATUS_OK)
        pipeline->tickets[pipeline->queued++] = stream_mark(buffer->cuda);
    if (status == STATUS_OK && ahead)
        status = copy_bytes(buffer->cuda, COPY_UPLOAD, pipeline->snapshot.data + start, host, bytes);
    trace_pop();
    return status;
}

enum status pipeline_begin(struct pipeline *pipeline)
{
    enum status status = buffer_order(pipeline->buffer);
    while (status == STATUS_OK && pipeline->phase == PIPELINE_BEHIND &&
           !fence_passed(&pipeline->buffer->fence, &status))
        progress_mpi();
    return status == STATUS_OK ? queue_next(pipeline) : status;
}

const char *pipeline_publish(struct pipeline *pipeline)
{
    const char *refusal = remote_send_record(&pipeline->message);
    pipeline->published = !refusal;
    return refusal;
}

static enum status post(struct pipeline *pipeline, enum private_way way, const char *data, size_t bytes, int tag)
{
    enum status status = private_comm_post(way, (void *)data, bytes, pipeline->message.world_rank, tag,
                                           &pipeline->requests[pipeline->messages]);
    pipeline->messages += status == STATUS_OK;
    return status;
}

static enum status post_next(struct pipeline *pipeline, bool empty)
{
    const struct credit *credit = &pipeline->message.credit;
    size_t length = pipeline->message.length;
    enum status status = post(pipeline, PRIVATE_SEND, host_at(pipeline, credit_start(credit, pipeline->posted, length)),
                              empty ? 0 : credit_bytes(credit, pipeline->posted, length), credit->tag);
    pipeline->posted += status == STATUS_OK;
    return status;
}

static enum status post_downloaded(struct pipeline *pipeline)
{
    enum status status = STATUS_OK;
    while (status == STATUS_OK && pipeline->posted < pipeline->queued &&
           buffer_reached(pipeline->buffer, pipeline->tickets[pipeline->posted], &status) && status == STATUS_OK)
        status = post_next(pipeline, false);
    return status;
}

/* It is synchronous, or the send could complete while it is still queued behind the pieces in this rank's MPI. */
static enum status give_verdict(struct pipeline *pipeline, bool stale)
{
    static const char bytes[PIPELINE_PIECES_MAX];
    if (stale) {
        pipeline->stale = pipeline->posted;
        pipeline->queued = pipeline->posted = 0;
    }
    pipeline->phase = PIPELINE_BEHIND;
    scratch_give(&pipeline->snapshot);
    return post(pipeline, PRIVATE_SYNCHRONOUS_SEND, bytes, (size_t)pipeline->stale,
                credit_verdict_tag(&pipeline->message.credit));
}

static void abandon_copies(struct pipeline *pipeline)
{
    if (pipeline->posted < pipeline->queued || pipeline->snapshot.data)
        buffer_abandon(pipeline->buffer);
    pipeline->queued = pipeline->posted;
}

static void post_rest_empty(struct pipeline *pipeline)
{
    abandon_copies(pipeline);
    if (pipeline->phase != PIPELINE_BEHIND)
        give_verdict(pipeline, true);
    while (pipeline->posted < pipeline->count && post_next(pipeline, true) == STATUS_OK)
        continue;
}

/* The record cannot be called back, so a later zero-length message may be given it. Its receive then fails. */
void pipeline_withdraw(struct pipeline *pipeline)
{
    remote_note_empty(pipeline->message.comm, pipeline->message.rank, pipeline->message.tag);
    post_rest_empty(pipeline);
    while (pipeline->sent < pipeline->messages)
        real.Request_free(&pipeline->requests[pipeline->sent++]);
}

static enum status end_speculation(struct pipeline *pipeline, bool stale)
{
    speculation_note(pipeline->buffer, !stale);
    return give_verdict(pipeline, stale);
}

static enum status step_ahead(struct pipeline *pipeline, struct outcome *outcome)
{
    struct buffer *buffer = pipeline->buffer;
    const struct credit *credit = &pipeline->message.credit;
    enum status status;
    if (!fence_passed(&buffer->fence, &status)) {
        pipeline_poll(pipeline, outcome);
        bool more = pipeline->queued < pipeline->count && pipeline->queued < credit->stale_max &&
                    pipeline->queued < pipeline->sent + SPECULATION_WINDOW;
        return (status = post_downloaded(pipeline)) == STATUS_OK && more ? queue_next(pipeline) : status;
    }
    if (status != STATUS_OK)
        return status;
    if (!compare_launch(buffer, pipeline->snapshot.data, credit_start(credit, pipeline->queued, buffer->bytes),
                        pipeline->differs))
        return (status = buffer_finish(buffer)) == STATUS_OK ? end_speculation(pipeline, true) : status;
    pipeline->compared = buffer_ticket(buffer);
    pipeline->phase = PIPELINE_COMPARING;
    return STATUS_OK;
}

static enum status step_comparing(struct pipeline *pipeline)
{
    enum status status;
    if (!buffer_reached(pipeline->buffer, pipeline->compared, &status) || status != STATUS_OK)
        return status;
    return end_speculation(pipeline, *pipeline->differs);
}

/* A copy into pageable memory blocks, so a step queues only one. */
static enum status step_behind(struct pipeline *pipeline, struct outcome *outcome)
{
    enum status status = post_downloaded(pipeline);
    if (status == STATUS_OK && pipeline->queued < pipeline->count)
        return queue_next(pipeline);
    pipeline_poll(pipeline, outcome);
    return status;
}

bool pipeline_step(struct pipeline *pipeline, struct outcome *outcome)
{
    enum status status = pipeline->phase == PIPELINE_AHEAD       ? step_ahead(pipeline, outcome)
                         : pipeline->phase == PIPELINE_COMPARING ? step_comparing(pipeline)
                                                                 : step_behind(pipeline, outcome);
    outcome_note(outcome, status);
    if (status != STATUS_OK)
        post_rest_empty(pipeline);
    return status != STATUS_OK || (pipeline->phase == PIPELINE_BEHIND && pipeline->posted == pipeline->count);
}

bool pipeline_poll(struct pipeline *pipeline, struct outcome *outcome)
{
    for (int done = 0; pipeline->sent < pipeline->messages; pipeline->sent++) {
        int rc = real.Test(&pipeline->requests[pipeline->sent], &done, MPI_STATUS_IGNORE);
        if (rc == MPI_SUCCESS && !done)
            return false;
        outcome_note(outcome, private_comm_check(rc));
    }
    return true;
}

void pipeline_close(struct pipeline *pipeline)
{
    if (!pipeline)
        return;
    ASSERT(pipeline->sent == pipeline->messages);
    abandon_copies(pipeline);
    if (!pipeline->published)
        LOCKED(remote_return_credit(&pipeline->message));
    scratch_give(&pipeline->snapshot);
    pool_give(&pipeline->host);
    free(pipeline);
}
