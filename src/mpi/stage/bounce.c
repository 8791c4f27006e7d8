#include "mpi/stage/bounce.h"

#include <stdlib.h>

#include "base/assertion.h"
#include "base/trace.h"
#include "cuda/managed.h"
#include "cuda/waiter_moves.h"
#include "cuda/warmup.h"
#include "pack/region.h"

/* The packed bytes that go one way. */
struct selection {
    unsigned flow;
    size_t first, end;
};

enum status bounce_reserve(struct bounce *bounce, int pieces)
{
    ASSERT(bounce->piece_count == 0);
    if (pieces > 1 && !(bounce->several = malloc((size_t)pieces * sizeof *bounce->several)))
        return status_no_memory("a list of blocks");
    return STATUS_OK;
}

enum status bounce_add(struct bounce *bounce, const void *origin, MPI_Count count, MPI_Datatype type, size_t offset,
                       unsigned flow)
{
    ASSERT(bounce->several || bounce->piece_count == 0);
    struct piece *piece = bounce_piece(bounce, bounce->piece_count);
    piece->offset = offset;
    piece->flow = flow;
    enum status status = buffer_open(origin, count, type, &piece->buffer);
    bounce->piece_count += status == STATUS_OK;
    return status;
}

enum status bounce_add_bound(struct bounce *bounce, const void *origin, MPI_Count count, MPI_Datatype type,
                             unsigned flow)
{
    ASSERT(!bounce->several && bounce->piece_count == 0);
    bounce->only.offset = 0;
    bounce->only.flow = flow;
    enum status status = buffer_open_bound(origin, count, type, &bounce->only.buffer);
    bounce->piece_count = status == STATUS_OK;
    return status;
}

enum status bounce_check_fit(const struct bounce *bounce, size_t bytes)
{
    const struct buffer *buffer = &bounce->only.buffer;
    return buffer_is_cut(buffer) && bytes > buffer->bytes ? region_overrun(&buffer->memory) : STATUS_OK;
}

static struct cuda_context *any_context(struct bounce *bounce)
{
    for (int i = 0; i < bounce->piece_count; i++)
        if (bounce_piece(bounce, i)->buffer.cuda)
            return bounce_piece(bounce, i)->buffer.cuda;
    return NULL;
}

enum status bounce_take_host(struct bounce *bounce, size_t bytes, bool pinned)
{
    pool_give(&bounce->host);
    bool uploads = bounce->piece_count > 0 && bounce_piece(bounce, 0)->flow == FLOW_OUT;
    struct cuda_context *cuda = pinned ? any_context(bounce) : NULL;
    enum status status = pool_take_for(uploads ? POOL_FOR_UPLOAD : POOL_FOR_DOWNLOAD, cuda, bytes, &bounce->host);
    if (status == STATUS_OK && uploads)
        warmup_note(bounce->host.data, bytes);
    account_staging(cuda ? bounce_account(bounce) : NULL, &bounce->host);
    bounce->packed = bounce->host.data;
    return status;
}

enum status bounce_take_device(struct bounce *bounce)
{
    ASSERT(bounce->piece_count == 1 && !bounce->several);
    enum status status = scratch_take(bounce->only.buffer.cuda, bounce->only.buffer.bytes, &bounce->device);
    if (status == STATUS_OK)
        scratch_keep(&bounce->device);
    bounce->packed = bounce->device.data;
    return status;
}

enum status bounce_take_mirror(struct bounce *bounce, const struct block *blocks, int count, bool receives,
                               void **origin)
{
    enum status status = mirror_open(blocks, count, *origin, receives, &bounce->mirror);
    if (status == STATUS_OK)
        *origin = address_step(*origin, bounce->mirror.shift, 1);
    return status;
}

void bounce_restart(struct bounce *bounce)
{
    for (int i = 0; i < bounce->piece_count; i++)
        bounce_piece(bounce, i)->buffer.unordered = true;
}

enum status bounce_order(struct bounce *bounce)
{
    enum status status = STATUS_OK;
    for (int i = 0; i < bounce->piece_count && status == STATUS_OK; i++)
        status = buffer_order(&bounce_piece(bounce, i)->buffer);
    return status;
}

enum status bounce_await(struct bounce *bounce)
{
    uint64_t start = report_start();
    size_t bytes = 0;
    for (int i = 0; i < bounce->piece_count; i++) {
        const struct buffer *buffer = &bounce_piece(bounce, i)->buffer;
        enum status status = buffer_await_application(buffer);
        if (status != STATUS_OK)
            return status;
        bytes += buffer->bytes;
    }
    if (bytes)
        report_transfer(bounce_account(bounce), REPORT_DIRECT, bytes, start);
    return STATUS_OK;
}

