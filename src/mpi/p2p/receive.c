#include "mpi/p2p/receive.h"

#include "mpi/core/comm.h"
#include "mpi/core/error.h"
#include "mpi/core/handle_ref.h"
#include "mpi/core/lock.h"
#include "mpi/core/request.h"
#include "mpi/datatype/bytes.h"
#include "mpi/datatype/type.h"
#include "mpi/route/quirks.h"
#include "node/segment.h"
#include "node/sharing.h"
#include "real.h"

_Static_assert(sizeof(struct receive) <= REQUEST_STORAGE, "a receive lives in its request");

static int real_recv(const struct transfer *wire, const struct probed *probed, MPI_Status *status)
{
    if (transfer_is_large(wire))
        return probed ? real.Mrecv_c(wire->buf, wire->count, wire->type, probed->message, status)
                      : real.Recv_c(wire->buf, wire->count, wire->type, wire->peer, wire->tag, wire->comm, status);
    return probed ? real.Mrecv(wire->buf, (int)wire->count, wire->type, probed->message, status)
                  : real.Recv(wire->buf, (int)wire->count, wire->type, wire->peer, wire->tag, wire->comm, status);
}

static int real_irecv(const struct transfer *wire, const struct probed *probed, MPI_Request *inner)
{
    if (transfer_is_large(wire))
        return probed ? real.Imrecv_c(wire->buf, wire->count, wire->type, probed->message, inner)
                      : real.Irecv_c(wire->buf, wire->count, wire->type, wire->peer, wire->tag, wire->comm, inner);
    return probed ? real.Imrecv(wire->buf, (int)wire->count, wire->type, probed->message, inner)
                  : real.Irecv(wire->buf, (int)wire->count, wire->type, wire->peer, wire->tag, wire->comm, inner);
}

static void use_recv_stage(struct receive *receive)
{
    if (!receive->staged)
        receive->stage = (struct recv_stage){0};
    receive->staged = true;
}

static void release(struct receive *receive)
{
    if (receive->staged)
        bounce_close(&receive->stage.bounce);
    if (receive->holds_type)
        handle_unref_type(receive->transfer.type);
    if (receive->holds_comm)
        handle_unref_comm(receive->transfer.comm);
}

static void prepare(struct receive *receive, const struct transfer *transfer, const struct probed *probed)
{
    struct local_peer peer = {0};
    struct posted_recv *posted = &receive->posted;
    posted->local = !probed && comm_local_peer(transfer->comm, transfer->peer, &peer);
    posted->wanted = (struct envelope){peer.comm, transfer->peer, transfer->tag};
    posted->record = probed ? probed->record : NULL;
    posted->state = POSTED_RECV_OPEN;
    posted->status = (MPI_Status){0}; /* MPICH leaves some fields as it finds them */
    posted->awaited = false;
    receive->state = RECEIVE_WAITING;
    receive->transfer = *transfer;
    receive->holds_comm = receive->holds_type = receive->staged = false;
}

static enum status hold_handles(struct receive *receive)
{
    enum status status = handle_ref_comm(receive->transfer.comm);
    receive->holds_comm = status == STATUS_OK;
    if (status == STATUS_OK && !receive->staged && type_is_set(receive->transfer.type) &&
        !type_is_named(receive->transfer.type))
        receive->holds_type = (status = handle_ref_type(receive->transfer.type)) == STATUS_OK;
    return status;
}

/* The caller has moved the receive on to RECEIVE_STARTING. The first step is taken without the lock. */
static void start_move(struct receive *receive)
{
    use_recv_stage(receive);
    recv_stage_begin(&receive->stage, &receive->transfer, &receive->posted);
    lock_take();
    ASSERT(receive->state == RECEIVE_STARTING);
    receive->state = RECEIVE_MOVING;
    lock_drop();
}

/* Until this rank has passed device memory, no peer leaves data for it to pull. */
static bool may_pull(void)
{
    return segment.count && sharing_has_gpu(segment.self);
}

/* A sender may be waiting for a receive other than the one that this thread is. */
static void start_awaited_pulls(void)
{
    while (may_pull()) {
        lock_take();
        struct receive *receive = (struct receive *)match_take_awaited();
        ASSERT(!receive || receive->state == RECEIVE_WAITING);
        if (receive)
            receive->state = RECEIVE_STARTING;
        lock_drop();
        if (!receive)
            break;
        start_move(receive);
    }
}

