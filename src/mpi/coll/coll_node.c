#include "mpi/coll/coll_node.h"

#include <string.h>

#include "base/report.h"
#include "base/tuning.h"
#include "cuda/scratch.h"
#include "mpi/core/comm.h"
#include "mpi/core/error.h"
#include "mpi/core/local_peer.h"
#include "mpi/datatype/buffer.h"
#include "mpi/datatype/operator.h"
#include "mpi/datatype/type.h"
#include "node/node.h"
#include "node/node_coll.h"
#include "real.h"

struct argument {
    void *origin;
    MPI_Count count; /* 0 if this rank has no such buffer */
    MPI_Datatype type;
    bool needs_copy; /* it overlaps what other ranks will read or write at the same time */
};

struct work {
    const struct collective *call;
    struct node_coll node;
    struct argument arguments[NODE_COLL_SIDES];
    struct buffer buffers[NODE_COLL_SIDES];
    struct scratch scratch[NODE_COLL_SIDES];
};

struct vote {
    uint64_t cuda; /* 0 for no */
    struct reduction reduction;
};

static bool is_reduction(const struct collective *call)
{
    return call->pattern >= PATTERN_REDUCE;
}

/* The count of the call's largest buffer, in its receive type. */
static MPI_Count whole_count(const struct collective *call, int size)
{
    MPI_Count count = is_reduction(call) ? call->count : call->recv.count;
    if (call->counts.width) {
        for (int rank = 0; call->counts.items && rank < size; rank++)
            count += integers_at(call->counts, rank);
        return count;
    }
    bool per_rank = call->pattern == PATTERN_ALLGATHER || call->pattern == PATTERN_ALLTOALL ||
                    call->pattern == PATTERN_REDUCE_SCATTER;
    return per_rank && __builtin_mul_overflow(count, size, &count) ? 0 : count;
}

static size_t whole_bytes(const struct collective *call, int size)
{
    MPI_Datatype type = is_reduction(call) ? call->type : call->recv.type;
    MPI_Count count = whole_count(call, size), bytes = 0;
    if (count <= 0 || !type_is_set(type) || PMPI_Type_size_x(type, &bytes) != MPI_SUCCESS ||
        __builtin_mul_overflow(bytes, count, &bytes))
        return 0;
    return (size_t)bytes;
}

static void describe_move(struct work *work)
{
    const struct collective *call = work->call;
    struct argument *in = &work->arguments[NODE_COLL_IN], *out = &work->arguments[NODE_COLL_OUT];
    *out = (struct argument){call->recv.buffer, whole_count(call, work->node.size), call->recv.type, false};
    *in = (struct argument){call->send.buffer, call->send.count, call->send.type, false};
    if (call->pattern == PATTERN_BCAST) {
        work->node.task = NODE_COLL_BROADCAST;
        *in = *out;
        (work->node.rank == call->root ? out : in)->count = 0;
    } else if (call->pattern == PATTERN_ALLTOALL) {
        work->node.task = NODE_COLL_ALLTOALL;
        if (call->send.buffer == MPI_IN_PLACE)
            *in = (struct argument){out->origin, out->count, out->type, true};
        else if (__builtin_mul_overflow(in->count, work->node.size, &in->count))
            in->count = -1;
    } else {
        work->node.task = NODE_COLL_ALLGATHER;
        MPI_Count bound, extent;
        if (call->send.buffer == MPI_IN_PLACE && PMPI_Type_get_extent_x(out->type, &bound, &extent) == MPI_SUCCESS)
            *in = (struct argument){address_step(out->origin, work->node.rank * call->recv.count, extent),
                                    call->recv.count, out->type, false};
    }
}

static void describe_reduction(struct work *work)
{
    const struct collective *call = work->call;
    struct argument *in = &work->arguments[NODE_COLL_IN], *out = &work->arguments[NODE_COLL_OUT];
    bool in_place = call->send.buffer == MPI_IN_PLACE;
    *out = (struct argument){call->recv.buffer, whole_count(call, work->node.size), call->type, false};
    *in = (struct argument){in_place ? out->origin : call->send.buffer, out->count, call->type, false};
    work->node.task = NODE_COLL_REDUCE;
    if (call->pattern == PATTERN_REDUCE && work->node.rank != call->root) {
        out->count = 0;
        in->count = in_place ? -1 : in->count;
    } else if (call->pattern == PATTERN_REDUCE_SCATTER) {
        work->node.task = NODE_COLL_REDUCE_SCATTER;
        out->count = call->counts.width ? integers_at(call->counts, work->node.rank) : call->count;
        out->needs_copy = in_place;
    }
}

/* Whether all of this rank's data is on one context. Anything amiss is left for the plain path to report. */
static bool open_buffers(struct work *work)
{
    const struct collective *call = work->call;
    if (!pointer_devices_possible())
        return false;
    (is_reduction(call) ? describe_reduction : describe_move)(work);
    if (is_reduction(call) && !operator_describe(call->op, call->type, &work->node.reduction))
        return false;
    if (call->send.buffer == call->recv.buffer && call->send.buffer && work->arguments[NODE_COLL_OUT].count)
        return false;

    for (int side = 0; side < NODE_COLL_SIDES; side++) {
        const struct argument *argument = &work->arguments[side];
        struct buffer *buffer = &work->buffers[side];
        if (argument->count == 0)
            continue;
        if (!buffer_on_device(argument->origin, argument->count, argument->type) ||
            buffer_open(argument->origin, argument->count, argument->type, buffer) != STATUS_OK ||
            buffer->place != BUFFER_DEVICE || (work->node.cuda && work->node.cuda != buffer->cuda))
            return false;
        work->node.cuda = buffer->cuda;
    }
    return work->node.cuda != NULL;
}

