#include "mpi/p2p/receive.h"

#include "cuda/waiter_moves.h"
#include "mpi/core/comm.h"
#include "mpi/core/errhandler.h"
#include "mpi/core/error.h"
#include "mpi/core/handle_ref.h"
#include "mpi/core/lock.h"
#include "mpi/core/request.h"
#include "mpi/datatype/bytes.h"
#include "mpi/datatype/type.h"
#include "mpi/route/quirks.h"
#include "node/inbox.h"
#include "node/record.h"
#include "real.h"

_Static_assert(sizeof(struct receive) <= REQUEST_STORAGE, "a receive lives in its request");

static inline int real_recv(const struct transfer *wire, const struct probed *probed, MPI_Status *status)
{
    if (transfer_is_large(wire))
        return probed ? real.Mrecv_c(wire->buf, wire->count, wire->type, probed->message, status)
                      : real.Recv_c(wire->buf, wire->count, wire->type, wire->peer, wire->tag, wire->comm, status);
    return probed ? real.Mrecv(wire->buf, (int)wire->count, wire->type, probed->message, status)
                  : real.Recv(wire->buf, (int)wire->count, wire->type, wire->peer, wire->tag, wire->comm, status);
}

static inline int real_irecv(const struct transfer *wire, const struct probed *probed, MPI_Request *inner)
{
    if (transfer_is_large(wire))
        return probed ? real.Imrecv_c(wire->buf, wire->count, wire->type, probed->message, inner)
                      : real.Irecv_c(wire->buf, wire->count, wire->type, wire->peer, wire->tag, wire->comm, inner);
    return probed ? real.Imrecv(wire->buf, (int)wire->count, wire->type, probed->message, inner)
                  : real.Irecv(wire->buf, (int)wire->count, wire->type, wire->peer, wire->tag, wire->comm, inner);
}

static void set_state(struct receive *receive, enum receive_state state)
{
    atomic_store_explicit(&receive->state, state, memory_order_release);
}

static void use_recv_stage(struct receive *receive)
{
    if (!receive->staged) {
        receive->stage = (struct recv_stage){0};
        receive->stage.account = receive->account;
    }
    receive->staged = true;
}

static void release(struct receive *receive)
{
    if (receive->staged)
        bounce_close(&receive->stage.bounce);
    account_close(&receive->account);
    if (receive->holds_type)
        handle_unref_type(receive->transfer.type);
    comm_release(receive->posted.comm);
}

/* `comm` is given if the transfer's handle may no longer stand for it. */
static enum status prepare(struct receive *receive, const struct transfer *transfer, const struct probed *probed,
                           struct communicator *comm)
{
    struct posted_recv *posted = &receive->posted;
    receive->holds_type = receive->staged = false;
    receive->puller = NULL;
    receive->account = account_open();
    enum status status = comm ? STATUS_OK : comm_hold(transfer->comm, &posted->comm);
    if (status != STATUS_OK)
        return status;
    if (comm)
        comm_retain(posted->comm = comm);
    posted->local = !probed && handover_is_awake() && comm_brings_tokens(posted->comm, transfer->peer);
    posted->wanted = (struct envelope){posted->comm->id, transfer->peer, transfer->tag};
    posted->token = probed ? probed->token : (struct token){0};
    posted->state = POSTED_RECV_OPEN;
    posted->handler = NULL;
    posted->status = (MPI_Status){0}; /* MPICH leaves some fields as it finds them */
    posted->awaited = posted->passed_over = posted->freed = false;
    set_state(receive, RECEIVE_WAITING);
    receive->transfer = *transfer;
    return STATUS_OK;
}

static enum status hold_type(struct receive *receive)
{
    if (!type_is_set(receive->transfer.type) || type_is_named(receive->transfer.type))
        return STATUS_OK;
    enum status status = handle_ref_type(receive->transfer.type);
    receive->holds_type = status == STATUS_OK;
    return status;
}

/* The caller has moved the receive on to RECEIVE_STARTING. The first step is taken without the lock. */
static void start_move(struct receive *receive)
{
    use_recv_stage(receive);
    recv_stage_begin(&receive->stage, &receive->transfer, &receive->posted);
    lock_take();
    ASSERT(receive->state == RECEIVE_STARTING);
    set_state(receive, RECEIVE_MOVING);
    lock_drop();
}

/* A sender may be waiting for a receive other than the one that this thread is. */
static void start_awaited_pulls(void)
{
    while (handover_is_awake()) {
        struct receive *receive;
        lock_take();
        UNDO_IF_THROWN(lock_undo, NULL, receive = (struct receive *)match_take_awaited());
        ASSERT(!receive || receive->state == RECEIVE_WAITING);
        if (receive)
            set_state(receive, RECEIVE_STARTING);
        lock_drop();
        if (!receive)
            break;
        start_move(receive);
    }
}