static enum status open_stage(struct receive *receive, bool held, struct transfer *wire)
{
    use_recv_stage(receive);
    atomic_store_explicit(&receive->stage.held, held, memory_order_relaxed);
    return recv_stage_open(&receive->stage, &receive->transfer, receive->posted.local || receive->posted.record, wire);
}

static int post(struct receive *receive, const struct transfer *wire, const struct probed *probed)
{
    static struct chore chore = {.step = start_awaited_pulls, .in_turns = true};
    progress_add_chore(&chore);
    lock_take();
    int rc = real_irecv(wire, probed, &receive->posted.inner);
    if (rc == MPI_SUCCESS && receive->posted.local)
        match_enter(&receive->posted);
    lock_drop();
    return rc;
}

static int begin(struct receive *receive, bool on_device, bool held, const struct probed *probed)
{
    struct transfer wire = receive->transfer;
    enum status status = on_device ? open_stage(receive, held, &wire) : STATUS_OK;
    if (status == STATUS_OK)
        status = hold_handles(receive);
    int rc = status == STATUS_OK ? post(receive, &wire, probed) : error_raise(wire.comm, status);
    if (on_device)
        recv_stage_posted(&receive->stage);
    if (rc != MPI_SUCCESS)
        release(receive);
    return rc;
}

int receive_begin(struct receive *receive, const struct transfer *transfer, bool held)
{
    prepare(receive, transfer, NULL);
    return begin(receive, transfer_on_device(transfer), held, NULL);
}

void receive_unhold(struct receive *receive)
{
    receive->stage.held = false;
}

enum progress receive_poll(void *owner, int *rc, MPI_Status *status)
{
    struct receive *receive = owner;
    lock_take();
    bool settled = receive->state == RECEIVE_WAITING && match_settle(&receive->posted);
    bool moves = settled && (receive->staged || receive->posted.record);
    if (settled)
        receive->state = moves ? RECEIVE_STARTING : RECEIVE_MOVING;
    int state = receive->state;
    lock_drop();
    if (moves)
        start_move(receive);
    else if (state != RECEIVE_MOVING)
        return PROGRESS_WAITING;
    if (receive->staged && (moves ? receive->stage.op.unfinished : !progress_poll(&receive->stage.op)))
        return node_recv_awaits_sender(&receive->stage.incoming) ? PROGRESS_MATCHED : PROGRESS_MOVING;

    int error = receive->staged ? recv_stage_end(&receive->stage) : MPI_SUCCESS;
    *rc = receive->posted.rc;
    *status = receive->posted.status;
    if (error != MPI_SUCCESS && *rc == MPI_SUCCESS)
        *rc = error_raise_class(receive->transfer.comm, error);
    release(receive);
    return PROGRESS_DONE;
}

int receive_cancel(void *owner)
{
    struct receive *receive = owner;
    lock_take();
    int rc = receive->posted.state == POSTED_RECV_OPEN ? real.Cancel(&receive->posted.inner) : MPI_SUCCESS;
    lock_drop();
    return rc;
}

/* Unless the lock is held, no other thread is in the MPI. A call that the MPI refuses has taken no message. */
static int block_in_mpi(struct receive *receive, const struct transfer *wire, const struct probed *probed)
{
    int rc = real_recv(wire, probed, &receive->posted.status);
    if (rc != MPI_SUCCESS && !error_is(rc, MPI_ERR_TRUNCATE))
        return rc;
    receive->posted.rc = rc;
    bool may_be_token = receive->posted.local && bytes_none_in(&receive->posted.status);
    receive->posted.state = may_be_token ? POSTED_RECV_ARRIVED : POSTED_RECV_SETTLED;
    if (may_be_token) {
        lock_take();
        match_enter(&receive->posted);
        lock_drop();
    }
    return MPI_SUCCESS;
}

static bool errors_would_stray(MPI_Comm comm)
{
    MPI_Errhandler own, worlds;
    if (!quirks.nonblocking_errors_stray || comm == MPI_COMM_WORLD ||
        PMPI_Comm_get_errhandler(comm, &own) != MPI_SUCCESS)
        return false;
    PMPI_Comm_get_errhandler(MPI_COMM_WORLD, &worlds);
    bool differ = own != worlds;
    PMPI_Errhandler_free(&own);
    PMPI_Errhandler_free(&worlds);
    return differ;
}

