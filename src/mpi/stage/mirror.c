#include "mpi/stage/mirror.h"

#include <stdlib.h>

#include "base/tuning.h"
#include "mpi/route/quirks.h"
#include "mpi/route/route.h"

enum { ALIGNMENT = 64, MARGIN_MAX = 4096, FRAGMENT_MIN = 2048 };

/* The margin is for operators that assign whole structures, padding included. */
static bool measure(const struct block *blocks, int count, uintptr_t *start, size_t *span)
{
    uintptr_t low = UINTPTR_MAX, high = 0;
    for (const struct block *block = blocks; block < blocks + count; block++) {
        MPI_Count true_start = 0, true_extent = 0;
        PMPI_Type_get_true_extent_x(block->element.type, &true_start, &true_extent);
        size_t stride = (size_t)llabs(block->element.extent), margin = stride < MARGIN_MAX ? stride : MARGIN_MAX, reach;
        if (__builtin_mul_overflow(block->count - 1, stride, &reach))
            return false;
        uintptr_t end, first = (uintptr_t)block->origin + (uintptr_t)true_start - margin;
        first -= block->element.extent < 0 ? reach : 0;
        if (__builtin_add_overflow(first + (size_t)true_extent + 2 * margin, reach, &end) || end < first)
            return false;
        low = first < low ? first : low;
        high = end > high ? end : high;
    }
    *start = low / ALIGNMENT * ALIGNMENT;
    *span = high - *start;
    return true;
}

/* Data in unrelated allocations may be terabytes apart. Without the room to mirror it, packed form is the best try. */
static bool has_room(size_t span)
{
    struct pool_block block = {0};
    bool found = span <= POOL_SPARSE_MIN ||
                 (span <= SIZE_MAX - ALIGNMENT && pool_take(NULL, span + ALIGNMENT, &block) == STATUS_OK);
    pool_give(&block);
    return found;
}

bool mirror_needed(const struct block *blocks, int count, bool cut_by_extent)
{
    size_t bytes = 0, span;
    uintptr_t start;
    bool differs = false;
    for (int i = 0; quirks.needs_senders_layout && i < count; i++) {
        const struct element *element = &blocks[i].element;
        differs |= element->uneven || (cut_by_extent && element->extent != (MPI_Count)element->size);
        bytes += (size_t)blocks[i].count * element->size;
    }
    return differs && bytes > FRAGMENT_MIN && measure(blocks, count, &start, &span) && has_room(span);
}

/* Only the pages with data are touched. */
static enum status place(uintptr_t start, size_t span, bool sparse, bool receives, struct mirror *mirror)
{
    size_t room = span > SIZE_MAX - ALIGNMENT ? SIZE_MAX : span + ALIGNMENT;
    room = receives ? pool_size_for_slack(room) : room;
    enum status status = sparse ? pool_take_sparse(room, &mirror->memory) : pool_take(NULL, room, &mirror->memory);
    if (status == STATUS_OK)
        mirror->shift = (MPI_Count)(((uintptr_t)mirror->memory.data + ALIGNMENT - 1) / ALIGNMENT * ALIGNMENT - start);
    return status;
}

/* It stays as it is if there is no room, as for MPI_BOTTOM. */
static void widen_to(uintptr_t origin, uintptr_t start, size_t span, bool receives, struct mirror *mirror)
{
    uintptr_t low = origin < start ? origin / ALIGNMENT * ALIGNMENT : start;
    struct mirror wide;
    if (place(low, origin < start ? start + span - low : origin + 1 - low, true, receives, &wide) != STATUS_OK)
        return;
    pool_give(&mirror->memory);
    *mirror = wide;
}

/*
 * A CUDA-aware MPI may judge a buffer by its origin, which can be far from the data, where device memory is or will be.
 * For an MPI that shows no sign of it, the address space is spent only on the former.
 */
enum status mirror_open(const struct block *blocks, int count, const void *origin, bool receives, struct mirror *mirror)
{
    uintptr_t start;
    size_t span;
    if (!measure(blocks, count, &start, &span))
        return status_no_memory("a host copy of the datatype's layout");
    enum status status = place(start, span, false, receives, mirror);
    if (status == STATUS_OK && (uintptr_t)origin - start >= span &&
        ((origin != MPI_BOTTOM && route_mpi_knows_cuda()) || pointer_on_device(address_step(origin, mirror->shift, 1))))
        widen_to((uintptr_t)origin, start, span, receives, mirror);
    return status;
}

struct buffer mirror_view(const struct mirror *mirror, const struct buffer *buffer)
{
    return (struct buffer){.origin = address_step(buffer->origin, mirror->shift, 1),
                           .shape = buffer->shape,
                           .part = buffer->part,
                           .bytes = buffer->part.size,
                           .contiguous = buffer->contiguous ? address_step(buffer->contiguous, mirror->shift, 1) : NULL,
                           .place = BUFFER_HOST};
}
