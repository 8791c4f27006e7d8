/* The copies of a stage. */
#include "base/report.h"
#include "base/trace.h"
#include "cuda/copy.h"
#include "mpi/stage/stage.h"

static size_t length_of(const struct stage *stage, const struct piece *piece, unsigned flow)
{
    size_t limit = flow == FLOW_OUT ? stage->upload_limit : SIZE_MAX;
    if (!(piece->flow & flow) || piece->offset >= limit)
        return 0;
    return piece->buffer.bytes < limit - piece->offset ? piece->buffer.bytes : limit - piece->offset;
}

static size_t bytes_of(const struct stage *stage, unsigned flow)
{
    size_t bytes = 0;
    for (int i = 0; i < stage->piece_count; i++)
        bytes += length_of(stage, &stage->pieces[i], flow);
    return bytes;
}

/* Moves between the packed data and `buffer`: into the packed data if `packing`. */
static enum status move(const struct buffer *buffer, bool packing, size_t length, char *packed)
{
    return packing ? buffer_pack(buffer, 0, length, packed) : buffer_unpack(buffer, 0, length, packed);
}

static enum status move_mirrors(const struct stage *stages, int count, unsigned flow)
{
    enum status status = STATUS_OK;
    for (const struct stage *stage = stages; stage < stages + count; stage++) {
        for (int i = 0; status == STATUS_OK && stage->mirror.memory.data && i < stage->piece_count; i++) {
            const struct piece *piece = &stage->pieces[i];
            status = move(&piece->mirrored, flow == FLOW_OUT, length_of(stage, piece, flow),
                          stage->packed.data + piece->offset);
        }
    }
    return status;
}

static bool same_queue(const struct buffer *a, const struct buffer *b)
{
    return a->place == BUFFER_DEVICE && b->place == BUFFER_DEVICE && a->cuda == b->cuda;
}

/* The piece that flows this way, if just one does. */
static const struct piece *only_piece(const struct stage *stages, int count, unsigned flow, const struct stage **owner)
{
    const struct piece *only = NULL;
    for (const struct stage *stage = stages; stage < stages + count; stage++) {
        for (int i = 0; i < stage->piece_count; i++) {
            if (length_of(stage, &stage->pieces[i], flow) == 0)
                continue;
            if (only)
                return NULL;
            only = &stage->pieces[i];
            *owner = stage;
        }
    }
    return only;
}

static enum status move_pieces(const struct stage *stages, int count, unsigned flow)
{
    const struct stage *owner = NULL;
    const struct piece *only = only_piece(stages, count, flow, &owner);
    if (only && only->buffer.contiguous && only->buffer.place == BUFFER_DEVICE) {
        char *packed = owner->packed.data + only->offset, *data = only->buffer.contiguous;
        size_t length = length_of(owner, only, flow);
        return flow == FLOW_IN ? copy_alone(only->buffer.cuda, COPY_DOWNLOAD, packed, data, length)
                               : copy_alone(only->buffer.cuda, COPY_UPLOAD, data, packed, length);
    }

    const struct buffer *queued = NULL;
    enum status status = STATUS_OK;
    for (const struct stage *stage = stages; stage < stages + count; stage++) {
        for (int i = 0; status == STATUS_OK && i < stage->piece_count; i++) {
            const struct piece *piece = &stage->pieces[i];
            size_t length = length_of(stage, piece, flow);
            if (length == 0)
                continue;
            if (queued && !same_queue(queued, &piece->buffer) && (status = buffer_finish(queued)) != STATUS_OK)
                return status;
            queued = &piece->buffer;
            status = move(queued, flow == FLOW_IN, length, stage->packed.data + piece->offset);
        }
    }
    enum status finished = queued ? buffer_finish(queued) : STATUS_OK;
    return status != STATUS_OK ? status : finished;
}

static enum status transfer(const struct stage *stages, int count, unsigned flow)
{
    size_t bytes = 0;
    for (int i = 0; i < count; i++)
        bytes += bytes_of(&stages[i], flow);
    if (bytes == 0)
        return STATUS_OK;

    uint64_t start = report_start();
    trace_push(flow == FLOW_IN ? "gpuferry download" : "gpuferry upload");
    enum status status = flow == FLOW_OUT ? move_mirrors(stages, count, flow) : STATUS_OK;
    if (status == STATUS_OK)
        status = move_pieces(stages, count, flow);
    if (status == STATUS_OK && flow == FLOW_IN)
        status = move_mirrors(stages, count, flow);
    trace_pop();
    if (status == STATUS_OK)
        report_transfer(REPORT_STAGED, bytes, start);
    return status;
}

enum status stage_download(const struct stage *stages, int count)
{
    return transfer(stages, count, FLOW_IN);
}

enum status stage_upload(const struct stage *stages, int count)
{
    return transfer(stages, count, FLOW_OUT);
}

enum status stage_await(const struct stage *stages, int count)
{
    struct cuda_context *awaited = NULL;
    for (const struct stage *stage = stages; stage < stages + count; stage++) {
        uint64_t start = report_start();
        for (int i = 0; i < stage->piece_count; i++) {
            struct cuda_context *cuda = stage->pieces[i].buffer.cuda;
            enum status status = cuda == awaited ? STATUS_OK : cuda_await_application(cuda);
            if (status != STATUS_OK)
                return status;
            awaited = cuda;
        }
        if (stage->piece_count > 0)
            report_transfer(REPORT_DIRECT, stage->blocks.bytes, start);
    }
    return STATUS_OK;
}
