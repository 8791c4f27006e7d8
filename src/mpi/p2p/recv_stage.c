#include "mpi/p2p/recv_stage.h"

#include <stdatomic.h>

#include "base/report.h"
#include "base/trace.h"
#include "base/tuning.h"
#include "mpi/core/error.h"
#include "mpi/core/local_peer.h"
#include "mpi/datatype/bytes.h"
#include "mpi/route/quirks.h"
#include "mpi/route/route.h"
#include "real.h"

/* Pinning this much is worth it only if the last few such messages from this node really came through the MPI. */
static atomic_int staged_in_a_row;

static void set_wire(struct transfer *wire, void *data, const struct bytes *bytes)
{
    wire->buf = data;
    wire->count = bytes->count;
    wire->type = bytes->type;
}

/*
 * Open MPI writes all of a large message into a contiguous buffer, even one that is too short for it. A block with no
 * guard page is therefore described with a gap and one byte more, which takes a path that stops at the end. That byte
 * also shows up the truncations that Open MPI overlooks, those of a message from the rank itself.
 */
static enum status describe_with_gap(size_t size, struct bytes *bytes)
{
    int lengths[] = {(int)size, 1}, offsets[] = {0, (int)size + 1};
    bytes->count = 1;
    if (PMPI_Type_indexed(2, lengths, offsets, MPI_BYTE, &bytes->type) != MPI_SUCCESS ||
        PMPI_Type_commit(&bytes->type) != MPI_SUCCESS)
        return status_no_memory("a datatype");
    return STATUS_OK;
}

static enum status take_block(struct recv_stage *stage, bool local, struct bytes *bytes)
{
    size_t size = stage->buffer.bytes;
    struct cuda_context *cuda =
        local && size >= PIN_ON_EVIDENCE_MIN && staged_in_a_row < PIN_EVIDENCE ? NULL : stage->buffer.cuda;
    size_t room = !quirks.overruns_short_buffers || size >= POOL_GUARDED_MIN ? size : size + 2;
    enum status status = pool_take(cuda, room, &stage->block);
    if (status != STATUS_OK)
        return status;

    bool gapped = quirks.overruns_short_buffers && !stage->block.guarded && size < INT_MAX;
    if (gapped && room == size) {
        pool_give(&stage->block);
        if ((status = pool_take(cuda, size + 2, &stage->block)) != STATUS_OK)
            return status;
    }
    return gapped ? describe_with_gap(size, bytes) : bytes_describe(size, bytes);
}

enum status recv_stage_open(struct recv_stage *stage, const struct transfer *transfer, bool local,
                            struct transfer *wire)
{
    struct buffer *buffer = &stage->buffer;
    enum status status = buffer_open(transfer->buf, transfer->count, transfer->type, buffer);
    if (status != STATUS_OK || buffer->place == BUFFER_HOST)
        return status;
    if (local)
        local_peer_note_gpu(buffer->cuda);

    struct bytes bytes;
    enum route route = local ? ROUTE_STAGE : route_choose(OPERATION_POINT_TO_POINT, buffer);
    if (route == ROUTE_DIRECT) {
        uint64_t began = report_start();
        status = cuda_await_application(buffer->cuda);
        report_transfer(REPORT_DIRECT, buffer->bytes, began);
    } else if (route == ROUTE_DIRECT_PACKED &&
               scratch_take(buffer->cuda, buffer->bytes, &stage->scratch) == STATUS_OK) {
        if ((status = bytes_describe(buffer->bytes, &bytes)) == STATUS_OK)
            set_wire(wire, stage->scratch.data, &bytes);
    } else if ((status = take_block(stage, local, &bytes)) == STATUS_OK) {
        set_wire(wire, stage->block.data, &bytes);
    }
    return status;
}

void recv_stage_posted(const struct transfer *transfer, struct transfer *wire)
{
    if (wire->type != transfer->type && wire->type != MPI_BYTE)
        real.Type_free(&wire->type);
}

static void note_failure(struct recv_stage *stage, enum status status)
{
    if (status != STATUS_OK && (stage->error == MPI_SUCCESS || stage->error == MPI_ERR_TRUNCATE))
        stage->error = error_explain(status);
}

static bool begin_token(struct recv_stage *stage, const struct transfer *transfer, struct posted_recv *posted)
{
    struct node_recv *incoming = &stage->incoming;
    if (!incoming->record) {
        node_recv_open(incoming, posted->record);
        if (!stage->buffer.layout && transfer->count > 0)
            note_failure(stage, buffer_open(transfer->buf, transfer->count, transfer->type, &stage->buffer));
        if (stage->error != MPI_SUCCESS)
            stage->buffer = (struct buffer){0};
    }
    struct cargo cargo = local_peer_cargo(&stage->buffer);
    if (!node_recv_begin(incoming, &cargo))
        return false;

    note_failure(stage, incoming->status);
    stage->bytes = incoming->length < cargo.bytes ? incoming->length : cargo.bytes;
    if (incoming->length > cargo.bytes && stage->error == MPI_SUCCESS)
        stage->error = MPI_ERR_TRUNCATE;
    PMPI_Status_set_elements_x(&posted->status, MPI_BYTE,
                               (MPI_Count)(quirks.reports_sent_length ? incoming->length : stage->bytes));
    if (stage->bytes >= PIN_ON_EVIDENCE_MIN)
        staged_in_a_row = 0;
    return true;
}

static size_t bytes_received(const struct posted_recv *posted, size_t capacity)
{
    int cancelled = 0;
    if (posted->rc != MPI_SUCCESS && !error_is(posted->rc, MPI_ERR_TRUNCATE))
        return 0;
    PMPI_Test_cancelled(&posted->status, &cancelled);
    size_t bytes = cancelled ? 0 : bytes_in_status(&posted->status);
    return bytes < capacity ? bytes : capacity;
}

bool recv_stage_begin(struct recv_stage *stage, const struct transfer *transfer, struct posted_recv *posted)
{
    stage->began = report_start();
    if (posted->record)
        return begin_token(stage, transfer, posted);
    if (recv_stage_is_direct(stage) || !(stage->bytes = bytes_received(posted, stage->buffer.bytes)))
        return true;

    char *data = stage->block.data ? stage->block.data : stage->scratch.data;
    if (bytes_in_status(&posted->status) > stage->buffer.bytes)
        stage->error = MPI_ERR_TRUNCATE;
    if (posted->local && stage->bytes >= PIN_ON_EVIDENCE_MIN && staged_in_a_row < PIN_EVIDENCE)
        staged_in_a_row++;
    trace_push("gpuferry upload");
    note_failure(stage, buffer_unpack(&stage->buffer, 0, stage->bytes, data));
    trace_pop();
    return true;
}

void recv_stage_end(struct recv_stage *stage)
{
    enum report_route route = stage->scratch.data ? REPORT_DIRECT : REPORT_STAGED;
    if (stage->incoming.record) {
        struct cargo cargo = local_peer_cargo(&stage->buffer);
        route = stage->incoming.pulled ? REPORT_IPC : REPORT_SHARED;
        note_failure(stage, node_recv_end(&stage->incoming, &cargo));
    } else if (stage->bytes) {
        note_failure(stage, buffer_finish(&stage->buffer));
    }
    if (stage->bytes)
        report_transfer(route, stage->bytes, stage->began);
}

void recv_stage_close(struct recv_stage *stage)
{
    scratch_give(&stage->scratch);
    pool_give(&stage->block);
    buffer_close(&stage->buffer);
}
