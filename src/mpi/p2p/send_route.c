#include "mpi/p2p/send_route.h"

#include "base/report.h"
#include "base/tuning.h"
#include "cuda/waiter_moves.h"
#include "mpi/core/error.h"
#include "mpi/core/lock.h"
#include "mpi/core/request.h"
#include "mpi/core/undo.h"
#include "mpi/datatype/bytes.h"
#include "mpi/p2p/speculation.h"
#include "mpi/route/quirks.h"
#include "mpi/route/route.h"
#include "node/sharing.h"

/* What the steps of a route are given. */
struct sending {
    struct send *send;
    enum send_mode mode;
    const struct transfer *transfer;
    bool blocking, awaited;
    struct neighbour *to;
    const char *late_refusal; /* why a route that was open could not be taken after all */
};

static void withdraw_and_unlock(void *outgoing)
{
    node_send_withdraw(outgoing);
    lock_drop();
}

/*
 * The record and its token go out as one step, so that other threads' records are in the order of their tokens. One of
 * them may have sent a zero-length message since the route was chosen.
 */
static int send_with_record(struct sending *sending, enum send_mode mode)
{
    struct send *send = sending->send;
    const struct transfer *transfer = sending->transfer;
    int rc = MPI_SUCCESS;
    lock_take();
    sending->late_refusal = lock_needed ? handover_refusal(send->comm, sending->to, transfer->tag) : NULL;
    if ((send->is_token = !sending->late_refusal)) {
        node_send_publish(&send->outgoing, (struct envelope){send->comm->id, send->comm->own_rank, transfer->tag});
        const struct transfer *token = TRANSFER(NULL, 0, MPI_BYTE, transfer->peer, transfer->tag, transfer->comm);
        UNDO_IF_THROWN(withdraw_and_unlock, &send->outgoing, rc = real_send(mode, token, false, &send->inner));
    }
    if (rc != MPI_SUCCESS)
        node_send_withdraw(&send->outgoing);
    lock_drop();
    if (sending->late_refusal)
        node_send_close(&send->outgoing);
    return rc;
}

bool send_step(struct progress_op *op)
{
    struct send *send = PROGRESS_OWNER(op, struct send, op);
    stopwatch_resume(&send->bounce.watch);
    bool finished = node_send_step(&send->outgoing, &op->outcome);
    stopwatch_pause(&send->bounce.watch);
    atomic_store_explicit(&send->behind_work, send->bounce.only.buffer.fence.events != NULL, memory_order_relaxed);
    op->awaited = !finished && node_send_is_awaited(&send->outgoing);
    return finished;
}

/* The token goes at once, and keeps the message's place in the order. The data follows it. */
static int send_token(struct sending *sending, enum route route)
{
    struct send *send = sending->send;
    const struct transfer *transfer = sending->transfer;
    size_t bytes = send->bounce.only.buffer.bytes;
    uint64_t began = report_start();
    enum status status = node_send_begin(&send->outgoing);
    if (status != STATUS_OK)
        return error_raise(transfer->comm, status);
    bool awaits_receive = send->outgoing.granted && bytes > EAGER_MAX && !quirks.no_synchronous_tokens;
    int rc = send_with_record(sending, awaits_receive ? SEND_SYNCHRONOUS : sending->mode);
    if (rc != MPI_SUCCESS || sending->late_refusal)
        return rc;
    report_transfer(send->account, send->reported = route_table[route].reported, bytes, began);
    if (!sending->awaited && node_send_only_asks(&send->outgoing))
        progress_defer(&send->op, send_step);
    else
        progress_start(&send->op, send_step);
    return MPI_SUCCESS;
}

static void withdraw_pipeline_and_unlock(void *pipeline)
{
    pipeline_withdraw(pipeline);
    lock_drop();
}

/* As send_with_record. */
static int send_with_note(struct sending *sending)
{
    struct send *send = sending->send;
    const struct transfer *transfer = sending->transfer;
    const struct transfer *token = TRANSFER(NULL, 0, MPI_BYTE, transfer->peer, transfer->tag, transfer->comm);
    int rc = MPI_SUCCESS;
    lock_take();
    sending->late_refusal = pipeline_publish(send->pipeline);
    if ((send->is_token = !sending->late_refusal))
        UNDO_IF_THROWN(withdraw_pipeline_and_unlock, send->pipeline,
                       rc = real_send(sending->mode, token, false, &send->inner));
    if (rc != MPI_SUCCESS)
        pipeline_withdraw(send->pipeline);
    lock_drop();
    return rc;
}