static int vote_on_route(struct work *work, size_t bytes, bool *agreed)
{
    struct node_coll *node = &work->node;
    struct vote own = {0}, votes[NODE_COLL_MAX];
    if (open_buffers(work)) {
        local_peer_note_gpu(node->cuda);
        own = (struct vote){node_gpu_name(node->cuda), node->reduction};
    }
    int rc = real.Allgather(&own, sizeof own, MPI_BYTE, votes, sizeof own, MPI_BYTE, work->call->comm);
    *agreed = rc == MPI_SUCCESS;
    node->alone = true;
    for (int rank = 0; rank < node->size && *agreed; rank++) {
        *agreed = votes[rank].cuda && memcmp(&votes[rank].reduction, &own.reduction, sizeof own.reduction) == 0;
        node->alone &= node_gpus_take_turns(votes[rank].cuda, votes[0].cuda);
    }
    *agreed = *agreed && (!node->alone || bytes >= TIME_SLICED_NODE_COLL_MIN);
    return rc;
}

static int all_say(const struct work *work, bool own, bool *all)
{
    int said = own, result = 0;
    int rc = real.Allreduce(&said, &result, 1, MPI_INT, MPI_LAND, work->call->comm);
    *all = rc == MPI_SUCCESS && result;
    return rc;
}

/* Data that is not packed, or whose memory cannot be shared, goes by way of the shim's own device memory. */
static bool present(struct work *work)
{
    struct node_coll *node = &work->node;
    for (int side = 0; side < NODE_COLL_SIDES; side++) {
        const struct buffer *buffer = &work->buffers[side];
        node->bytes[node->rank][side] = buffer->bytes;
        node->data[node->rank][side] = buffer->contiguous;
        if (!buffer->bytes ||
            (buffer->contiguous && buffer->memory.kind == MEMORY_DEVICE && !work->arguments[side].needs_copy))
            continue;
        if (scratch_take(node->cuda, buffer->bytes, &work->scratch[side]) != STATUS_OK)
            return false;
        char *data = node->data[node->rank][side] = work->scratch[side].data;
        if (side == NODE_COLL_IN &&
            (buffer_pack(buffer, 0, buffer->bytes, data) != STATUS_OK || buffer_finish(buffer) != STATUS_OK))
            return false;
    }
    return cuda_await_application(node->cuda) == STATUS_OK;
}

static int vote_on_readiness(struct work *work, bool *agreed)
{
    struct node_coll_ticket given[NODE_COLL_MAX], taken[NODE_COLL_MAX];
    memset(given, 0, (size_t)work->node.size * sizeof *given);
    bool offered = present(work) && node_coll_offer(&work->node, given);
    int rc = real.Alltoall(given, sizeof *given, MPI_BYTE, taken, sizeof *taken, MPI_BYTE, work->call->comm);
    return rc == MPI_SUCCESS ? all_say(work, offered && node_coll_map(&work->node, taken), agreed) : rc;
}

/* A block that was in place all along is not written. */
static enum status unpack_output(const struct work *work)
{
    const struct buffer *buffer = &work->buffers[NODE_COLL_OUT];
    const char *data = work->scratch[NODE_COLL_OUT].data;
    if (!data)
        return STATUS_OK;
    bool skips = work->node.task == NODE_COLL_ALLGATHER && work->call->send.buffer == MPI_IN_PLACE;
    size_t block = skips ? work->buffers[NODE_COLL_IN].bytes : 0, gap = block * (size_t)work->node.rank,
           rest = gap + block;
    enum status status = gap ? buffer_unpack(buffer, 0, gap, data) : STATUS_OK;
    if (status == STATUS_OK && rest < buffer->bytes)
        status = buffer_unpack(buffer, rest, buffer->bytes - rest, data + rest);
    return status == STATUS_OK ? buffer_finish(buffer) : status;
}

static int do_work(const struct work *work)
{
    bool all_done;
    enum status status = node_coll_work(&work->node);
    int rc = all_say(work, status == STATUS_OK, &all_done);
    if (rc != MPI_SUCCESS)
        return rc;
    if (all_done)
        status = unpack_output(work);
    else if (status == STATUS_OK)
        status =
            status_fail(STATUS_FAILED, "That rank's own message gives the cause.", "another rank's GPU work failed");
    return error_raise(work->call->comm, status);
}

static int try_node(const struct collective *call, int size, size_t bytes)
{
    uint64_t began = report_start();
    struct work work = {.call = call, .node.size = size};
    if (!comm_local_ranks(call->comm, &work.node.rank, work.node.local_ranks))
        return collective_run(call);

    bool agreed;
    int rc = vote_on_route(&work, bytes, &agreed);
    if (agreed)
        rc = vote_on_readiness(&work, &agreed);
    if (agreed && rc == MPI_SUCCESS && (rc = do_work(&work)) == MPI_SUCCESS)
        report_transfer(REPORT_NODE_COLLECTIVE, bytes, began);

    node_coll_release(&work.node);
    for (int side = 0; side < NODE_COLL_SIDES; side++) {
        scratch_give(&work.scratch[side]);
        buffer_close(&work.buffers[side]);
    }
    return agreed || rc != MPI_SUCCESS ? rc : collective_run(call);
}

int coll_node_run(const struct collective *call)
{
    int size = call->form == FORM_BLOCKING ? comm_local_size(call->comm) : 0;
    size_t bytes = size > 1 && size <= NODE_COLL_MAX ? whole_bytes(call, size) : 0;
    if (bytes < NODE_COLL_MIN || call->root < 0 || call->root >= size ||
        (is_reduction(call) && !operator_is_predefined(call->op)))
        return collective_run(call);
    return try_node(call, size, bytes);
}
