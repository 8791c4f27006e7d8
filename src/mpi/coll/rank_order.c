/* For each piece of the input, every rank reduces one share of it and then hands that share to all. */
#include "mpi/coll/rank_order.h"

#include <string.h>

#include "base/tuning.h"
#include "cuda/pool.h"
#include "cuda/reduce.h"
#include "mpi/core/error.h"
#include "real.h"

static size_t element_of(const struct rank_order *reduce)
{
    return reduce->reduction.width + reduce->reduction.extra;
}

static enum status upload_result(const struct rank_order *reduce, size_t offset, size_t bytes, const char *result)
{
    size_t own_end = reduce->out_offset + reduce->out->bytes;
    size_t first = offset > reduce->out_offset ? offset : reduce->out_offset;
    size_t end = offset + bytes < own_end ? offset + bytes : own_end;
    if (first >= end)
        return STATUS_OK;
    enum status status =
        buffer_unpack(reduce->out, first - reduce->out_offset, end - first, result + (first - offset), PACKED_ON_HOST);
    return status == STATUS_OK ? buffer_finish(reduce->out) : status;
}

/* Every rank hears of a failure on any. */
static int agree(const struct rank_order *reduce, enum status status)
{
    int failed = status != STATUS_OK, any = 1;
    int rc = real.Allreduce(&failed, &any, 1, MPI_INT, MPI_LOR, reduce->comm);
    if (rc == MPI_SUCCESS && any && !failed)
        status = status_fail(STATUS_FAILED, "That rank's own message gives the cause.", "another rank's part failed");
    return rc == MPI_SUCCESS ? error_raise(reduce->comm, status) : rc;
}

/* `whole` and `shares` each have room for the piece, rounded up to a share for every rank. */
static int exchange(const struct rank_order *reduce, size_t bytes, char *whole, char *shares)
{
    size_t size = (size_t)reduce->size, count = (bytes / element_of(reduce) + size - 1) / size;
    int share = (int)(count * element_of(reduce));
    memset(whole + bytes, 0, (size_t)share * size - bytes);
    int rc = real.Alltoall(whole, share, MPI_BYTE, shares, share, MPI_BYTE, reduce->comm);
    if (rc != MPI_SUCCESS)
        return rc;
    struct reduce_argument argument = {
        .reduction = reduce->reduction, .count = count, .target_count = 1, .targets = {(uintptr_t)shares}};
    for (; argument.source_count < size; argument.source_count++)
        argument.sources[argument.source_count] = (uintptr_t)shares + (size_t)share * argument.source_count;
    reduce_by_cpu(&argument);
    return real.Allgather(shares, share, MPI_BYTE, whole, share, MPI_BYTE, reduce->comm);
}

/* A result in place lies at or before its input, and so overwrites none that has yet to be read. */
int rank_order_reduce(const struct rank_order *reduce)
{
    size_t row = element_of(reduce) * (size_t)reduce->size, piece = REDUCE_HOST_BYTES / row * row;
    struct pool_block block = {0};
    enum status status = pool_take(reduce->in->cuda, 2 * REDUCE_HOST_BYTES, &block);
    int rc = MPI_SUCCESS;
    for (size_t offset = 0; offset < reduce->in->bytes && rc == MPI_SUCCESS; offset += piece) {
        size_t bytes = reduce->in->bytes - offset < piece ? reduce->in->bytes - offset : piece;
        if (status == STATUS_OK &&
            (status = buffer_pack(reduce->in, offset, bytes, block.data, PACKED_ON_HOST)) == STATUS_OK)
            status = buffer_finish(reduce->in);
        if ((rc = agree(reduce, status)) == MPI_SUCCESS &&
            (rc = exchange(reduce, bytes, block.data, (char *)block.data + REDUCE_HOST_BYTES)) == MPI_SUCCESS)
            status = upload_result(reduce, offset, bytes, block.data);
    }
    pool_give(&block);
    return rc == MPI_SUCCESS ? error_raise(reduce->comm, status) : rc;
}
