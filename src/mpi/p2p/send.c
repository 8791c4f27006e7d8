#include "mpi/p2p/send.h"

#include "base/clock.h"
#include "base/report.h"
#include "base/trace.h"
#include "base/tuning.h"
#include "mpi/core/comm.h"
#include "mpi/core/error.h"
#include "mpi/core/handle_ref.h"
#include "mpi/core/local_peer.h"
#include "mpi/core/lock.h"
#include "mpi/core/request.h"
#include "mpi/core/wait.h"
#include "mpi/datatype/bytes.h"
#include "mpi/datatype/type.h"
#include "mpi/route/route.h"
#include "mpi/stage/mirror.h"
#include "real.h"

_Static_assert(sizeof(struct send) <= REQUEST_STORAGE, "a send lives in its request");

enum cause { FOR_NOTHING, FOR_NO_BYTES, FOR_DEVICE, FOR_COPY };

static int real_send(enum send_mode mode, const struct transfer *wire, bool blocking, MPI_Request *inner)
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

static bool find_local_peer(const struct transfer *transfer, struct local_peer *peer)
{
    return transfer->peer >= 0 && transfer->tag >= 0 && comm_local_peer(transfer->comm, transfer->peer, peer);
}

static enum cause cause_for(enum send_mode mode, const struct transfer *transfer)
{
    struct local_peer peer;
    if (transfer_on_device(transfer))
        return FOR_DEVICE;
    if (type_is_empty(transfer->count, transfer->type))
        return find_local_peer(transfer, &peer) ? FOR_NO_BYTES : FOR_NOTHING;
    return mode == SEND_FROM_COPY && transfer->peer != MPI_PROC_NULL && transfer->count > 0 &&
                   type_is_set(transfer->type)
               ? FOR_COPY
               : FOR_NOTHING;
}

bool send_needs_shim(const struct transfer *transfer)
{
    return cause_for(SEND_STANDARD, transfer) != FOR_NOTHING;
}

static void release(struct send *send)
{
    scratch_give(&send->scratch);
    pool_give(&send->block);
    buffer_close(&send->buffer);
    if (send->holds_comm)
        handle_unref_comm(send->comm);
}

/* The record and its message go out as one step, so that other threads' records are in the order of their messages. */
static int send_with_record(struct send *send, enum send_mode mode, const struct transfer *wire,
                            const struct local_peer *peer, struct pipeline *pipeline)
{
    send->is_token = true;
    lock_take();
    node_send_publish(&send->outgoing, (struct envelope){peer->comm, peer->own_rank, wire->tag});
    int rc = real_send(mode, wire, false, &send->inner);
    if (rc != MPI_SUCCESS)
        node_send_withdraw(&send->outgoing, pipeline);
    lock_drop();
    return rc;
}

static int send_no_bytes(struct send *send, enum send_mode mode, const struct transfer *transfer)
{
    struct local_peer peer;
    if (!find_local_peer(transfer, &peer))
        return real_send(mode, transfer, false, &send->inner);
    for (uint64_t deadline = 0; !node_send_prepare_empty(&send->outgoing, peer.local_rank); progress_mpi()) {
        deadline = deadline ? deadline : clock_now() + RECORD_DEADLINE;
        if (clock_now() > deadline)
            return error_raise(transfer->comm,
                               status_fail(STATUS_NO_MEMORY, "Let the receivers catch up, or set GPUFERRY_IPC=off.",
                                           "%d messages to this node's ranks have yet to be received", RECORDS_MAX));
    }
    return send_with_record(send, mode, transfer, &peer, NULL);
}

static int send_token(struct send *send, enum send_mode mode, const struct transfer *transfer,
                      const struct local_peer *peer, struct pipeline *pipeline)
{
    if (send->outgoing.route == NODE_SEND_PULL && send->buffer.bytes > EAGER_MAX)
        mode = SEND_SYNCHRONOUS;
    int rc = send_with_record(send, mode, TRANSFER(NULL, 0, MPI_BYTE, transfer->peer, transfer->tag, transfer->comm),
                              peer, pipeline);
    enum status status = rc == MPI_SUCCESS ? node_send_fill(&send->outgoing, pipeline) : STATUS_OK;
    if (status == STATUS_OK)
        return rc;
    real.Request_free(&send->inner);
    return error_raise(transfer->comm, status);
}

