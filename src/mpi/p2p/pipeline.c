#include "mpi/p2p/pipeline.h"

#include <stdlib.h>

#include "base/trace.h"
#include "mpi/core/lock.h"
#include "mpi/core/private_comm.h"
#include "mpi/core/progress.h"
#include "mpi/p2p/speculation.h"
#include "mpi/route/accounting.h"
#include "pack/snapshot.h"
#include "real.h"

struct pipeline {
    struct remote_message message;
    struct buffer *buffer;
    struct pool_block host; /* laid out like the landing */
    bool published;
    struct snapshot snapshot;  /* open until the verdict */
    int stale;                 /* pieces */
    int count, queued, posted; /* pieces, without those */
    int messages, sent;        /* all pieces, and the verdict */
    uint64_t tickets[PIPELINE_PIECES_MAX];
    MPI_Request requests[2 * PIPELINE_PIECES_MAX + 1];
};

#define NO_MEMORY "memory for a pipeline is short"

const char *pipeline_open(struct communicator *comm, int rank, int tag, struct buffer *buffer, bool speculative,
                          struct pipeline **opened)
{
    struct pipeline *pipeline = malloc(sizeof *pipeline);
    const char *refusal = NO_MEMORY;
    if (pipeline) {
        *pipeline =
            (struct pipeline){{comm, rank, tag, .length = buffer->bytes, .speculative = speculative}, .buffer = buffer};
        LOCKED(refusal = remote_take_credit(&pipeline->message));
    }
    if (refusal) {
        free(pipeline);
        return refusal;
    }
    const struct credit *credit = &pipeline->message.credit;
    pipeline->count = credit_pieces(credit, buffer->bytes);
    if ((speculative &&
         !snapshot_open(&pipeline->snapshot, buffer, credit_start(credit, credit->stale_max, buffer->bytes))) ||
        pool_take(buffer->cuda, credit_room(credit, credit->stale_max, buffer->bytes), &pipeline->host) != STATUS_OK) {
        pipeline_close(pipeline);
        return NO_MEMORY;
    }
    account_staging(buffer_account(buffer), &pipeline->host);
    *opened = pipeline;
    return NULL;
}

static bool owes_verdict(const struct pipeline *pipeline)
{
    return pipeline->snapshot.buffer != NULL;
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
    uint64_t *ticket = &pipeline->tickets[pipeline->queued];
    enum status status;
    trace_push("gpuferry download");
    if (owes_verdict(pipeline))
        status = snapshot_download(&pipeline->snapshot, host, bytes, ticket);
    else if ((status = buffer_pack(buffer, start, bytes, host, PACKED_ON_HOST)) == STATUS_OK)
        *ticket = stream_mark(buffer->cuda);
    trace_pop();
    pipeline->queued += status == STATUS_OK;
    return status;
}

enum status pipeline_begin(struct pipeline *pipeline)
{
    enum status status = STATUS_OK;
    if (!owes_verdict(pipeline))
        progress_await_fence(pipeline->buffer, UINT64_MAX, &status);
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
    snapshot_close(&pipeline->snapshot);
    return post(pipeline, PRIVATE_SYNCHRONOUS_SEND, bytes, (size_t)pipeline->stale,
                credit_verdict_tag(&pipeline->message.credit));
}

static void abandon_copies(struct pipeline *pipeline)
{
    if (pipeline->posted < pipeline->queued)
        buffer_abandon(pipeline->buffer);
    pipeline->queued = pipeline->posted;
}

static void post_rest_empty(struct pipeline *pipeline)
{
    abandon_copies(pipeline);
    if (owes_verdict(pipeline))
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

static enum status step_ahead(struct pipeline *pipeline, struct outcome *outcome)
{
    pipeline_poll(pipeline, outcome);
    enum status status = post_downloaded(pipeline);
    bool more = pipeline->queued < pipeline->count && pipeline->queued < pipeline->message.credit.stale_max &&
                pipeline->queued < pipeline->sent + SPECULATION_WINDOW;
    return status == STATUS_OK && more ? queue_next(pipeline) : status;
}

static enum status step_to_verdict(struct pipeline *pipeline, struct outcome *outcome)
{
    enum status status;
    bool stale = true;
    if (!fence_passed(&pipeline->buffer->fence, &status))
        return step_ahead(pipeline, outcome);
    if (status != STATUS_OK)
        return status;
    if (!snapshot_check(&pipeline->snapshot, &stale, &status))
        return STATUS_OK;
    if (status != STATUS_OK)
        return status;
    speculation_note(pipeline->buffer, stale);
    return give_verdict(pipeline, stale);
}

/* A copy into pageable memory blocks, so a step queues only one. */
static enum status step_pieces(struct pipeline *pipeline, struct outcome *outcome)
{
    enum status status = post_downloaded(pipeline);
    if (status == STATUS_OK && pipeline->queued < pipeline->count)
        return queue_next(pipeline);
    pipeline_poll(pipeline, outcome);
    return status;
}

bool pipeline_step(struct pipeline *pipeline, struct outcome *outcome)
{
    enum status status = owes_verdict(pipeline) ? step_to_verdict(pipeline, outcome) : step_pieces(pipeline, outcome);
    outcome_note(outcome, status);
    if (status != STATUS_OK)
        post_rest_empty(pipeline);
    return status != STATUS_OK || (!owes_verdict(pipeline) && pipeline->posted == pipeline->count);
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
    snapshot_close(&pipeline->snapshot);
    pool_give(&pipeline->host);
    free(pipeline);
}