static enum senders senders_of(const struct posted_recv *posted)
{
    if (!posted->local || !comm_is_near(posted->comm, posted->wanted.source))
        return posted->token.record ? SENDERS_NEAR : SENDERS_FAR;
    return posted->wanted.source == MPI_ANY_SOURCE && posted->comm->count < posted->comm->size ? SENDERS_EITHER
                                                                                               : SENDERS_NEAR;
}

static enum status open_stage(struct receive *receive, bool held, struct transfer *wire)
{
    use_recv_stage(receive);
    atomic_store_explicit(&receive->stage.held, held, memory_order_relaxed);
    const struct buffer *buffer = &receive->stage.bounce.only.buffer;
    enum senders senders = senders_of(&receive->posted);
    enum status status = recv_stage_open(&receive->stage, &receive->transfer, senders, wire);
    if (status == STATUS_OK && receive->posted.local && senders != SENDERS_FAR && buffer->contiguous)
        receive->puller = buffer->cuda;
    return status;
}

/* With no `wire`, it starts the persistent request that the receive has been given. */
static int post(struct receive *receive, const struct transfer *wire, const struct probed *probed)
{
    static struct chore chore = {.step = start_awaited_pulls, .in_turns = true};
    progress_add_chore(&chore);
    int rc;
    lock_take();
    UNDO_IF_THROWN(lock_undo, NULL,
                   rc = wire ? real_irecv(wire, probed, &receive->posted.inner) : real.Start(&receive->posted.inner));
    if (rc == MPI_SUCCESS && receive->posted.local)
        match_enter(&receive->posted);
    lock_drop();
    return rc;
}

static void release_refused(void *owner)
{
    struct receive *receive = owner;
    if (receive->staged)
        recv_stage_posted(&receive->stage);
    release(receive);
}

static int begin(struct receive *receive, const struct transfer *transfer, bool on_device, bool held,
                 const struct probed *probed)
{
    struct transfer wire = *transfer;
    waiter_keep();
    enum status status = prepare(receive, transfer, probed, probed ? probed->comm : NULL);
    if (status == STATUS_OK)
        status = on_device ? open_stage(receive, held, &wire) : hold_type(receive);
    bool staged = receive->staged; /* once it is posted, another thread may start its move */
    int rc;
    UNDO_IF_THROWN(release_refused, receive,
                   rc = status == STATUS_OK ? post(receive, &wire, probed) : error_raise(wire.comm, status));
    if (staged)
        recv_stage_posted(&receive->stage);
    if (rc != MPI_SUCCESS)
        release(receive);
    return rc;
}

static inline bool wakes_rank(const struct transfer *transfer)
{
    bool on_device = transfer_on_device(transfer);
    if (on_device)
        handover_wake();
    return on_device;
}

static inline bool begin_early(struct early *early, const struct transfer *transfer, const struct probed *probed)
{
    if (!probed)
        return early_begin(early, transfer->comm, transfer->peer, transfer->tag, transfer->count == 0, false);
    early->comm = NULL;
    return !token_exists(probed->token);
}

bool receive_is_early(struct early *early, const struct transfer *transfer, bool persistent)
{
    return !wakes_rank(transfer) &&
           early_begin(early, transfer->comm, transfer->peer, transfer->tag, transfer->count == 0, persistent);
}

int receive_begin(struct receive *receive, const struct transfer *transfer, bool held)
{
    return begin(receive, transfer, wakes_rank(transfer), held, NULL);
}

int receive_restart(struct receive *receive, const struct transfer *transfer, struct communicator *comm,
                    MPI_Request inner)
{
    prepare(receive, transfer, NULL, comm);
    receive->posted.inner = inner;
    int rc = post(receive, NULL, NULL);
    if (rc != MPI_SUCCESS)
        release(receive);
    return rc;
}

void receive_unhold(struct receive *receive)
{
    receive->stage.held = false;
}

/* The status of a receive that has failed or was cancelled names no message. */
static void note_own_message(const struct posted_recv *posted)
{
    int cancelled = 1;
    if (posted->local && posted->status.MPI_SOURCE == posted->comm->own_rank && !posted->token.record &&
        posted->rc == MPI_SUCCESS && PMPI_Test_cancelled(&posted->status, &cancelled) == MPI_SUCCESS && !cancelled)
        handover_end_doubt(&posted->comm->handover, posted->status.MPI_TAG);
}

