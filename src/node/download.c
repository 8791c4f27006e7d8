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
    *download = (struct download){.spill = true};
    return spill_create(buffer->bytes, &download->place);
}

static size_t piece_length(const struct download *download, const struct buffer *buffer)
{
    size_t left = buffer->bytes - download->queued,
           share = buffer->bytes / SLOT_PIECES / SLOT_PIECE_MIN * SLOT_PIECE_MIN;
    if (!buffer->contiguous || buffer->bytes < 2 * SLOT_PIECE_MIN)
        return left;
    share = share ? share : SLOT_PIECE_MIN;
    return left < share + SLOT_PIECE_MIN / 2 ? left : share;
}

static enum status queue_piece(struct download *download, struct buffer *buffer)
{
    size_t length = piece_length(download, buffer);
    char *to = slot_piece(segment.self, download->place + download->queued, buffer->cuda, &length);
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

static enum status spill_piece(struct download *download, struct buffer *buffer)
{
    size_t length = buffer->bytes - download->ready;
    trace_push("gpuferry download");
    enum status status =
        length ? spill_move(segment.self, download->place, buffer, download->ready, &length, false) : STATUS_OK;
    trace_pop();
    download->ready += status == STATUS_OK ? length : 0;
    return status;
}

enum status download_step(struct download *download, struct buffer *buffer)
{
    if (download->spill)
        return spill_piece(download, buffer);
    enum status status = STATUS_OK;
    while (download->count && buffer_reached(buffer, download->pieces[download->first].ticket, &status)) {
        if (status != STATUS_OK)
            return status;
        download->ready = download->pieces[download->first].end;
        download->first = (download->first + 1) % SLOT_PIECES;
        download->count--;
    }
    while (status == STATUS_OK && download->queued < buffer->bytes && download->count < SLOT_PIECES)
        status = queue_piece(download, buffer);
    return status;
}

void download_discard(struct download *download, const struct buffer *buffer)
{
    if (download->count)
        buffer_finish(buffer);
    if (download->spill)
        spill_discard(segment.self, download->place, buffer->bytes);
    else
        slot_give(download->place, buffer->bytes);
}
