#include "mpi/rma/rma_atomic.h"

#include "base/tuning.h"
#include "cuda/pool.h"
#include "cuda/reduce.h"
#include "mpi/datatype/operator.h"
#include "mpi/datatype/type_contents.h"
#include "real.h"

/* Room for any predefined type, with its padding. */
union padded {
    long double _Complex alignment;
    char bytes[64];
};

struct arithmetic {
    MPI_Op op;
    MPI_Datatype type; /* predefined */
    size_t size;
    bool own; /* the reduction kernel's, and not the MPI's */
    struct reduction reduction;
};

static size_t size_of(MPI_Datatype type)
{
    MPI_Count size = 0;
    PMPI_Type_size_x(type, &size);
    return (size_t)size;
}

/* The data of an accumulate is all of one predefined type, so any field that has data leads to it. */
static enum status find_basic_type(MPI_Datatype type, MPI_Datatype *basic)
{
    struct type_contents outer = {0}, inner;
    enum status status;
    while ((status = type_contents_read(type, &inner)) == STATUS_OK && inner.type_count > 0) {
        size_t field = 0;
        while (field + 1 < inner.type_count && (inner.numbers[1 + field] == 0 || size_of(inner.types[field]) == 0))
            field++;
        type = inner.types[field];
        type_contents_free(&outer);
        outer = inner;
    }
    type_contents_free(&outer);
    *basic = type;
    return status;
}

static enum status describe(const struct window_access *access, struct arithmetic *how)
{
    *how = (struct arithmetic){.op = access->op};
    enum status status = find_basic_type(access->target_type, &how->type);
    if (status != STATUS_OK)
        return status;
    how->size = size_of(how->type);
    how->own = operator_describe(how->op, how->type, &how->reduction);
    return STATUS_OK;
}

static struct reduce_argument argument_for(const struct arithmetic *how, char *data, const char *operand, size_t bytes)
{
    return (struct reduce_argument){.reduction = how->reduction,
                                    .source_count = 2,
                                    .target_count = 1,
                                    .count = bytes / how->size,
                                    .sources = {(uintptr_t)data, (uintptr_t)operand},
                                    .targets = {(uintptr_t)data}};
}

/* The only such type with padding is MPI_LONG_DOUBLE_INT, which has it at the end. */
static int combine_by_mpi(const struct arithmetic *how, char *data, const char *operand, size_t bytes)
{
    MPI_Count lower = 0, extent = 0;
    PMPI_Type_get_extent_x(how->type, &lower, &extent);
    if ((size_t)extent == how->size)
        return real.Reduce_local(operand, data, (int)(bytes / how->size), how->type, how->op);
    int rc = MPI_SUCCESS;
    for (size_t at = 0; at + how->size <= bytes && rc == MPI_SUCCESS; at += how->size) {
        union padded in = {0}, in_out = {0};
        memcpy(in.bytes, operand + at, how->size);
        memcpy(in_out.bytes, data + at, how->size);
        rc = real.Reduce_local(&in, &in_out, 1, how->type, how->op);
        memcpy(data + at, in_out.bytes, how->size);
    }
    return rc;
}

static enum status combine_on_host(const struct arithmetic *how, char *data, const char *operand, size_t bytes)
{
    if (how->op == MPI_REPLACE) {
        memcpy(data, operand, bytes);
    } else if (how->own) {
        struct reduce_argument argument = argument_for(how, data, operand, bytes);
        reduce_by_cpu(&argument);
    } else if (combine_by_mpi(how, data, operand, bytes) != MPI_SUCCESS) {
        return status_fail(STATUS_UNSUPPORTED, "Use a pair that the MPI standard defines.",
                           "the MPI cannot apply this operator to this datatype");
    }
    return STATUS_OK;
}

/* The packed bytes of one piece, in staging blocks. */
enum { TARGET = WINDOW_RESULT };

