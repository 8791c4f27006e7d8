#include "mpi/p2p/partitioned.h"

#include <pthread.h>
#include <stdlib.h>

#include "mpi/core/error.h"
#include "mpi/core/handle_ref.h"
#include "mpi/core/request.h"
#include "mpi/route/route.h"
#include "mpi/stage/bounce.h"
#include "real.h"

struct partitioned {
    bool sends;
    int partitions;
    size_t partition_bytes;
    MPI_Comm comm;
    struct account *account;
    struct bounce bounce;

    pthread_mutex_t lock; /* for the rest: threads may ask after partitions at the same time */
    int first, end;       /* the partitions that are being uploaded, if any */
    bool uploaded[];      /* the application may change these, so none is uploaded twice */
};

static size_t offset_of(const struct partitioned *transfer, int partition)
{
    return (size_t)partition * transfer->partition_bytes;
}

/* True once partitions [first, limit) are on the device, or an upload has failed. */
static bool upload_step(struct partitioned *transfer, int first, int limit, enum status *status)
{
    *status = STATUS_OK;
    pthread_mutex_lock(&transfer->lock);
    while (*status == STATUS_OK) {
        while (first < limit && transfer->uploaded[first])
            first++;
        if (first == limit)
            break;
        if (transfer->first == transfer->end)
            for (transfer->first = transfer->end = first; transfer->end < limit && !transfer->uploaded[transfer->end];)
                transfer->end++;
        if (!bounce_upload_step(&transfer->bounce, offset_of(transfer, transfer->first),
                                offset_of(transfer, transfer->end), status))
            break;
        memset(transfer->uploaded + transfer->first, *status == STATUS_OK, (size_t)(transfer->end - transfer->first));
        transfer->first = transfer->end;
    }
    pthread_mutex_unlock(&transfer->lock);
    return first == limit || *status != STATUS_OK;
}

/* A send follows the work before each MPI_Pready instead. */
static int start(void *owner)
{
    struct partitioned *transfer = owner;
    account_restart(transfer->account);
    memset(transfer->uploaded, transfer->sends, (size_t)transfer->partitions);
    if (transfer->sends)
        return MPI_SUCCESS;
    bounce_restart(&transfer->bounce);
    return error_raise(transfer->comm, bounce_order(&transfer->bounce));
}

/* After an error of the MPI's, only an upload that has begun is seen through. */
static bool deliver(void *owner, int rc, enum status *status)
{
    struct partitioned *transfer = owner;
    bool delivered = rc == MPI_SUCCESS ? upload_step(transfer, 0, transfer->partitions, status)
                                       : upload_step(transfer, transfer->first, transfer->end, status);
    if (delivered)
        account_complete(transfer->account);
    return delivered;
}

static int raise_failure(void *owner, enum status status)
{
    return error_raise(((struct partitioned *)owner)->comm, status);
}

static void release(struct partitioned *transfer)
{
    bounce_close(&transfer->bounce);
    account_close(&transfer->account);
    free(transfer);
}

static void destroy(void *owner)
{
    struct partitioned *transfer = owner;
    handle_unref_comm(transfer->comm);
    release(transfer);
}

static const struct request_kind kind = {
    .start = start, .deliver = deliver, .raise = raise_failure, .destroy = destroy};

static int real_init(bool sends, int partitions, const struct transfer *wire, MPI_Info info, MPI_Request *handle)
{
    return sends ? real.Psend_init(wire->buf, partitions, wire->count, wire->type, wire->peer, wire->tag, wire->comm,
                                   info, handle)
                 : real.Precv_init(wire->buf, partitions, wire->count, wire->type, wire->peer, wire->tag, wire->comm,
                                   info, handle);
}

static void log_route(const struct buffer *buffer)
{
    struct route_choice choice = {.facts.operation = OPERATION_OTHER,
                                  .refusals[ROUTE_DIRECT] = "partitions are always staged",
                                  .account = buffer_account(buffer)};
    route_choose(&choice, buffer);
    route_taken(&choice, MPI_COMM_NULL, 0);
}

/* Gives `wire` the buffer, and each partition's count and datatype, that the MPI is to have. */
static enum status take_host(struct partitioned *transfer, const struct transfer *whole, struct transfer *wire)
{
    struct bounce *bounce = &transfer->bounce;
    struct block block = block_of(&bounce->only.buffer, whole->count, whole->type);
    enum status status = bounce_take_host(bounce, bounce->only.buffer.bytes, true);
    if (status == STATUS_OK && transfer->sends && mirror_needed(&block, 1, false))
        return bounce_take_mirror(bounce, &block, 1, false, &wire->buf);
    *wire =
        *TRANSFER(bounce->packed, (MPI_Count)transfer->partition_bytes, MPI_BYTE, wire->peer, wire->tag, wire->comm);
    return status;
}

