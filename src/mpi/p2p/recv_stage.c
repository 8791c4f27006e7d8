#include "mpi/p2p/recv_stage.h"

#include <stdatomic.h>

#include "base/report.h"
#include "base/trace.h"
#include "mpi/core/error.h"
#include "mpi/core/local_peer.h"
#include "mpi/datatype/bytes.h"
#include "mpi/route/route.h"
#include "real.h"

/* Pinning this much is worth it only if the last few such messages from this node really came through the MPI. */
#define PIN_ON_EVIDENCE ((size_t)1 << 20)
enum { EVIDENCE = 2 };
static atomic_int staged_in_a_row;

#ifdef OPEN_MPI
enum { OVERRUNS = 1, REPORTS_SENT_LENGTH = 1 };
#else
enum { OVERRUNS = 0, REPORTS_SENT_LENGTH = 0 };
#endif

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

static enum status take_block(struct landing *landing, bool linked, struct bytes *bytes)
{
    size_t size = landing->buffer.bytes;
    struct gpu *gpu = linked && size >= PIN_ON_EVIDENCE && staged_in_a_row < EVIDENCE ? NULL : landing->buffer.gpu;
    size_t room = !OVERRUNS || size >= POOL_GUARDED_MIN ? size : size + 2;
    enum status status = pool_take(gpu, room, &landing->block);
    if (status != STATUS_OK)
        return status;

    bool gapped = OVERRUNS && !landing->block.guarded && size < INT_MAX;
    if (gapped && room == size) {
        pool_give(&landing->block);
        if ((status = pool_take(gpu, size + 2, &landing->block)) != STATUS_OK)
            return status;
    }
    return gapped ? describe_with_gap(size, bytes) : bytes_describe(size, bytes);
}

enum status landing_open(struct landing *landing, const struct transfer *transfer, bool linked, struct transfer *wire)
{
    struct buffer *buffer = &landing->buffer;
    enum status status = buffer_open(transfer->buf, transfer->count, transfer->type, buffer);
    if (status != STATUS_OK || buffer->place == BUFFER_HOST)
        return status;
    if (linked)
        link_note_gpu(buffer->gpu);

    struct bytes bytes;
    enum route route = linked ? ROUTE_STAGE : route_choose(OPERATION_POINT_TO_POINT, buffer);
    if (route == ROUTE_DIRECT) {
        uint64_t began = report_start();
        status = gpu_await_application(buffer->gpu);
        report_transfer(REPORT_DIRECT, buffer->bytes, began);
    } else if (route == ROUTE_DIRECT_PACKED &&
               scratch_take(buffer->gpu, buffer->bytes, &landing->scratch) == STATUS_OK) {
        if ((status = bytes_describe(buffer->bytes, &bytes)) == STATUS_OK)
            set_wire(wire, landing->scratch.data, &bytes);
    } else if ((status = take_block(landing, linked, &bytes)) == STATUS_OK) {
        set_wire(wire, landing->block.data, &bytes);
    }
    return status;
}

void landing_posted(const struct transfer *transfer, struct transfer *wire)
{
    if (wire->type != transfer->type && wire->type != MPI_BYTE)
        real.Type_free(&wire->type);
}

static void note_failure(struct landing *landing, enum status status)
{
    if (status != STATUS_OK && (landing->error == MPI_SUCCESS || landing->error == MPI_ERR_TRUNCATE))
        landing->error = error_explain(status);
}

static bool begin_token(struct landing *landing, const struct transfer *transfer, struct posting *posting)
{
    struct delivery *delivery = &landing->delivery;
    if (!delivery->record) {
        delivery_open(delivery, posting->record);
        if (!landing->buffer.layout && transfer->count > 0)
            note_failure(landing, buffer_open(transfer->buf, transfer->count, transfer->type, &landing->buffer));
        if (landing->error != MPI_SUCCESS)
            landing->buffer = (struct buffer){0};
    }
    struct cargo cargo = link_cargo(&landing->buffer);
    if (!delivery_begin(delivery, &cargo))
        return false;

    note_failure(landing, delivery->status);
    landing->bytes = delivery->length < cargo.bytes ? delivery->length : cargo.bytes;
    if (delivery->length > cargo.bytes && landing->error == MPI_SUCCESS)
        landing->error = MPI_ERR_TRUNCATE;
    PMPI_Status_set_elements_x(&posting->status, MPI_BYTE,
                               (MPI_Count)(REPORTS_SENT_LENGTH ? delivery->length : landing->bytes));
    if (landing->bytes >= PIN_ON_EVIDENCE)
        staged_in_a_row = 0;
    return true;
}

static size_t bytes_received(const struct posting *posting, size_t capacity)
{
    int cancelled = 0;
    if (posting->rc != MPI_SUCCESS && !error_is(posting->rc, MPI_ERR_TRUNCATE))
        return 0;
    PMPI_Test_cancelled(&posting->status, &cancelled);
    size_t bytes = cancelled ? 0 : bytes_in_status(&posting->status);
    return bytes < capacity ? bytes : capacity;
}

bool landing_begin(struct landing *landing, const struct transfer *transfer, struct posting *posting)
{
    landing->began = report_start();
    if (posting->record)
        return begin_token(landing, transfer, posting);
    if (landing_is_direct(landing) || !(landing->bytes = bytes_received(posting, landing->buffer.bytes)))
        return true;

    char *data = landing->block.data ? landing->block.data : landing->scratch.data;
    if (bytes_in_status(&posting->status) > landing->buffer.bytes)
        landing->error = MPI_ERR_TRUNCATE;
    if (posting->linked && landing->bytes >= PIN_ON_EVIDENCE && staged_in_a_row < EVIDENCE)
        staged_in_a_row++;
    trace_push("gpuferry upload");
    note_failure(landing, buffer_unpack(&landing->buffer, 0, landing->bytes, data));
    trace_pop();
    return true;
}

void landing_end(struct landing *landing)
{
    enum report_route route = landing->scratch.data ? REPORT_DIRECT : REPORT_STAGED;
    if (landing->delivery.record) {
        struct cargo cargo = link_cargo(&landing->buffer);
        route = landing->delivery.pulled ? REPORT_IPC : REPORT_SHARED;
        note_failure(landing, delivery_end(&landing->delivery, &cargo));
    } else if (landing->bytes) {
        note_failure(landing, buffer_finish(&landing->buffer));
    }
    if (landing->bytes)
        report_transfer(route, landing->bytes, landing->began);
}

void landing_close(struct landing *landing)
{
    scratch_give(&landing->scratch);
    pool_give(&landing->block);
    buffer_close(&landing->buffer);
}