static bool step_pipeline(struct progress_op *op)
{
    struct send *send = PROGRESS_OWNER(op, struct send, op);
    stopwatch_resume(&send->bounce.watch);
    bool finished = pipeline_step(send->pipeline, &op->outcome);
    stopwatch_pause(&send->bounce.watch);
    return finished;
}

static void finish_steps(void *op)
{
    progress_wait(op);
}

/* The helper thread cannot post the pieces, so they are not left to a later call. */
static int send_pipelined(struct sending *sending, enum route route)
{
    struct send *send = sending->send;
    uint64_t began = report_start();
    enum status status = pipeline_begin(send->pipeline);
    int rc = status == STATUS_OK ? send_with_note(sending) : error_raise(sending->transfer->comm, status);
    if (rc != MPI_SUCCESS || sending->late_refusal) {
        pipeline_close(send->pipeline);
        send->pipeline = NULL;
        return rc;
    }
    report_transfer(send->account, send->reported = route_table[route].reported, send->bounce.only.buffer.bytes, began);
    progress_start(&send->op, step_pipeline);
    if (!sending->awaited)
        UNDO_IF_THROWN(finish_steps, &send->op, finish_steps(&send->op));
    return MPI_SUCCESS;
}

static int send_direct(struct sending *sending, enum route route)
{
    (void)route;
    enum status status = bounce_await(&sending->send->bounce);
    return status == STATUS_OK ? real_send(sending->mode, sending->transfer, sending->blocking, &sending->send->inner)
                               : error_raise(sending->transfer->comm, status);
}

static bool needs_layout(const struct buffer *buffer, const struct transfer *transfer)
{
    struct block block = block_of(buffer, transfer->count, transfer->type);
    return mirror_needed(&block, 1, false);
}

static enum status take_host(struct bounce *bounce, const struct transfer *transfer)
{
    const struct buffer *buffer = &bounce->only.buffer;
    struct block block = block_of(buffer, transfer->count, transfer->type);
    enum status status = bounce_take_host(bounce, buffer->bytes, true);
    return status == STATUS_OK && needs_layout(buffer, transfer)
               ? bounce_take_mirror(bounce, &block, 1, false, &(void *){transfer->buf})
               : status;
}

/* Earlier messages get on only while the MPI is driven, which a wait in the driver would not do. */
static enum status download(struct bounce *bounce)
{
    if (!bounce->moving && (bounce->only.buffer.bytes < OVERLAPPED_DOWNLOAD_MIN || !request_any()))
        return bounce_download(bounce, BOUNCE_ALL);
    enum status status = bounce_order(bounce);
    while (status == STATUS_OK && !bounce_download_step(bounce, &status))
        progress_mpi();
    return status;
}

/* The download ends before the send is posted, or a later send could overtake this one. */
static int send_bounced(struct sending *sending, enum route route)
{
    struct bounce *bounce = &sending->send->bounce;
    struct transfer wire = *sending->transfer;
    struct bytes bytes = {0};
    enum status status = route == ROUTE_STAGE && !bounce->packed ? take_host(bounce, &wire) : STATUS_OK;
    bounce->followed = bounce->only.buffer.bytes <= WAITER_BYTES_MAX;
    if (status == STATUS_OK)
        status = download(bounce);
    if (sending->blocking || !sending->awaited)
        waiter_keep();
    if (bounce->mirror.memory.data)
        wire.buf = address_step(wire.buf, bounce->mirror.shift, 1);
    else if (status == STATUS_OK && (status = bytes_describe(bounce->only.buffer.bytes, &bytes)) == STATUS_OK)
        wire = *TRANSFER(bounce->packed, bytes.count, bytes.type, wire.peer, wire.tag, wire.comm);
    if (status != STATUS_OK)
        return error_raise(wire.comm, status);
    int rc = real_send(sending->mode, &wire, sending->blocking, &sending->send->inner);
    bytes_release(&bytes);
    return rc;
}

