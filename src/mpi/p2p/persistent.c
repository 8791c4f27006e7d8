#include "mpi/p2p/persistent.h"

#include "mpi/core/error.h"
#include "mpi/core/handle_ref.h"
#include "mpi/core/request.h"
#include "mpi/p2p/receive.h"
#include "real.h"

struct persistent {
    union { /* first, so that the hooks of a send or a receive serve as they are */
        struct send send;
        struct receive receive;
    };
    struct transfer transfer;
    enum send_mode mode;
};

_Static_assert(sizeof(struct persistent) <= REQUEST_STORAGE, "a persistent operation lives in its request");

static int start_send(void *owner)
{
    struct persistent *persistent = owner;
    return send_begin(&persistent->send, persistent->mode, &persistent->transfer);
}

static int start_receive(void *owner)
{
    struct persistent *persistent = owner;
    return receive_begin(&persistent->receive, &persistent->transfer, false);
}

static void destroy(void *owner)
{
    const struct persistent *persistent = owner;
    handle_unref_type(persistent->transfer.type);
    handle_unref_comm(persistent->transfer.comm);
}

static enum status hold_handles(const struct transfer *transfer)
{
    enum status status = handle_ref_comm(transfer->comm);
    if (status == STATUS_OK && (status = handle_ref_type(transfer->type)) != STATUS_OK)
        handle_unref_comm(transfer->comm);
    return status;
}

static int replace(const struct request_kind *kind, enum send_mode mode, const struct transfer *transfer,
                   MPI_Request *handle)
{
    struct request *request;
    real.Request_free(handle);
    enum status status = request_reserve(&request);
    if (status == STATUS_OK && (status = hold_handles(transfer)) != STATUS_OK)
        request_abandon(request);
    if (status != STATUS_OK)
        return error_raise(transfer->comm, status);

    struct persistent *persistent = (struct persistent *)request->storage;
    persistent->transfer = *transfer;
    persistent->mode = mode;
    request_adopt(request, kind, persistent, true, handle);
    return MPI_SUCCESS;
}

int persistent_send(int rc, enum send_mode mode, const struct transfer *transfer, MPI_Request *handle)
{
    static const struct request_kind kind = {
        .start = start_send, .destroy = destroy, .poll = send_poll, .cancel = send_cancel, .detach = send_detach};
    return rc == MPI_SUCCESS && send_needs_shim(transfer) ? replace(&kind, mode, transfer, handle) : rc;
}

int persistent_receive(int rc, const struct transfer *transfer, MPI_Request *handle)
{
    static const struct request_kind kind = {
        .start = start_receive, .destroy = destroy, .poll = receive_poll, .cancel = receive_cancel};
    return rc == MPI_SUCCESS && receive_needs_shim(transfer) ? replace(&kind, SEND_STANDARD, transfer, handle) : rc;
}