/* Replaces the packed block with a mirror. */
static int send_mirrored(struct send *send, enum send_mode mode, const struct transfer *transfer,
                         const struct block *block, bool blocking)
{
    struct mirror mirror;
    enum status status = mirror_open(block, 1, &mirror);
    if (status != STATUS_OK)
        return error_raise(transfer->comm, status);
    struct buffer view = mirror_view(&mirror, &send->buffer);
    status = buffer_unpack(&view, 0, view.bytes, send->block.data);
    pool_give(&send->block);
    send->block = mirror.memory;

    struct transfer wire = *transfer;
    wire.buf = view.origin;
    return status == STATUS_OK ? real_send(mode, &wire, blocking, &send->inner) : error_raise(transfer->comm, status);
}

/* The download ends before the send is posted, or a later send could overtake this one. */
static int send_packed(struct send *send, enum send_mode mode, const struct transfer *transfer, bool blocking)
{
    const struct buffer *buffer = &send->buffer;
    struct bytes bytes;
    enum status status = send->scratch.data ? STATUS_OK : pool_take(buffer->cuda, buffer->bytes, &send->block);
    char *data = send->scratch.data ? send->scratch.data : send->block.data;
    trace_push("gpuferry download");
    if (status == STATUS_OK && (status = buffer_pack(buffer, 0, buffer->bytes, data)) == STATUS_OK)
        status = buffer_finish(buffer);
    trace_pop();
    struct block block = {
        .element = element_of(transfer->type, buffer->layout), .count = transfer->count, .origin = buffer->origin};
    if (status == STATUS_OK && send->block.data && mirror_needed(&block, 1, false))
        return send_mirrored(send, mode, transfer, &block, blocking);
    if (status != STATUS_OK || (status = bytes_describe(buffer->bytes, &bytes)) != STATUS_OK)
        return error_raise(transfer->comm, status);

    int rc = real_send(mode, TRANSFER(data, bytes.count, bytes.type, transfer->peer, transfer->tag, transfer->comm),
                       blocking, &send->inner);
    bytes_release(&bytes);
    return rc;
}

static enum status try_node(struct send *send, enum send_mode mode, const struct local_peer *peer,
                            struct pipeline *pipeline)
{
    bool may_pull = mode != SEND_BUFFERED && mode != SEND_FROM_COPY;
    struct cargo cargo = local_peer_cargo(&send->buffer);
    local_peer_note_gpu(cargo.cuda);
    enum status status = handle_ref_comm(send->comm);
    send->holds_comm = status == STATUS_OK;
    return status == STATUS_OK ? node_send_prepare(&send->outgoing, pipeline, peer->local_rank, &cargo, may_pull)
                               : status;
}

static int send_from_device(struct send *send, enum send_mode mode, const struct transfer *transfer, bool blocking,
                            enum report_route *taken)
{
    const struct buffer *buffer = &send->buffer;
    struct local_peer peer;
    enum status status;
    if (find_local_peer(transfer, &peer)) {
        struct pipeline pipeline;
        if ((status = try_node(send, mode, &peer, &pipeline)) != STATUS_OK)
            return error_raise(transfer->comm, status);
        if (send->outgoing.route != NODE_SEND_NONE) {
            *taken = send->outgoing.route == NODE_SEND_PULL ? REPORT_IPC : REPORT_SHARED;
            return send_token(send, mode, transfer, &peer, &pipeline);
        }
    }

    /* A buffered send copies into host memory anyway, and not every CUDA-aware MPI gets that right. */
    enum route route = mode == SEND_BUFFERED ? ROUTE_STAGE : route_choose(OPERATION_POINT_TO_POINT, buffer);
    if (route == ROUTE_DIRECT && mode != SEND_FROM_COPY) {
        *taken = REPORT_DIRECT;
        status = cuda_await_application(buffer->cuda);
        return status == STATUS_OK ? real_send(mode, transfer, blocking, &send->inner)
                                   : error_raise(transfer->comm, status);
    }
    if (route != ROUTE_STAGE && scratch_take(buffer->cuda, buffer->bytes, &send->scratch) == STATUS_OK)
        *taken = REPORT_DIRECT;
    return send_packed(send, mode, transfer, blocking);
}