static const char *open_on_node(struct sending *sending, const char *(*take)(struct node_send *))
{
    if (!node_send_open(&sending->send->outgoing, sending->to->local_rank, &sending->send->bounce.only.buffer,
                        FOR_MESSAGE))
        return "too many messages on this node have yet to be received";
    const char *refusal = take(&sending->send->outgoing);
    if (refusal)
        node_send_close(&sending->send->outgoing);
    return refusal;
}

static const char *open_self(struct sending *sending)
{
    return open_on_node(sending, node_send_by_self);
}

static const char *open_pull(struct sending *sending)
{
    return open_on_node(sending, node_send_by_pull);
}

static const char *open_arena(struct sending *sending)
{
    return open_on_node(sending, node_send_by_arena);
}

static const char *open_slot(struct sending *sending)
{
    return open_on_node(sending, node_send_by_slot);
}

/* Staging is the quicker, so this is only for a send that staging would keep waiting. */
static const char *open_spill(struct sending *sending)
{
    enum status status;
    if (sending->awaited)
        return "its call waits for it anyway";
    if (fence_passed(&sending->send->bounce.only.buffer.fence, &status))
        return "no GPU work is ahead of it";
    return open_on_node(sending, node_send_by_spill);
}

static const char *open_direct_packed(struct sending *sending)
{
    return bounce_take_device(&sending->send->bounce) == STATUS_OK ? NULL : ROUTE_NO_SCRATCH;
}

#define NO_SYNCHRONOUS_TOKENS "this MPI may complete the receive of a synchronous send too late"

static const char *open_across_nodes(struct sending *sending, bool speculative)
{
    struct send *send = sending->send;
    const struct transfer *transfer = sending->transfer;
    if (sending->mode == SEND_SYNCHRONOUS && quirks.no_synchronous_tokens)
        return NO_SYNCHRONOUS_TOKENS;
    if (!handover_is_awake())
        return "this rank has no part in its node's transport";
    if (!send->comm)
        comm_retain(send->comm = comm_find(transfer->comm));
    return pipeline_open(send->comm, transfer->peer, transfer->tag, &send->bounce.only.buffer, speculative,
                         &send->pipeline);
}

/* The verdict is a synchronous send. */
static const char *open_speculative(struct sending *sending)
{
    const char *refusal = quirks.no_synchronous_tokens ? "" : speculation_admit(&sending->send->bounce.only.buffer);
    return refusal ? refusal : open_across_nodes(sending, true);
}

static const char *open_pipeline(struct sending *sending)
{
    return open_across_nodes(sending, false);
}

/* A send's steps on each route. `open`, if any, takes what the route needs, or says why it cannot. */
static const struct {
    const char *(*open)(struct sending *sending);
    int (*send)(struct sending *sending, enum route route);
} steps[ROUTES] = {
    [ROUTE_SELF] = {open_self, send_token},
    [ROUTE_PULL] = {open_pull, send_token},
    [ROUTE_ARENA] = {open_arena, send_token},
    [ROUTE_SLOT] = {open_slot, send_token},
    [ROUTE_SPILL] = {open_spill, send_token},
    [ROUTE_DIRECT] = {NULL, send_direct},
    [ROUTE_DIRECT_PACKED] = {open_direct_packed, send_bounced},
    [ROUTE_SPECULATIVE] = {open_speculative, send_pipelined},
    [ROUTE_PIPELINE] = {open_pipeline, send_pipelined},
    [ROUTE_STAGE] = {NULL, send_bounced},
};

/* The reason is given once. */
static void refuse_tokens(struct route_choice *choice, const char *why)
{
    for (enum route route = 0; route < ROUTES; route++)
        if (steps[route].send == send_token)
            choice->refusals[route] = route == ROUTE_SLOT || !why ? why : "";
}

/* True if that peer may be sent a token. */
static bool describe_peer(struct sending *sending, size_t bytes, struct route_choice *choice)
{
    struct route_facts *facts = &choice->facts;
    struct communicator *comm;
    handover_wake();
    if (!handover_is_awake() || !(sending->to = send_neighbour(sending->transfer, &comm)))
        return false;
    int receiver = sending->to->local_rank;
    lock_take();
    const char *refusal = handover_refusal(comm, sending->to, sending->transfer->tag);
    lock_drop();
    if (sending->mode == SEND_SYNCHRONOUS && quirks.no_synchronous_tokens)
        refusal = NO_SYNCHRONOUS_TOKENS;
    refuse_tokens(choice, refusal);
    facts->on_node = true;
    if (refusal)
        return false;
    comm_retain(sending->send->comm = comm);
    facts->to_self = sending->to->rank == comm->own_rank;
    facts->peer_has_gpu = sharing_has_gpu(receiver);
    facts->time_sliced = facts->peer_has_gpu && sharing_time_sliced(receiver);
    facts->backing_off = node_send_backs_off(receiver, bytes);
    return true;
}