enum progress receive_poll(void *owner, int *rc, MPI_Status *status)
{
    struct receive *receive = owner;
    bool settled;
    lock_take();
    UNDO_IF_THROWN(lock_undo, NULL, settled = receive->state == RECEIVE_WAITING && match_settle(&receive->posted));
    bool moves = settled && (receive->staged || token_exists(receive->posted.token));
    if (settled)
        set_state(receive, moves ? RECEIVE_STARTING : RECEIVE_MOVING);
    int state = receive->state;
    lock_drop();
    if (!moves && state != RECEIVE_MOVING)
        return state == RECEIVE_STARTING ? PROGRESS_MOVING : PROGRESS_WAITING;

    /* This is asked first, so that a step has seen whatever has come. */
    const struct record *record = receive->posted.token.record;
    bool awaits_sender = record && !record_is_ready(record, moves ? record->length : receive->stage.incoming.length);
    if (receive->posted.token.landing)
        recv_stage_lacked_pieces(&receive->stage); /* forgets an earlier step */
    if (moves)
        start_move(receive);
    if (receive->staged && (moves ? receive->stage.op.unfinished : !progress_poll(&receive->stage.op)))
        return awaits_sender || recv_stage_lacked_pieces(&receive->stage) ? PROGRESS_MATCHED : PROGRESS_MOVING;

    note_own_message(&receive->posted);
    int error = receive->staged ? recv_stage_end(&receive->stage) : MPI_SUCCESS;
    if (receive->posted.freed) {
        errhandler_discard(&receive->posted.handler);
        receive->posted.rc = MPI_SUCCESS;
        error = error == MPI_ERR_TRUNCATE ? MPI_SUCCESS : error;
    }
    errhandler_release(&receive->posted.handler);
    /* It is noted first, since the poll is repeated if the handler throws. */
    if (error != MPI_SUCCESS && receive->posted.rc == MPI_SUCCESS)
        comm_raise_class(receive->posted.comm, receive->posted.rc = error);
    *rc = receive->posted.rc;
    *status = receive->posted.status;
    release(receive);
    return PROGRESS_DONE;
}

/* A pull that can be made at once is quicker by a launch of its own, and no other transfer is to wait for this one. */
void receive_expect(void *owner)
{
    const struct receive *receive = owner;
    if (!receive->puller || progress_busy() || !waiter_is_wanted(receive->puller))
        return;
    lock_take();
    bool pull_is_ready = inbox_has_ready_pull();
    lock_drop();
    if (!pull_is_ready)
        waiter_launch(receive->puller);
}

int receive_cancel(void *owner)
{
    struct receive *receive = owner;
    int rc;
    LOCKED(rc = receive->posted.state == POSTED_RECV_OPEN ? real.Cancel(&receive->posted.inner) : MPI_SUCCESS);
    return rc;
}

void receive_disown(void *owner)
{
    lock_take();
    ((struct receive *)owner)->posted.freed = true;
    lock_drop();
}

/* An error handler has thrown, so only the status can tell. */
static void note_truncation(void *state)
{
    struct posted_recv *posted = state;
    posted->rc = MPI_ERR_TRUNCATE;
    posted->state = bytes_none_in(&posted->status) ? POSTED_RECV_OPEN : POSTED_RECV_SETTLED;
}

