#include "mpi/p2p/send.h"

#include "base/message.h"
#include "base/report.h"
#include "base/tuning.h"
#include "mpi/core/comm.h"
#include "mpi/core/error.h"
#include "mpi/core/lock.h"
#include "mpi/core/quiet.h"
#include "mpi/core/request.h"
#include "mpi/datatype/bytes.h"
#include "mpi/datatype/type.h"
#include "mpi/route/quirks.h"
#include "mpi/route/route.h"
#include "node/sharing.h"
#include "real.h"

_Static_assert(sizeof(struct send) <= REQUEST_STORAGE, "a send lives in its request");

enum cause { FOR_NOTHING, FOR_DEVICE, FOR_COPY };

/* When the call that starts a send waits for it. Only one that does so at once may block in the MPI. */
enum waiting { WAITS_NEVER, WAITS_LATER, WAITS_AT_ONCE };

static inline __attribute__((always_inline)) int real_send(enum send_mode mode, const struct transfer *wire,
                                                           bool blocking, MPI_Request *inner)
{
#define BY_MODE(standard, buffered, synchronous, ready)                                                                \
    (mode == SEND_BUFFERED      ? real.buffered                                                                        \
     : mode == SEND_SYNCHRONOUS ? real.synchronous                                                                     \
     : mode == SEND_READY       ? real.ready                                                                           \
                                : real.standard)
    const struct transfer *w = wire;
    if (transfer_is_large(wire) && blocking)
        return BY_MODE(Send_c, Bsend_c, Ssend_c, Rsend_c)(w->buf, w->count, w->type, w->peer, w->tag, w->comm);
    if (transfer_is_large(wire))
        return BY_MODE(Isend_c, Ibsend_c, Issend_c, Irsend_c)(w->buf, w->count, w->type, w->peer, w->tag, w->comm,
                                                              inner);
    if (blocking)
        return BY_MODE(Send, Bsend, Ssend, Rsend)(w->buf, (int)w->count, w->type, w->peer, w->tag, w->comm);
    return BY_MODE(Isend, Ibsend, Issend, Irsend)(w->buf, (int)w->count, w->type, w->peer, w->tag, w->comm, inner);
#undef BY_MODE
}

struct neighbour *send_neighbour(const struct transfer *transfer, struct communicator **comm)
{
    *comm = comm_find(transfer->comm);
    return transfer->tag >= 0 ? comm_neighbour(*comm, transfer->peer) : NULL;
}

static inline __attribute__((always_inline)) int send_host(enum send_mode mode, const struct transfer *transfer,
                                                           bool blocking, MPI_Request *inner)
{
    struct communicator *comm;
    struct neighbour *to = send_empty_to(transfer, &comm);
    if (to)
        handover_note_empty_sent(to, transfer->tag, false);
    return real_send(mode, transfer, blocking, inner);
}

static inline enum cause cause_for(enum send_mode mode, const struct transfer *transfer)
{
    if (transfer_on_device(transfer))
        return FOR_DEVICE;
    return mode == SEND_FROM_COPY && transfer->peer != MPI_PROC_NULL && transfer->count > 0 &&
                   type_is_set(transfer->type) && !type_is_empty(transfer->count, transfer->type)
               ? FOR_COPY
               : FOR_NOTHING;
}

static void release(void *owner)
{
    struct send *send = owner;
    bounce_close(&send->bounce);
    comm_release(send->comm);
}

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

static bool step(struct progress_op *op)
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
    report_transfer(send->reported = route_table[route].reported, bytes, began);
    if (!sending->awaited && node_send_only_asks(&send->outgoing))
        progress_defer(&send->op, step);
    else
        progress_start(&send->op, step);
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

/* If the MPI is to have a mirror, this points `wire` at it. */
static enum status take_host(struct bounce *bounce, struct transfer *wire)
{
    const struct buffer *buffer = &bounce->only.buffer;
    struct block block = block_of(buffer, wire->count, wire->type);
    enum status status = bounce_take_host(bounce, buffer->bytes, true);
    return status == STATUS_OK && needs_layout(buffer, wire) ? bounce_take_mirror(bounce, &block, 1, &wire->buf)
                                                             : status;
}

/* The download ends before the send is posted, or a later send could overtake this one. */
static int send_bounced(struct sending *sending, enum route route)
{
    struct bounce *bounce = &sending->send->bounce;
    struct transfer wire = *sending->transfer;
    struct bytes bytes = {0};
    enum status status = route == ROUTE_STAGE ? take_host(bounce, &wire) : STATUS_OK;
    if (status == STATUS_OK)
        status = bounce_download(bounce, BOUNCE_ALL);
    if (status == STATUS_OK && !bounce->mirror.memory.data &&
        (status = bytes_describe(bounce->only.buffer.bytes, &bytes)) == STATUS_OK)
        wire = *TRANSFER(bounce->packed, bytes.count, bytes.type, wire.peer, wire.tag, wire.comm);
    if (status != STATUS_OK)
        return error_raise(wire.comm, status);
    int rc = real_send(sending->mode, &wire, sending->blocking, &sending->send->inner);
    bytes_release(&bytes);
    return rc;
}