/* How many of the piece's bytes are selected, from its own `*offset` on. */
static size_t selected(const struct piece *piece, struct selection selection, size_t *offset)
{
    size_t first = selection.first > piece->offset ? selection.first : piece->offset;
    size_t end =
        piece->offset + piece->buffer.bytes < selection.end ? piece->offset + piece->buffer.bytes : selection.end;
    *offset = first - piece->offset;
    return piece->flow & selection.flow && first < end ? end - first : 0;
}

static enum status move(const struct bounce *bounce, const struct piece *piece, struct buffer *buffer, bool packing,
                        size_t offset, size_t length)
{
    char *packed = bounce->packed + piece->offset + offset;
    enum packed_place place = bounce->device.data ? PACKED_ON_DEVICE : PACKED_ON_HOST;
    return packing ? buffer_pack(buffer, offset, length, packed, place)
                   : buffer_unpack(buffer, offset, length, packed, place);
}

static enum status move_mirror(struct bounce *bounce, struct selection selection)
{
    enum status status = STATUS_OK;
    for (int i = 0; bounce->mirror.memory.data && i < bounce->piece_count && status == STATUS_OK; i++) {
        const struct piece *piece = bounce_piece(bounce, i);
        struct buffer view = mirror_view(&bounce->mirror, &piece->buffer);
        size_t offset, length = selected(piece, selection, &offset);
        status = move(bounce, piece, &view, selection.flow == FLOW_OUT, offset, length);
    }
    return status;
}

static void trace_copies(struct selection selection)
{
    trace_push(selection.flow == FLOW_IN ? "gpuferry download" : "gpuferry upload");
}

/* Copies are left in flight in one context at most, that of `*last`; after a failure, in none. */
static enum status queue_copies(struct bounce *bounce, struct selection selection, struct buffer **last)
{
    enum status status = STATUS_OK;
    trace_copies(selection);
    for (int i = 0; i < bounce->piece_count && status == STATUS_OK; i++) {
        struct piece *piece = bounce_piece(bounce, i);
        size_t offset, length = selected(piece, selection, &offset);
        if (length == 0 ||
            (*last && (*last)->cuda != piece->buffer.cuda && (status = buffer_finish(*last)) != STATUS_OK))
            continue;
        *last = &piece->buffer;
        status = move(bounce, piece, &piece->buffer, selection.flow == FLOW_IN, offset, length);
    }
    trace_pop();
    return status;
}

static void report(struct bounce *bounce, struct selection selection, uint64_t start)
{
    size_t bytes = 0, offset;
    for (int i = 0; start && i < bounce->piece_count; i++)
        bytes += selected(bounce_piece(bounce, i), selection, &offset);
    if (bytes && any_context(bounce))
        report_transfer(bounce_account(bounce), bounce->device.data ? REPORT_DIRECT : REPORT_STAGED, bytes, start);
}

/* The report needs a fence, to tell the wait for the application from the copy. */
static bool download_alone(struct bounce *bounce, struct selection selection, enum status *status)
{
    struct piece *piece = bounce_piece(bounce, 0);
    struct buffer *buffer = &piece->buffer;
    size_t offset, length = bounce->piece_count == 1 && bounce->host.data ? selected(piece, selection, &offset) : 0;
    if (length == 0 || !buffer->contiguous || !buffer->unordered || !buffer->cuda || buffer_account(buffer) ||
        managed_on_cpu(buffer->cuda, &buffer->memory, (uintptr_t)buffer->contiguous + offset, length))
        return false;
    trace_push("gpuferry download");
    bool done = waiter_download(buffer->cuda, bounce->packed + piece->offset + offset, &buffer->memory,
                                buffer->contiguous + offset, length, bounce->followed, status);
    trace_pop();
    return done;
}

enum status bounce_download(struct bounce *bounce, size_t first, size_t end)
{
    struct selection selection = {FLOW_IN, first, end};
    struct buffer *last = NULL;
    uint64_t start = report_start();
    enum status status = STATUS_OK;
    bool done = download_alone(bounce, selection, &status);
    if (status == STATUS_OK)
        status = bounce_order(bounce);
    if (status == STATUS_OK && !done && (status = queue_copies(bounce, selection, &last)) == STATUS_OK && last)
        status = buffer_finish(last);
    if (status == STATUS_OK)
        status = move_mirror(bounce, selection);
    if (status == STATUS_OK)
        report(bounce, selection, start);
    return status;
}

/* A batch takes only a move from the start of a buffer. */
static bool queue_in_batch(struct bounce *bounce, struct selection selection, enum status *status)
{
    struct piece *piece = bounce_piece(bounce, 0);
    struct buffer *buffer = &piece->buffer;
    size_t offset, length = bounce->piece_count == 1 && bounce->host.data ? selected(piece, selection, &offset) : 0;
    if (length == 0 || offset > 0)
        return false;
    char *packed = bounce->packed + piece->offset;
    bounce->moving = buffer;
    trace_copies(selection);
    *status = selection.flow == FLOW_IN ? buffer_pack_batched(buffer, length, packed, BATCH_HOST)
                                        : buffer_unpack_batched(buffer, length, packed, BATCH_FROM_BOUNCE);
    trace_pop();
    return true;
}