/* Unless the lock is held, no other thread is in the MPI. A call that the MPI refuses has taken no message. */
static int block_in_mpi(struct receive *receive, const struct transfer *wire, const struct probed *probed)
{
    int rc;
    UNDO_IF_THROWN(note_truncation, &receive->posted, rc = real_recv(wire, probed, &receive->posted.status));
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

static int post_if_found(struct receive *receive, const struct transfer *wire, size_t room, int *found)
{
    MPI_Status status = {0};
    int rc = real.Iprobe(wire->peer, wire->tag, wire->comm, found, &status);
    if (rc != MPI_SUCCESS || !*found)
        return rc;
    struct transfer exact = *wire;
    receive->posted.wanted.source = exact.peer = status.MPI_SOURCE;
    receive->posted.wanted.tag = exact.tag = status.MPI_TAG;
    return bytes_in_status(&status) > room ? block_in_mpi(receive, &exact, NULL) : post(receive, &exact, NULL);
}

/* Waits for the message first, so that one that will be truncated can be given to a blocking call. */
static int post_after_probe(struct receive *receive, const struct transfer *wire)
{
    MPI_Count size = 0;
    int rc = MPI_SUCCESS;
    if (wire->count < 0 || !type_is_set(wire->type) || PMPI_Type_size_x(wire->type, &size) != MPI_SUCCESS)
        return post(receive, wire, NULL);
    for (int found = 0; !found && rc == MPI_SUCCESS;) {
        LOCKED(rc = post_if_found(receive, wire, (size_t)(size * wire->count), &found));
        if (!found)
            progress_turn();
    }
    return rc;
}

/*
 * A local receive cannot block in the MPI when other threads post receives, since its place among them would be
 * unknown; and it had better not when other transfers are in flight, or an earlier receive may have a pull to do.
 */
static int start_blocking(struct receive *receive, const struct transfer *wire, const struct probed *probed)
{
    if (!receive->posted.local || !(lock_needed || progress_busy() || match_any_posted())) {
        progress_hand_over();
        return block_in_mpi(receive, wire, probed);
    }
    return errors_would_stray(wire->comm) ? post_after_probe(receive, wire) : post(receive, wire, NULL);
}

static int see_through(struct receive *receive, MPI_Status *status)
{
    int rc;
    MPI_Status result;
    for (enum progress progress; (progress = receive_poll(receive, &rc, &result)) != PROGRESS_DONE;) {
        if (progress != PROGRESS_WAITING && receive->state == RECEIVE_MOVING)
            progress_wait(&receive->stage.op);
        else
            progress_turn();
    }
    request_report(&result, status);
    return rc;
}

/* A blocking receive is on the stack, so no exception may leave it unfinished. */
static void undo_wait(void *receive)
{
    see_through(receive, MPI_STATUS_IGNORE);
}

static void undo_start(void *owner)
{
    struct receive *receive = owner;
    if (receive->staged)
        recv_stage_posted(&receive->stage);
    if (receive->posted.state == POSTED_RECV_OPEN)
        release(receive);
    else
        undo_wait(receive);
}

static int block_in_shim(const struct transfer *transfer, bool on_device, const struct probed *probed,
                         MPI_Status *status)
{
    struct receive receive;
    struct transfer wire = *transfer;
    enum status opened = prepare(&receive, transfer, probed, probed ? probed->comm : NULL);
    if (on_device && opened == STATUS_OK)
        opened = open_stage(&receive, false, &wire);
    if (on_device && opened == STATUS_OK && receive.stage.bounce.packed) {
        receive_expect(&receive);
        bounce_expect(&receive.stage.bounce);
    }
    bool staged = receive.staged;
    int rc;
    if (opened == STATUS_OK)
        UNDO_IF_THROWN(undo_start, &receive, rc = start_blocking(&receive, &wire, probed));
    else
        rc = error_raise(wire.comm, opened);
    if (staged)
        recv_stage_posted(&receive.stage);
    if (rc != MPI_SUCCESS) {
        release(&receive);
        return rc;
    }

    if (!on_device && !lock_needed && receive.posted.state == POSTED_RECV_SETTLED &&
        !token_exists(receive.posted.token)) {
        note_own_message(&receive.posted);
        request_report(&receive.posted.status, status);
        release(&receive);
        return receive.posted.rc;
    }
    UNDO_IF_THROWN(undo_wait, &receive, rc = see_through(&receive, status));
    return rc;
}

int receive_blocking(const struct transfer *transfer, const struct probed *probed, MPI_Status *status)
{
    struct early early;
    bool on_device = wakes_rank(transfer);
    if (on_device || !begin_early(&early, transfer, probed))
        return block_in_shim(transfer, on_device, probed, status);
    progress_hand_over();
    int rc = real_recv(transfer, probed, status);
    early_end(&early, rc == MPI_SUCCESS, status);
    return rc;
}

static __attribute__((noinline)) int start_in_shim(const struct transfer *transfer, bool on_device,
                                                   const struct probed *probed, MPI_Request *handle)
{
    static const struct request_kind kind = {
        .poll = receive_poll, .expect = receive_expect, .cancel = receive_cancel, .disown = receive_disown};
    struct request *request;
    enum status status = request_reserve(&request);
    if (status != STATUS_OK)
        return error_raise(transfer->comm, status);
    struct receive *receive = (struct receive *)request->storage;
    int rc;
    UNDO_IF_THROWN(request_undo_reserve, request, rc = begin(receive, transfer, on_device, false, probed));
    if (rc == MPI_SUCCESS)
        request_adopt(request, &kind, receive, false, handle);
    else
        request_abandon(request);
    return rc;
}

int receive_nonblocking(const struct transfer *transfer, const struct probed *probed, MPI_Request *handle)
{
    struct early early = {0};
    bool on_device = wakes_rank(transfer);
    if (!handle || (!on_device && begin_early(&early, transfer, probed)))
        return early_pending(&early, real_irecv(transfer, probed, handle), handle);
    return start_in_shim(transfer, on_device, probed, handle);
}