static const char *open_on_node(struct sending *sending, const char *(*take)(struct node_send *))
{
    if (!node_send_open(&sending->send->outgoing, sending->to->local_rank, &sending->send->bounce.only.buffer))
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
        refusal = "this MPI may complete the receive of a synchronous send too late";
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

static int send_buffer(struct sending *sending)
{
    struct send *send = sending->send;
    const struct transfer *transfer = sending->transfer;
    const struct buffer *buffer = &send->bounce.only.buffer;
    enum status status = bounce_add(&send->bounce, transfer->buf, transfer->count, transfer->type, 0, FLOW_IN);
    if (status != STATUS_OK)
        return error_raise(transfer->comm, status);
    if (buffer->place == BUFFER_HOST)
        return send_bounced(sending, ROUTE_STAGE);

    struct route_choice choice = {.facts = {.operation = OPERATION_SEND,
                                            .buffered = sending->mode == SEND_BUFFERED,
                                            .needs_layout = needs_layout(buffer, transfer),
                                            .overwritten = sending->mode == SEND_FROM_COPY}};
    if (describe_peer(sending, buffer->bytes, &choice) && (status = bounce_order(&send->bounce)) != STATUS_OK)
        return error_raise(transfer->comm, status);
    enum route route = route_choose(&choice, buffer);
    for (const char *refusal; steps[route].open && (refusal = steps[route].open(sending));)
        route = route_refuse(&choice, refusal);
    int rc = steps[route].send(sending, route);
    if (sending->late_refusal) {
        refuse_tokens(&choice, sending->late_refusal);
        route = route_refuse(&choice, choice.refusals[route]);
        rc = steps[route].send(sending, route);
    }
    if (rc == MPI_SUCCESS)
        route_taken(&choice, transfer->comm, transfer->peer);
    return rc;
}

static int begin(struct send *send, enum cause cause, enum send_mode mode, const struct transfer *transfer,
                 enum waiting waiting)
{
    bool blocking = waiting == WAITS_AT_ONCE;
    *send = (struct send){.inner = MPI_REQUEST_NULL, .buffered = mode == SEND_BUFFERED};
    struct sending sending = {
        .send = send, .mode = mode, .transfer = transfer, .blocking = blocking, .awaited = waiting != WAITS_NEVER};
    int rc;
    UNDO_IF_THROWN(release, send,
                   rc = cause == FOR_NOTHING ? send_host(mode, transfer, blocking, &send->inner)
                                             : send_buffer(&sending));
    if (rc != MPI_SUCCESS)
        release(send);
    return rc;
}

int send_begin(struct send *send, enum send_mode mode, const struct transfer *transfer)
{
    return begin(send, FOR_DEVICE, mode, transfer, WAITS_NEVER);
}

/* Until the token has gone, the receiver cannot pull, and the wait for it has not begun. */
static enum progress poll_data(struct send *send)
{
    if (!progress_poll(&send->op))
        return PROGRESS_MOVING;
    if (send->inner != MPI_REQUEST_NULL && !send->freed)
        return PROGRESS_WAITING;
    enum node_send_state state = node_send_poll(&send->outgoing, send->freed, &send->op.outcome);
    if (state == NODE_SEND_SPILLS)
        progress_start(&send->op, step);
    else if (state == NODE_SEND_AWAITS_PULL)
        progress_mpi();
    return state == NODE_SEND_DONE ? PROGRESS_DONE : state == NODE_SEND_SPILLS ? PROGRESS_MOVING : PROGRESS_WAITING;
}

enum progress send_poll(void *owner, int *rc, MPI_Status *status)
{
    struct send *send = owner;
    if (send->inner != MPI_REQUEST_NULL) {
        int done = 0;
        send->rc = send->silent ? quiet_test(&send->inner, &done, &send->status)
                                : real.Test(&send->inner, &done, &send->status);
        if (done || send->rc != MPI_SUCCESS)
            send->inner = MPI_REQUEST_NULL;
    }
    enum progress progress = poll_data(send);
    if (send->inner != MPI_REQUEST_NULL)
        return PROGRESS_WAITING;
    if (progress != PROGRESS_DONE)
        return progress;
    if (send->bounce.watch.start && send->is_token) {
        stopwatch_resume(&send->bounce.watch);
        report_more_time(send->reported, send->bounce.watch.start);
    }
    enum status result = outcome_take(&send->op.outcome);
    if (result != STATUS_OK && send->silent)
        message_log(LOG_WARN, "the send of an exchange was lost along with its receive: %s", status_cause());
    *rc = result == STATUS_OK || send->silent ? send->rc : comm_raise(send->comm, result);
    *status = send->status;
    release(send);
    return PROGRESS_DONE;
}

/* An MPI that cancels a message to oneself does so at once. Under the lock, no receive can take the record meanwhile.
 */
static int cancel_own_token(struct send *send)
{
    int done = 0, cancelled = 0, rc = real.Cancel(&send->inner);
    if (rc == MPI_SUCCESS && (rc = real.Test(&send->inner, &done, &send->status)) == MPI_SUCCESS && done)
        PMPI_Test_cancelled(&send->status, &cancelled);
    if (cancelled)
        node_send_call_back(&send->outgoing);
    return rc;
}

/* A token for another rank cannot be called back, as a later one may by then have been given its record. */
int send_cancel(void *owner)
{
    struct send *send = owner;
    int rc = MPI_SUCCESS;
    if (send->inner == MPI_REQUEST_NULL)
        return rc;
    if (!send->is_token)
        return real.Cancel(&send->inner);
    if (node_send_is_to_self(&send->outgoing)) {
        progress_wait(&send->op);
        LOCKED(rc = cancel_own_token(send));
    }
    return rc;
}

/*
 * The application may now learn by any means that the data has arrived, and free the buffer with the grant in use. So
 * the data is copied out at once, or if it is behind GPU work, in the first call that finds that over. A buffered
 * send cannot be left so: detaching the buffer, which holds only its token, would tell that it is complete.
 */
bool send_detach(void *owner)
{
    struct send *send = owner;
    send->freed = true;
    while ((!send->behind_work || send->buffered) && poll_data(send) != PROGRESS_DONE)
        progress_turn();
    return false;
}

static int see_through(struct send *send)
{
    int rc;
    MPI_Status ignored;
    progress_wait(&send->op);
    while (send_poll(send, &rc, &ignored) != PROGRESS_DONE)
        progress_turn();
    return rc;
}

/* A blocking send is on the stack, so no exception may leave it unfinished. */
static void undo_wait(void *send)
{
    see_through(send);
}

static __attribute__((noinline)) int block_in_shim(enum cause cause, enum send_mode mode,
                                                   const struct transfer *transfer)
{
    struct send send;
    int rc = begin(&send, cause, mode, transfer, WAITS_AT_ONCE);
    if (rc == MPI_SUCCESS)
        UNDO_IF_THROWN(undo_wait, &send, rc = see_through(&send));
    return rc;
}

int send_blocking(enum send_mode mode, const struct transfer *transfer)
{
    enum cause cause = cause_for(mode, transfer);
    return cause == FOR_NOTHING ? send_host(mode, transfer, true, NULL) : block_in_shim(cause, mode, transfer);
}

/* When nothing is left for the shim to do, the application can have the MPI's own request: but never a token's, which
 * it could cancel. */
static bool is_finished_with(struct send *send)
{
    int done = 0;
    if (send->is_token || !send->bounce.packed)
        return !send->is_token;
    return real.Request_get_status(send->inner, &done, MPI_STATUS_IGNORE) == MPI_SUCCESS && done;
}

static const struct request_kind kind = {
    .poll = send_poll, .only_sends = true, .cancel = send_cancel, .detach = send_detach};

bool send_has_copied(MPI_Request handle)
{
    void *send;
    return !request_find(handle, &kind, &send, &handle) || progress_poll(&((struct send *)send)->op);
}

void send_silence(MPI_Request handle)
{
    void *send;
    if (request_find(handle, &kind, &send, &handle))
        ((struct send *)send)->silent = true;
}

static __attribute__((noinline)) int start_in_shim(enum cause cause, enum send_mode mode,
                                                   const struct transfer *transfer, enum waiting waiting,
                                                   MPI_Request *handle)
{
    struct request *request;
    enum status status = request_reserve(&request);
    if (status != STATUS_OK)
        return error_raise(transfer->comm, status);
    struct send *send = (struct send *)request->storage;
    int rc;
    UNDO_IF_THROWN(request_undo_reserve, request, rc = begin(send, cause, mode, transfer, waiting));
    if (rc == MPI_SUCCESS && !is_finished_with(send)) {
        request_adopt(request, &kind, send, false, handle);
        return rc;
    }
    if (rc == MPI_SUCCESS) {
        *handle = send->inner;
        release(send);
    }
    request_abandon(request);
    return rc;
}

static inline int start(enum send_mode mode, const struct transfer *transfer, enum waiting waiting, MPI_Request *handle)
{
    enum cause cause = handle ? cause_for(mode, transfer) : FOR_NOTHING;
    return cause == FOR_NOTHING ? send_host(mode, transfer, false, handle)
                                : start_in_shim(cause, mode, transfer, waiting, handle);
}

int send_nonblocking(enum send_mode mode, const struct transfer *transfer, MPI_Request *handle)
{
    return start(mode, transfer, WAITS_NEVER, handle);
}

int send_awaited(enum send_mode mode, const struct transfer *transfer, MPI_Request *handle)
{
    return start(mode, transfer, WAITS_LATER, handle);
}