static enum status begin_move(struct bounce *bounce, struct selection selection, bool batched)
{
    enum status status = selection.flow == FLOW_OUT ? move_mirror(bounce, selection) : STATUS_OK;
    if (status == STATUS_OK && !(batched && queue_in_batch(bounce, selection, &status)))
        status = queue_copies(bounce, selection, &bounce->moving);
    bounce->ticket = bounce->moving ? buffer_ticket(bounce->moving) : 0;
    return status;
}

static enum status end_move(struct bounce *bounce, struct selection selection, enum status status)
{
    if (status == STATUS_OK && selection.flow == FLOW_IN)
        status = move_mirror(bounce, selection);
    if (status == STATUS_OK)
        report(bounce, selection, bounce->watch.start);
    bounce->moving = NULL;
    bounce->watch = (struct stopwatch){0};
    return status;
}

static bool fences_passed(struct bounce *bounce, struct selection selection, enum status *status)
{
    *status = STATUS_OK;
    for (int i = 0; i < bounce->piece_count && *status == STATUS_OK; i++) {
        struct piece *piece = bounce_piece(bounce, i);
        size_t offset;
        ASSERT(!piece->buffer.unordered);
        if (selected(piece, selection, &offset) && !fence_passed(&piece->buffer.fence, status))
            return false;
    }
    return true;
}

/* By itself, a move gains by a batch only if that needs no launch. */
static bool suits_waiter(struct bounce *bounce, struct selection selection)
{
    enum status status;
    const struct buffer *buffer = &bounce_piece(bounce, 0)->buffer;
    return bounce_is_small(bounce) && waiter_is_ready(buffer->cuda) && !buffer->unordered &&
           fences_passed(bounce, selection, &status) && status == STATUS_OK;
}

/* The question after the wait is what makes a move that the batch has refused. */
enum status bounce_upload(struct bounce *bounce, size_t first, size_t end)
{
    struct selection selection = {FLOW_OUT, first, end};
    stopwatch_resume(&bounce->watch);
    enum status status = STATUS_OK;
    if (!bounce->moving)
        status = begin_move(bounce, selection, suits_waiter(bounce, selection));
    if (status == STATUS_OK && bounce->moving && (status = buffer_finish(bounce->moving)) == STATUS_OK)
        while (!buffer_reached(bounce->moving, bounce->ticket, &status))
            continue;
    return end_move(bounce, selection, status);
}

bool bounce_is_small(const struct bounce *bounce)
{
    const struct piece *piece = bounce->several ? bounce->several : &bounce->only;
    return bounce->piece_count == 1 && piece->flow & FLOW_OUT && piece->buffer.contiguous &&
           piece->buffer.bytes <= WAITER_BYTES_MAX;
}

void bounce_expect(struct bounce *bounce)
{
    enum status status;
    waiter_attend();
    fences_passed(bounce, (struct selection){FLOW_OUT, BOUNCE_ALL}, &status);
}

static bool advance(struct bounce *bounce, struct selection selection, enum status *status)
{
    if (bounce->moving)
        return buffer_reached(bounce->moving, bounce->ticket, status);
    return fences_passed(bounce, selection, status) &&
           (*status != STATUS_OK || (*status = begin_move(bounce, selection, true)) != STATUS_OK || !bounce->moving);
}

static bool step(struct bounce *bounce, struct selection selection, enum status *status)
{
    stopwatch_resume(&bounce->watch);
    if (!advance(bounce, selection, status)) {
        stopwatch_pause(&bounce->watch);
        return false;
    }
    *status = end_move(bounce, selection, *status);
    return true;
}

bool bounce_download_step(struct bounce *bounce, enum status *status)
{
    return step(bounce, (struct selection){FLOW_IN, BOUNCE_ALL}, status);
}

bool bounce_upload_step(struct bounce *bounce, size_t first, size_t end, enum status *status)
{
    return step(bounce, (struct selection){FLOW_OUT, first, end}, status);
}

void bounce_close(struct bounce *bounce)
{
    if (bounce->moving)
        buffer_abandon(bounce->moving);
    pool_give(&bounce->mirror.memory);
    pool_give(&bounce->host);
    scratch_give(&bounce->device);
    for (int i = 0; i < bounce->piece_count; i++)
        buffer_close(&bounce_piece(bounce, i)->buffer);
    free(bounce->several);
    *bounce = (struct bounce){0};
}