/* Waits for the message first, so that one that will be truncated can be given to a blocking call. */
static int post_after_probe(struct receive *receive, const struct transfer *wire)
{
    MPI_Status *status = &receive->posted.status;
    MPI_Count size = 0;
    int rc = MPI_SUCCESS;
    if (wire->count < 0 || !type_is_set(wire->type) || PMPI_Type_size_x(wire->type, &size) != MPI_SUCCESS)
        return post(receive, wire, NULL);
    for (int found = 0; !found && rc == MPI_SUCCESS; progress_turn()) {
        lock_take();
        rc = real.Iprobe(wire->peer, wire->tag, wire->comm, &found, status);
        if (rc == MPI_SUCCESS && found) {
            struct transfer exact = *wire;
            receive->posted.wanted.source = exact.peer = status->MPI_SOURCE;
            receive->posted.wanted.tag = exact.tag = status->MPI_TAG;
            if (bytes_in_status(status) > (size_t)(size * wire->count))
                rc = block_in_mpi(receive, &exact, NULL);
            else
                rc = post(receive, &exact, NULL);
        }
        lock_drop();
    }
    return rc;
}

/*
 * A local receive cannot block in the MPI when other threads post receives, since its place among them would be
 * unknown; and it had better not when other transfers are in flight, or an earlier receive may have a pull to do.
 */
static int start_blocking(struct receive *receive, const struct transfer *wire, const struct probed *probed)
{
    if (!receive->posted.local || !(lock_needed || progress_busy() || (match_any_posted() && may_pull()))) {
        progress_hand_over();
        return block_in_mpi(receive, wire, probed);
    }
    return errors_would_stray(wire->comm) ? post_after_probe(receive, wire) : post(receive, wire, NULL);
}

int receive_blocking(const struct transfer *transfer, const struct probed *probed, MPI_Status *status)
{
    struct receive receive;
    bool on_device = transfer_on_device(transfer);
    prepare(&receive, transfer, probed);
    if (!on_device && !receive.posted.local && !receive.posted.record) {
        progress_hand_over();
        return real_recv(transfer, probed, status);
    }

    struct transfer wire = *transfer;
    enum status opened = on_device ? open_stage(&receive, false, &wire) : STATUS_OK;
    if (on_device && opened == STATUS_OK && receive.stage.bounce.packed)
        bounce_expect(&receive.stage.bounce);
    int rc = opened == STATUS_OK ? start_blocking(&receive, &wire, probed) : error_raise(wire.comm, opened);
    if (on_device)
        recv_stage_posted(&receive.stage);
    if (rc != MPI_SUCCESS) {
        release(&receive);
        return rc;
    }

    if (!on_device && !lock_needed && receive.posted.state == POSTED_RECV_SETTLED && !receive.posted.record) {
        request_report(&receive.posted.status, status);
        return receive.posted.rc;
    }
    MPI_Status result;
    for (enum progress progress; (progress = receive_poll(&receive, &rc, &result)) != PROGRESS_DONE;) {
        if (progress != PROGRESS_WAITING)
            progress_wait(&receive.stage.op);
        else
            progress_turn();
    }
    request_report(&result, status);
    return rc;
}

bool receive_needs_shim(const struct transfer *transfer)
{
    struct local_peer peer;
    return comm_local_peer(transfer->comm, transfer->peer, &peer) || transfer_on_device(transfer);
}

int receive_nonblocking(const struct transfer *transfer, const struct probed *probed, MPI_Request *handle)
{
    static const struct request_kind kind = {.poll = receive_poll, .cancel = receive_cancel};
    struct local_peer peer;
    bool on_device = transfer_on_device(transfer);
    if (!handle ||
        !(on_device || (probed ? probed->record != NULL : comm_local_peer(transfer->comm, transfer->peer, &peer))))
        return real_irecv(transfer, probed, handle);

    struct request *request;
    enum status status = request_reserve(&request);
    if (status != STATUS_OK)
        return error_raise(transfer->comm, status);
    struct receive *receive = (struct receive *)request->storage;
    prepare(receive, transfer, probed);
    int rc = begin(receive, on_device, false, probed);
    if (rc == MPI_SUCCESS)
        request_adopt(request, &kind, receive, false, handle);
    else
        request_abandon(request);
    return rc;
}