static int send_buffer(struct send *send, enum send_mode mode, const struct transfer *transfer, bool blocking)
{
    uint64_t began = report_start();
    enum status status = buffer_open(transfer->buf, transfer->count, transfer->type, &send->buffer);
    if (status != STATUS_OK)
        return error_raise(transfer->comm, status);
    if (send->buffer.place == BUFFER_HOST)
        return send_packed(send, mode, transfer, blocking);

    enum report_route taken = REPORT_STAGED;
    int rc = send_from_device(send, mode, transfer, blocking, &taken);
    if (rc == MPI_SUCCESS)
        report_transfer(taken, send->buffer.bytes, began);
    return rc;
}

/* With `blocking`, it may complete the send in a blocking call of the MPI's. */
static int begin(struct send *send, enum cause cause, enum send_mode mode, const struct transfer *transfer,
                 bool blocking)
{
    *send = (struct send){.inner = MPI_REQUEST_NULL, .comm = transfer->comm};
    int rc = cause == FOR_NOTHING    ? real_send(mode, transfer, blocking, &send->inner)
             : cause == FOR_NO_BYTES ? send_no_bytes(send, mode, transfer)
                                     : send_buffer(send, mode, transfer, blocking);
    if (rc != MPI_SUCCESS)
        release(send);
    return rc;
}

int send_begin(struct send *send, enum send_mode mode, const struct transfer *transfer)
{
    return begin(send, cause_for(mode, transfer), mode, transfer, false);
}

static bool poll_node_send(struct send *send, bool hurry)
{
    enum status status;
    if (!node_send_poll(&send->outgoing, hurry, &status)) {
        progress_mpi();
        return false;
    }
    if (status != STATUS_OK)
        send->rc = error_raise(send->comm, status);
    return true;
}

bool send_poll(void *owner, int *rc, MPI_Status *status)
{
    struct send *send = owner;
    if (send->inner != MPI_REQUEST_NULL) {
        int done = 0, result = real.Test(&send->inner, &done, &send->status);
        if (!done && result == MPI_SUCCESS)
            return false;
        send->inner = MPI_REQUEST_NULL;
        send->rc = send->rc == MPI_SUCCESS ? result : send->rc;
    }
    if (!poll_node_send(send, false))
        return false;
    *rc = send->rc;
    *status = send->status;
    release(send);
    return true;
}

/* A message that has a record cannot be called back, as a later one may already have been given that record. */
int send_cancel(void *owner)
{
    struct send *send = owner;
    return send->is_token || send->inner == MPI_REQUEST_NULL ? MPI_SUCCESS : real.Cancel(&send->inner);
}

/* The application may now learn by any means that the data has arrived, and free the buffer with the grant in use. */
bool send_detach(void *owner)
{
    while (!poll_node_send(owner, true))
        progress_turn();
    return false;
}

int send_blocking(enum send_mode mode, const struct transfer *transfer)
{
    enum cause cause = cause_for(mode, transfer);
    if (cause == FOR_NOTHING)
        return real_send(mode, transfer, true, NULL);

    struct send send;
    MPI_Status ignored;
    int rc = begin(&send, cause, mode, transfer, true);
    while (rc == MPI_SUCCESS && !send_poll(&send, &rc, &ignored))
        progress_turn();
    return rc;
}

/* When nothing is left for the shim to do, the application can have the MPI's own request. */
static bool is_finished_with(struct send *send)
{
    int done = 0;
    if (send->outgoing.route == NODE_SEND_PULL)
        return false;
    if (!send->is_token && !send->block.data && !send->scratch.data)
        return true;
    return real.Request_get_status(send->inner, &done, MPI_STATUS_IGNORE) == MPI_SUCCESS && done;
}

int send_nonblocking(enum send_mode mode, const struct transfer *transfer, MPI_Request *handle)
{
    static const struct request_kind kind = {.poll = send_poll, .cancel = send_cancel, .detach = send_detach};
    enum cause cause = handle ? cause_for(mode, transfer) : FOR_NOTHING;
    if (cause == FOR_NOTHING)
        return real_send(mode, transfer, false, handle);

    struct request *request;
    enum status status = request_reserve(&request);
    if (status != STATUS_OK)
        return error_raise(transfer->comm, status);
    struct send *send = (struct send *)request->storage;
    int rc = begin(send, cause, mode, transfer, false);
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