static struct route_choice describe_send(const struct sending *sending)
{
    struct communicator *comm;
    bool large = sending->send->bounce.only.buffer.bytes >= SPECULATION_MIN;
    return (struct route_choice){
        .account = sending->send->account,
        .facts = {.operation = OPERATION_SEND,
                  .remote_tokens =
                      large && !send_neighbour(sending->transfer, &comm) && send_may_pipeline(sending->transfer, comm),
                  .buffered = sending->mode == SEND_BUFFERED,
                  .needs_layout = needs_layout(&sending->send->bounce.only.buffer, sending->transfer),
                  .overwritten = sending->mode == SEND_FROM_COPY}};
}

static enum status open_buffer(struct send *send, const struct transfer *transfer)
{
    enum status status = bounce_add(&send->bounce, transfer->buf, transfer->count, transfer->type, 0, FLOW_IN);
    bounce_charge(&send->bounce, send->account);
    return status;
}

bool send_download_ahead(struct send *send, enum send_mode mode, const struct transfer *transfer)
{
    struct bounce *bounce = &send->bounce;
    struct buffer *buffer = &bounce->only.buffer;
    if (open_buffer(send, transfer) != STATUS_OK || buffer->place != BUFFER_DEVICE)
        return false;
    struct route_choice choice = describe_send(&(struct sending){.send = send, .mode = mode, .transfer = transfer});
    enum status status;
    choice.refusals[ROUTE_SPECULATIVE] = ""; /* only the first could be, and the others would lose their batch */
    if (route_choose(&choice, buffer) != ROUTE_STAGE || take_host(bounce, transfer) != STATUS_OK ||
        bounce_order(bounce) != STATUS_OK)
        return false;
    while (!bounce_download_step(bounce, &status) && !bounce->moving)
        progress_mpi();
    if (bounce->moving)
        route_taken(&choice, transfer->comm, transfer->peer);
    return bounce->moving;
}

/* Gives NULL and sets `*rc`, or says why the send cannot go that way. */
static const char *try_route(struct sending *sending, enum route route, int *rc)
{
    sending->late_refusal = NULL;
    const char *refusal = steps[route].open ? steps[route].open(sending) : NULL;
    if (refusal)
        return refusal;
    *rc = steps[route].send(sending, route);
    return sending->late_refusal;
}

static int send_buffer(struct sending *sending)
{
    struct send *send = sending->send;
    const struct transfer *transfer = sending->transfer;
    const struct buffer *buffer = &send->bounce.only.buffer;
    enum status status = send->bounce.moving ? STATUS_OK : open_buffer(send, transfer);
    if (status != STATUS_OK)
        return error_raise(transfer->comm, status);
    if (buffer->place == BUFFER_HOST || send->bounce.moving)
        return send_bounced(sending, ROUTE_STAGE);

    struct route_choice choice = describe_send(sending);
    if (describe_peer(sending, buffer->bytes, &choice) && (status = bounce_order(&send->bounce)) != STATUS_OK)
        return error_raise(transfer->comm, status);
    int rc;
    enum route route = route_choose(&choice, buffer);
    for (const char *refusal; (refusal = try_route(sending, route, &rc)); route = route_refuse(&choice, refusal))
        if (sending->late_refusal && choice.facts.on_node)
            refuse_tokens(&choice, refusal);
    if (rc == MPI_SUCCESS)
        route_taken(&choice, transfer->comm, transfer->peer);
    return rc;
}

int send_by_route(struct send *send, enum send_mode mode, const struct transfer *transfer, enum send_waiting waiting)
{
    return send_buffer(&(struct sending){.send = send,
                                         .mode = mode,
                                         .transfer = transfer,
                                         .blocking = waiting == WAITS_AT_ONCE,
                                         .awaited = waiting != WAITS_NEVER});
}