/* All inputs are read before the result is written, since programs do use one buffer for both. */
static enum status update_piece(const struct arithmetic *how, struct rma_target *target, struct buffer local[],
                                size_t offset, size_t length, char *const packed[])
{
    size_t left = local[WINDOW_ORIGIN].bytes > offset ? local[WINDOW_ORIGIN].bytes - offset : 0;
    size_t updated = left < length ? left : length, compared = local[WINDOW_COMPARE].bytes;
    enum status status = rma_move_local(&local[WINDOW_ORIGIN], offset, updated, packed[WINDOW_ORIGIN], false);
    if (status == STATUS_OK && compared)
        status = rma_move_local(&local[WINDOW_COMPARE], 0, compared, packed[WINDOW_COMPARE], false);
    if (status == STATUS_OK)
        status = rma_move_target(target, offset, length, packed[TARGET], false);
    if (status == STATUS_OK && local[WINDOW_RESULT].bytes)
        status = rma_move_local(&local[WINDOW_RESULT], offset, length, packed[TARGET], true);
    if (status != STATUS_OK || !updated || memcmp(packed[TARGET], packed[WINDOW_COMPARE], compared) != 0)
        return status;
    status = combine_on_host(how, packed[TARGET], packed[WINDOW_ORIGIN], updated);
    return status == STATUS_OK ? rma_move_target(target, offset, updated, packed[TARGET], true) : status;
}

static enum status update_on_host(const struct arithmetic *how, struct rma_target *target, struct buffer local[])
{
    size_t bytes = local[WINDOW_RESULT].bytes ? target->buffer.bytes : local[WINDOW_ORIGIN].bytes;
    size_t piece = bytes < RMA_PIECE ? bytes : RMA_PIECE / how->size * how->size;
    size_t room = (piece + sizeof(union padded) - 1) / sizeof(union padded) * sizeof(union padded);
    struct pool_block block = {0};
    enum status status = pool_take(target->buffer.cuda, 2 * room + local[WINDOW_COMPARE].bytes, &block);
    if (status != STATUS_OK)
        return status;
    char *const packed[WINDOW_SIDES] = {
        [TARGET] = block.data, [WINDOW_ORIGIN] = block.data + room, [WINDOW_COMPARE] = block.data + 2 * room};
    for (size_t done = 0; done < bytes && status == STATUS_OK; done += piece)
        status = update_piece(how, target, local, done, bytes - done < piece ? bytes - done : piece, packed);
    pool_give(&block);
    return status;
}

static bool suits_kernel(const struct arithmetic *how, const struct rma_target *target, const struct buffer local[])
{
    const struct buffer *origin = &local[WINDOW_ORIGIN];
    return how->own && !local[WINDOW_RESULT].bytes && target->buffer.contiguous && origin->contiguous &&
           origin->memory.kind == MEMORY_DEVICE;
}

static enum status update(struct route_choice *choice, const struct arithmetic *how, struct rma_target *target,
                          struct buffer local[])
{
    struct buffer *origin = &local[WINDOW_ORIGIN], *result = &local[WINDOW_RESULT];
    if (!origin->bytes)
        return rma_move(choice, target, result, target->buffer.bytes, false);
    if (how->op == MPI_REPLACE && !result->bytes)
        return rma_move(choice, target, origin, origin->bytes, true);
    if (choice->route == ROUTE_WINDOW_MOVE && suits_kernel(how, target, local)) {
        struct reduce_argument argument =
            argument_for(how, target->buffer.contiguous, origin->contiguous, origin->bytes);
        return stream_settle(origin->cuda, reduce_queue(origin->cuda, &argument));
    }
    if (choice->route == ROUTE_WINDOW_MOVE)
        route_refuse(choice, "the reduction kernel takes only contiguous cudaMalloc memory, and fetches nothing");
    return update_on_host(how, target, local);
}

enum status rma_atomic(struct route_choice *choice, const struct window_access *access, struct rma_target *target,
                       struct buffer local[WINDOW_SIDES])
{
    struct arithmetic how;
    enum status status = describe(access, &how);
    if (status != STATUS_OK)
        return status;
    if (local[WINDOW_COMPARE].bytes)
        how.op = MPI_REPLACE;
    ticket_lock_take(&target->owner.exposure->atomics);
    status = update(choice, &how, target, local);
    ticket_lock_drop(&target->owner.exposure->atomics);
    return status;
}
