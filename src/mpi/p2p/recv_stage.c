#include "mpi/p2p/recv_stage.h"

#include <stdatomic.h>

#include "base/report.h"
#include "base/tuning.h"
#include "mpi/core/error.h"
#include "mpi/core/lock.h"
#include "mpi/datatype/bytes.h"
#include "mpi/route/quirks.h"
#include "mpi/route/reach.h"
#include "mpi/route/route.h"
#include "mpi/route/slowdown.h"

#define SENDERS_CHOICE "on a node the sender chooses the route of a receive"

/* Pinning this much is worth it only if the last few such messages from this node really came through the MPI. */
static atomic_int staged_in_a_row;

/*
 * An MPI that overruns short buffers would reach other messages, or a guard page, from a block with no slack. Such a
 * block is described with a gap and one byte more, which takes a path that stops at the end. That byte also shows up
 * the truncations that Open MPI overlooks, those of a message from the rank itself.
 */
static enum status take_host(struct bounce *bounce, bool local, struct bytes *bytes)
{
    size_t size = bounce->only.buffer.bytes;
    bool pinned = !local || size < PIN_ON_EVIDENCE_MIN || staged_in_a_row >= PIN_EVIDENCE;
    size_t room = !quirks.overruns_short_buffers || pool_gives_slack(size) ? size : size + 2;
    enum status status = bounce_take_host(bounce, room, pinned);
    if (status != STATUS_OK)
        return status;

    bool gapped = quirks.overruns_short_buffers && !bounce->host.has_slack && size < INT_MAX;
    if (gapped && room == size && (status = bounce_take_host(bounce, size + 2, pinned)) != STATUS_OK)
        return status;
    return gapped ? bytes_describe_with_gap(size, bytes) : bytes_describe(size, bytes);
}

/* On the node the sender chooses the route, and the receiver only has to be ready for staging. */
static enum route choose(struct recv_stage *stage, const struct transfer *transfer, enum senders senders)
{
    struct bounce *bounce = &stage->bounce;
    if (senders == SENDERS_NEAR || (senders == SENDERS_EITHER && !route_prefers_direct())) {
        reach_prepare(&bounce->only.buffer);
        return ROUTE_STAGE;
    }
    struct route_choice choice = {.facts.operation = OPERATION_RECEIVE, .account = stage->account};
    if (buffer_is_cut(&bounce->only.buffer))
        choice.refusals[ROUTE_DIRECT] = "the count runs past the allocation";
    if (stage->held)
        choice.refusals[ROUTE_DIRECT] = "the same call's send is still reading the buffer";
    enum route route = route_choose(&choice, &bounce->only.buffer);
    if (route == ROUTE_DIRECT_PACKED && bounce_take_device(bounce) != STATUS_OK)
        route = route_refuse(&choice, ROUTE_NO_SCRATCH);
    route_taken(&choice, transfer->comm, transfer->peer);
    return route;
}

/* A token would need the fence noted, and only a far sender has none to send. */
static enum status await_application(struct recv_stage *stage, enum senders senders)
{
    struct bounce *bounce = &stage->bounce;
    if (senders != SENDERS_FAR) {
        enum status status = bounce_order(bounce);
        return status == STATUS_OK ? fence_wait(&bounce->only.buffer.fence) : status;
    }
    return buffer_await_application(&bounce->only.buffer);
}

static enum status open_direct(struct recv_stage *stage, enum senders senders)
{
    stage->maybe_direct = stage->account != NULL;
    stopwatch_resume(&stage->bounce.watch);
    enum status status = await_application(stage, senders);
    stopwatch_pause(&stage->bounce.watch);
    return status;
}

enum status recv_stage_open(struct recv_stage *stage, const struct transfer *transfer, enum senders senders,
                            struct transfer *wire)
{
    struct bounce *bounce = &stage->bounce;
    enum status status = bounce_add_bound(bounce, transfer->buf, transfer->count, transfer->type, FLOW_OUT);
    if (status != STATUS_OK || bounce->only.buffer.place == BUFFER_HOST)
        return status;
    bounce_charge(bounce, stage->account);
    enum route route = choose(stage, transfer, senders);
    if (route == ROUTE_DIRECT)
        return open_direct(stage, senders);
    if ((status = bounce_order(bounce)) != STATUS_OK)
        return status;

    struct bytes *bytes = &stage->wire;
    status = route == ROUTE_STAGE ? take_host(bounce, senders != SENDERS_FAR, bytes)
                                  : bytes_describe(bounce->only.buffer.bytes, bytes);
    if (status == STATUS_OK)
        *wire = *TRANSFER(bounce->packed, bytes->count, bytes->type, wire->peer, wire->tag, wire->comm);
    return status;
}

void recv_stage_posted(struct recv_stage *stage)
{
    bytes_release(&stage->wire);
}

static bool step_token(struct progress_op *op)
{
    struct recv_stage *stage = PROGRESS_OWNER(op, struct recv_stage, op);
    stopwatch_resume(&stage->bounce.watch);
    bool finished = !stage->held && node_recv_step(&stage->incoming, &stage->bounce.only.buffer, &op->outcome);
    stopwatch_pause(&stage->bounce.watch);
    op->awaited = stage->incoming.pulled;
    return finished;
}

static _Thread_local const struct recv_stage *lacking;

bool recv_stage_lacked_pieces(const struct recv_stage *stage)
{
    bool lacked = lacking == stage;
    lacking = NULL;
    return lacked;
}

