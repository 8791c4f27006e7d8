#include "node/download.h"

#include "base/trace.h"
#include "node/segment.h"
#include "node/slot.h"
#include "node/spill.h"

bool download_open_slot(struct download *download, const struct buffer *buffer)
{
    *download = (struct download){0};
    return slot_take(buffer->bytes, &download->place);
}

enum status download_open_spill(struct download *download, const struct buffer *buffer)
{
    *download = (struct download){0};
    enum status status = spill_create(buffer->bytes, &download->place);
    if (status == STATUS_OK &&
        (status = spill_map(segment.self, download->place, buffer->bytes, &download->spill)) != STATUS_OK)
        spill_discard(segment.self, download->place, buffer->bytes);
    return status;
}

static size_t piece_length(const struct download *download, const struct buffer *buffer)
{
    size_t left = buffer->bytes - download->queued,
           share = buffer->bytes / SLOT_PIECES / SLOT_PIECE_MIN * SLOT_PIECE_MIN;
    if (download->spill)
        return left < SPILL_PIECE ? left : SPILL_PIECE;
    if (!buffer->contiguous || buffer->bytes < 2 * SLOT_PIECE_MIN)
        return left;
    share = share ? share : SLOT_PIECE_MIN;
    return left < share + SLOT_PIECE_MIN / 2 ? left : share;
}

static enum status queue_piece(struct download *download, struct buffer *buffer)
{
    size_t length = piece_length(download, buffer);
    char *to = download->spill ? download->spill + download->queued
                               : slot_piece(segment.self, download->place + download->queued, buffer->cuda, &length);
    trace_push("gpuferry download");
    enum status status = buffer_pack(buffer, download->queued, length, to, PACKED_ON_HOST);
    trace_pop();
    if (status == STATUS_OK) {
        unsigned at = (download->first + download->count++) % SLOT_PIECES;
        download->pieces[at].ticket = stream_mark(buffer->cuda);
        download->pieces[at].end = download->queued += length;
    }
    return status;
}

enum status download_step(struct download *download, struct buffer *buffer)
{
    enum status status = STATUS_OK;
    while (download->count && buffer_reached(buffer, download->pieces[download->first].ticket, &status)) {
        if (status != STATUS_OK)
            return status;
        download->ready = download->pieces[download->first].end;
        download->first = (download->first + 1) % SLOT_PIECES;
        download->count--;
    }
    while (status == STATUS_OK && download->queued < buffer->bytes &&
           download->count < (download->spill ? 1 : SLOT_PIECES))
        status = queue_piece(download, buffer);
    return status;
}

void download_close(struct download *download, const struct buffer *buffer)
{
    if (download->spill)
        spill_unmap(download->spill, buffer->bytes);
}

void download_discard(struct download *download, const struct buffer *buffer)
{
    if (download->count)
        buffer_finish(buffer);
    download_close(download, buffer);
    if (download->spill)
        spill_discard(segment.self, download->place, buffer->bytes);
    else
        slot_give(download->place, buffer->bytes);
}
