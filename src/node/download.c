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

bool download_open_spill(struct download *download, const struct buffer *buffer)
{
    *download = (struct download){.spill = true};
    if (!spill_take(buffer->bytes, &download->place))
        return false;
    if (spill_commit(download->place, buffer->bytes) == STATUS_OK)
        return true;
    spill_give(download->place, buffer->bytes);
    return false;
}

enum status download_open_spill_at(struct download *download, const struct buffer *buffer, uint64_t place)
{
    *download = (struct download){.spill = true, .lent = true, .place = place};
    return spill_commit(place, buffer->bytes);
}

static size_t piece_end(const struct buffer *buffer, unsigned piece)
{
    size_t bytes = buffer->bytes, share = bytes / SLOT_PIECES / SLOT_PIECE_MIN * SLOT_PIECE_MIN;
    if (!buffer->contiguous || bytes < 2 * SLOT_PIECE_MIN || piece == SLOT_PIECES_MAX - 1)
        return bytes;
    if (share > SLOT_GRANULE)
        share = (bytes + SLOT_PIECES_MAX * SLOT_GRANULE - 1) / (SLOT_PIECES_MAX * SLOT_GRANULE) * SLOT_GRANULE;
    size_t end = (piece + 1) * (share ? share : SLOT_PIECE_MIN);
    return end + SLOT_PIECE_MIN / 2 > bytes ? bytes : end;
}

static enum status queue_pieces(struct download *download, struct buffer *buffer)
{
    enum status status = STATUS_OK;
    trace_push("gpuferry download");
    for (size_t done = 0; done < buffer->bytes && status == STATUS_OK;) {
        size_t end = piece_end(buffer, download->queued), length = end - done;
        char *to = slot_piece(segment.self, download->place + done, buffer->cuda, &length);
        status = length == buffer->bytes ? buffer_pack_batched(buffer, length, to, BATCH_HOST)
                                         : buffer_pack(buffer, done, length, to, PACKED_ON_HOST);
        if (status == STATUS_OK && (done += length) == end)
            download->tickets[download->queued++] =
                buffer->batched.packed || !buffer->cuda ? buffer_ticket(buffer) : stream_mark(buffer->cuda);
    }
    trace_pop();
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
    if (download->queued == 0)
        return queue_pieces(download, buffer);
    enum status status = STATUS_OK;
    while (download->landed < download->queued &&
           buffer_reached(buffer, download->tickets[download->landed], &status) && status == STATUS_OK)
        download->ready = piece_end(buffer, download->landed++);
    return status;
}

void download_discard(struct download *download, struct buffer *buffer)
{
    if (download->landed < download->queued)
        buffer_abandon(buffer);
    if (download->spill)
        spill_discard(segment.self, download->place, buffer->bytes);
    if (!download->lent)
        (download->spill ? spill_give : slot_give)(download->place, buffer->bytes);
}