static enum status open_staged(bool sends, int partitions, const struct transfer *whole, struct transfer *wire,
                               struct partitioned **opened)
{
    struct partitioned *transfer = calloc(1, sizeof *transfer + (size_t)partitions);
    if (!transfer)
        return status_no_memory("a partitioned transfer");
    *transfer = (struct partitioned){.sends = sends,
                                     .partitions = partitions,
                                     .comm = whole->comm,
                                     .account = account_open(),
                                     .lock = PTHREAD_MUTEX_INITIALIZER};
    enum status status =
        bounce_add(&transfer->bounce, whole->buf, whole->count, whole->type, 0, sends ? FLOW_IN : FLOW_OUT);
    struct buffer *buffer = &transfer->bounce.only.buffer;
    bounce_charge(&transfer->bounce, transfer->account);
    buffer->unordered = false; /* nothing starts yet */
    transfer->partition_bytes = buffer->bytes / (size_t)partitions;
    if (status == STATUS_OK)
        status = take_host(transfer, whole, wire);
    if (status == STATUS_OK)
        status = handle_ref_comm(whole->comm);
    if (status != STATUS_OK) {
        release(transfer);
        return status;
    }
    memset(transfer->uploaded, true, (size_t)partitions); /* until the first start there is nothing to upload */
    log_route(buffer);
    *opened = transfer;
    return STATUS_OK;
}

int partitioned_init(bool sends, int partitions, const struct transfer *transfer, MPI_Info info, MPI_Request *handle)
{
    struct transfer whole = *transfer, wire = *transfer;
    if (partitions <= 0 || __builtin_mul_overflow(transfer->count, partitions, &whole.count) ||
        !transfer_on_device(&whole))
        return real_init(sends, partitions, transfer, info, handle);

    struct request *request;
    struct partitioned *staged;
    enum status status = request_reserve(&request);
    if (status == STATUS_OK && (status = open_staged(sends, partitions, &whole, &wire, &staged)) != STATUS_OK)
        request_abandon(request);
    if (status != STATUS_OK)
        return error_raise(whole.comm, status);

    int rc = real_init(sends, partitions, &wire, info, handle);
    if (rc == MPI_SUCCESS) {
        request_adopt(request, &kind, staged, true, handle);
    } else {
        destroy(staged);
        request_abandon(request);
    }
    return rc;
}

/* Replaces a stand-in by the MPI's request. Gives NULL for a transfer of host memory. */
static struct partitioned *unwrap(MPI_Request *handle)
{
    void *owner = NULL;
    request_find(*handle, &kind, &owner, handle);
    return owner;
}

/* What is out of range is left for the MPI to refuse. */
static int download(struct partitioned *transfer, int low, int high)
{
    if (!transfer || !transfer->sends || low < 0 || low > high || high >= transfer->partitions)
        return MPI_SUCCESS;
    enum status status = buffer_await_application(&transfer->bounce.only.buffer);
    if (status == STATUS_OK)
        status = bounce_download(&transfer->bounce, offset_of(transfer, low), offset_of(transfer, high + 1));
    return error_raise(transfer->comm, status);
}

int partitioned_ready(int partition, MPI_Request handle)
{
    int rc = download(unwrap(&handle), partition, partition);
    return rc == MPI_SUCCESS ? real.Pready(partition, handle) : rc;
}

int partitioned_ready_range(int low, int high, MPI_Request handle)
{
    int rc = download(unwrap(&handle), low, high);
    return rc == MPI_SUCCESS ? real.Pready_range(low, high, handle) : rc;
}

int partitioned_ready_list(int length, int *partitions, MPI_Request handle)
{
    struct partitioned *transfer = unwrap(&handle);
    int rc = MPI_SUCCESS;
    for (int i = 0; partitions && i < length && rc == MPI_SUCCESS; i++)
        rc = download(transfer, partitions[i], partitions[i]);
    return rc == MPI_SUCCESS ? real.Pready_list(length, partitions, handle) : rc;
}

int partitioned_arrived(MPI_Request handle, int partition, int *flag)
{
    struct partitioned *transfer = unwrap(&handle);
    int rc = real.Parrived(handle, partition, flag);
    if (rc != MPI_SUCCESS || !transfer || transfer->sends || !*flag || partition < 0 ||
        partition >= transfer->partitions)
        return rc;
    enum status status;
    *flag = upload_step(transfer, partition, partition + 1, &status);
    return error_raise(transfer->comm, status);
}