static bool step_pieces(struct progress_op *op)
{
    struct recv_stage *stage = PROGRESS_OWNER(op, struct recv_stage, op);
    lacking = stage;
    if (!pipeline_recv_has_verdict(&stage->pieces, &op->outcome)) /* the sender's GPU work is not the shim's time */
        return false;
    stopwatch_resume(&stage->bounce.watch);
    bool finished =
        pipeline_recv_step(&stage->pieces, &stage->bounce.only.buffer, stage->bytes, stage->held, &op->outcome);
    lacking = pipeline_recv_awaits_pieces(&stage->pieces) ? stage : NULL;
    stopwatch_pause(&stage->bounce.watch);
    return finished;
}

/* A host buffer is opened only now that it is known to need the shim. */
static void begin_token(struct recv_stage *stage, const struct transfer *transfer, struct posted_recv *posted)
{
    struct token token = posted->token;
    if (token.record)
        node_recv_open(&stage->incoming, token.record);
    if (token.record && stage->account)
        stage->account->grounds = (struct grounds){0}; /* they were for a message from another node */
    if (stage->bounce.piece_count == 0 && transfer->count > 0)
        outcome_note(&stage->op.outcome,
                     bounce_add(&stage->bounce, transfer->buf, transfer->count, transfer->type, 0, FLOW_OUT));
    size_t length = token.record ? stage->incoming.length : token.landing->length;
    size_t capacity = stage->bounce.only.buffer.bytes;
    stage->truncated = length > capacity;
    stage->bytes = stage->truncated ? capacity : length;
    PMPI_Status_set_elements_x(&posted->status, MPI_BYTE,
                               (MPI_Count)(quirks.reports_sent_length ? length : stage->bytes));
    if (token.record && stage->bytes >= PIN_ON_EVIDENCE_MIN)
        staged_in_a_row = 0;
    stage->pieces.landing = token.landing;
    progress_start(&stage->op, token.record ? step_token : step_pieces);
}

static size_t bytes_received(const struct posted_recv *posted, size_t capacity)
{
    int cancelled = 0;
    if (posted->rc != MPI_SUCCESS && !error_is(posted->rc, MPI_ERR_TRUNCATE))
        return 0;
    PMPI_Test_cancelled(&posted->status, &cancelled);
    size_t bytes = cancelled ? 0 : bytes_in_status(&posted->status);
    return bytes < capacity ? bytes : capacity;
}

static bool step_bounced(struct progress_op *op)
{
    struct recv_stage *stage = PROGRESS_OWNER(op, struct recv_stage, op);
    enum status status;
    if (stage->held || !bounce_upload_step(&stage->bounce, 0, stage->bytes, &status))
        return false;
    outcome_note(&op->outcome, status);
    return true;
}

/* A sender on another node has asked for a landing ahead of such a message. */
static void note_large_staged(const struct posted_recv *posted, const struct transfer *transfer, size_t bytes)
{
    if (bytes >= PIN_ON_EVIDENCE_MIN && posted->local && comm_is_near(posted->comm, transfer->peer) &&
        staged_in_a_row < PIN_EVIDENCE)
        staged_in_a_row++;
    if (bytes >= SPECULATION_MIN && posted->comm->remote.reachable)
        LOCKED(remote_collect());
}

static void explain_staged(struct account *account, size_t bytes)
{
    if (!account->grounds.reasons[0])
        account_reason(account, SENDERS_CHOICE);
    if (bytes < PIPELINE_MIN)
        account->grounds.slowdowns &= ~slowdowns_of_pipeline();
}

void recv_stage_begin(struct recv_stage *stage, const struct transfer *transfer, struct posted_recv *posted)
{
    size_t capacity = stage->bounce.only.buffer.bytes;
    if (token_exists(posted->token)) {
        begin_token(stage, transfer, posted);
    } else if (stage->bounce.packed && (stage->bytes = bytes_received(posted, capacity))) {
        stage->truncated = bytes_in_status(&posted->status) > capacity;
        note_large_staged(posted, transfer, stage->bytes);
        if (stage->account)
            explain_staged(stage->account, stage->bytes);
        progress_start(&stage->op, step_bounced);
    } else if (stage->maybe_direct && (stage->bytes = bytes_received(posted, capacity))) {
        stopwatch_resume(&stage->bounce.watch);
        report_transfer(stage->account, REPORT_DIRECT, stage->bytes, stage->bounce.watch.start);
    }
}

int recv_stage_end(struct recv_stage *stage)
{
    enum report_route route = stage->pieces.landing    ? REPORT_STAGED
                              : stage->incoming.pulled ? REPORT_IPC
                                                       : REPORT_SHARED;
    if ((stage->incoming.record || stage->pieces.landing) && stage->bytes) {
        stopwatch_resume(&stage->bounce.watch);
        report_transfer(stage->account, route, stage->bytes, stage->bounce.watch.start);
        account_reason(route == REPORT_SHARED ? stage->account : NULL, SENDERS_CHOICE);
    }
    if (stage->pieces.landing)
        LOCKED(remote_offer_again(stage->pieces.landing));
    stage->pieces.landing = NULL;
    enum status status = outcome_take(&stage->op.outcome);
    return status != STATUS_OK ? error_explain(status) : stage->truncated ? MPI_ERR_TRUNCATE : MPI_SUCCESS;
}
