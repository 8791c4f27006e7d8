#include "mpi/p2p/partitioned.h"

#include <pthread.h>
#include <stdlib.h>

#include "base/report.h"
#include "cuda/pool.h"
#include "mpi/core/error.h"
#include "mpi/core/handle_ref.h"
#include "mpi/core/request.h"
#include "real.h"

struct partitioned {
    bool sends;
    int partitions;
    size_t partition_bytes;
    MPI_Comm comm;
    struct buffer buffer;
    struct pool_block block;
    pthread_mutex_t lock; /* threads may ask after one partition at the same time */
    bool uploaded[];
};

/* Moves the partitions [first, end) to or from the block. */
static enum status move(const struct partitioned *transfer, int first, int end)
{
    uint64_t began = report_start();
    size_t offset = (size_t)first * transfer->partition_bytes,
           length = (size_t)(end - first) * transfer->partition_bytes;
    char *packed = transfer->block.data + offset;
    enum status status = transfer->sends ? buffer_pack(&transfer->buffer, offset, length, packed)
                                         : buffer_unpack(&transfer->buffer, offset, length, packed);
    if (status == STATUS_OK && (status = buffer_finish(&transfer->buffer)) == STATUS_OK)
        report_transfer(REPORT_STAGED, length, began);
    return status;
}

/* Once a partition is on the device the application may change it, so none is uploaded twice. */
static int upload(struct partitioned *transfer, int first, int limit)
{
    enum status status = STATUS_OK;
    pthread_mutex_lock(&transfer->lock);
    for (int end; first < limit && status == STATUS_OK; first = end + 1) {
        for (end = first; end < limit && !transfer->uploaded[end];)
            end++;
        if (end > first && (status = move(transfer, first, end)) == STATUS_OK)
            memset(transfer->uploaded + first, true, (size_t)(end - first));
    }
    pthread_mutex_unlock(&transfer->lock);
    return error_raise(transfer->comm, status);
}

static int start(void *owner)
{
    struct partitioned *transfer = owner;
    memset(transfer->uploaded, false, (size_t)transfer->partitions);
    return MPI_SUCCESS;
}

static int complete(void *owner, int rc, MPI_Status *status)
{
    struct partitioned *transfer = owner;
    (void)status;
    return rc != MPI_SUCCESS || transfer->sends ? rc : upload(transfer, 0, transfer->partitions);
}

static void release(struct partitioned *transfer)
{
    pool_give(&transfer->block);
    buffer_close(&transfer->buffer);
    free(transfer);
}

static void destroy(void *owner)
{
    struct partitioned *transfer = owner;
    handle_unref_comm(transfer->comm);
    release(transfer);
}

static const struct request_kind kind = {.start = start, .complete = complete, .destroy = destroy};

static int real_init(bool sends, int partitions, const struct transfer *wire, MPI_Info info, MPI_Request *handle)
{
    return sends ? real.Psend_init(wire->buf, partitions, wire->count, wire->type, wire->peer, wire->tag, wire->comm,
                                   info, handle)
                 : real.Precv_init(wire->buf, partitions, wire->count, wire->type, wire->peer, wire->tag, wire->comm,
                                   info, handle);
}

static enum status open_staged(bool sends, int partitions, const struct transfer *whole, struct partitioned **opened)
{
    struct partitioned *transfer = calloc(1, sizeof *transfer + (size_t)partitions);
    if (!transfer)
        return status_no_memory("a partitioned transfer");
    *transfer = (struct partitioned){
        .sends = sends, .partitions = partitions, .comm = whole->comm, .lock = PTHREAD_MUTEX_INITIALIZER};
    enum status status = buffer_open(whole->buf, whole->count, whole->type, &transfer->buffer);
    if (status == STATUS_OK)
        status = pool_take(transfer->buffer.cuda, transfer->buffer.bytes, &transfer->block);
    if (status == STATUS_OK)
        status = handle_ref_comm(whole->comm);
    if (status != STATUS_OK) {
        release(transfer);
        return status;
    }
    memset(transfer->uploaded, true, (size_t)partitions); /* until the first start there is nothing to upload */
    transfer->partition_bytes = transfer->buffer.bytes / (size_t)partitions;
    *opened = transfer;
    return STATUS_OK;
}

int partitioned_init(bool sends, int partitions, const struct transfer *transfer, MPI_Info info, MPI_Request *handle)
{
    struct transfer whole = *transfer;
    if (partitions <= 0 || __builtin_mul_overflow(transfer->count, partitions, &whole.count) ||
        !transfer_on_device(&whole))
        return real_init(sends, partitions, transfer, info, handle);

    struct request *request;
    struct partitioned *staged;
    enum status status = request_reserve(&request);
    if (status == STATUS_OK && (status = open_staged(sends, partitions, &whole, &staged)) != STATUS_OK)
        request_abandon(request);
    if (status != STATUS_OK)
        return error_raise(whole.comm, status);

    int rc = real_init(
        sends, partitions,
        TRANSFER(staged->block.data, (MPI_Count)staged->partition_bytes, MPI_BYTE, whole.peer, whole.tag, whole.comm),
        info, handle);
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
static int download(const struct partitioned *transfer, int low, int high)
{
    if (!transfer || !transfer->sends || low < 0 || low > high || high >= transfer->partitions)
        return MPI_SUCCESS;
    return error_raise(transfer->comm, move(transfer, low, high + 1));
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
    const struct partitioned *transfer = unwrap(&handle);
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
    return upload(transfer, partition, partition + 1);
}
