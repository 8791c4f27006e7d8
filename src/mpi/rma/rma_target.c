#include "mpi/rma/rma_target.h"

#include "mpi/datatype/buffer.h"
#include "mpi/datatype/layout.h"
#include "node/import.h"

static enum status refuse_exposed_strip(void *context, const struct strip *strip)
{
    struct rma_target *target = context;
    struct exposed_range range;
    uintptr_t first, last;
    strip_ends(strip, &first, &last);
    if (exposure_locate(target->owner.exposure, first, last, &range) < 0)
        return STATUS_OK;
    if (strip->rows.count == 1 && strip->slices.count == 1) {
        target->place = RMA_ASTRAY;
        return STATUS_BAD_BUFFER;
    }

    /* Rows of host memory may have device memory between them. */
    struct strip low = *strip, high = *strip;
    bool by_slices = strip->slices.count > 1;
    struct strip_axis *axis = by_slices ? &low.slices : &low.rows;
    axis->count /= 2;
    strip_advance(&high, by_slices ? &high.slices : &high.rows, axis->count);
    enum status status = refuse_exposed_strip(context, &low);
    return status == STATUS_OK ? refuse_exposed_strip(context, &high) : status;
}

/* False if no address can hold it. */
static bool lay_out(struct buffer *buffer, const struct exposure *exposure, const struct window_access *access,
                    uintptr_t *first, uintptr_t *last)
{
    const struct typemap *map = &buffer->layout->map;
    int64_t shift = 0, low = 0, high = 0;
    buffer->shape = &buffer->layout->shape;
    buffer->part = access->target_count == 1 ? map->part : map->repeatable;
    if (__builtin_mul_overflow(map->part.size, access->target_count, &buffer->bytes))
        return false;
    buffer->part.size = buffer->bytes;
    if (__builtin_mul_overflow(access->offset, exposure->addressing.unit, &shift) ||
        !shape_bounds(buffer->shape, buffer->part, &low, &high))
        return false;
    uintptr_t origin = exposure->addressing.base + (uintptr_t)shift;
    buffer->origin = (char *)origin;
    *first = origin + (uintptr_t)low;
    *last = origin + (uintptr_t)high - 1;
    return *first <= *last;
}

enum status rma_target_open(const struct rma_mapped *mapped, const struct window_access *access,
                            struct rma_target *target)
{
    struct relay_target *owner = &target->owner;
    struct buffer *buffer = &target->buffer;
    *target = (struct rma_target){.owner.local_rank = mapped->group.local_ranks[access->rank]};
    enum status status = exposure_find(owner->local_rank, mapped->group.key, &owner->exposure);
    if (status != STATUS_OK || !owner->exposure || access->target_count <= 0 || !type_is_set(access->target_type))
        return status;
    status = layout_get(access->target_type, &buffer->layout);
    if (status != STATUS_OK || !buffer->layout || buffer->layout->map.part.size == 0)
        return status;

    uintptr_t first, last;
    if (!lay_out(buffer, owner->exposure, access, &first, &last)) {
        target->place = RMA_ASTRAY;
        return STATUS_OK;
    }
    if ((owner->range = exposure_locate(owner->exposure, first, last, &target->range)) < 0)
        return STATUS_OK;
    if (exposed_range_holds(&target->range, first, last)) {
        target->place = RMA_EXPOSED;
        return STATUS_OK;
    }
    struct shape_range data = buffer_range(buffer, 0, buffer->bytes);
    status = strip_walk(&data, refuse_exposed_strip, target);
    return target->place == RMA_ASTRAY ? STATUS_OK : status;
}

/* A rank with no context leaves the offer open, for when it has one. */
void rma_target_map(const struct rma_mapped *mapped, struct rma_target *target)
{
    const struct exposed_range *range = &target->range;
    int rank = mapped->group.rank, owner = target->owner.local_rank;
    uint64_t offset = owner == mapped->group.local_ranks[rank] ? range->address : range->offset;
    struct mapped mapping;
    if (!(range->granted >> rank & 1) || !cuda_latest() ||
        import_find(owner, range->grants[rank], offset, range->size, &mapping) != STATUS_OK)
        return;

    struct buffer *buffer = &target->buffer;
    uintptr_t origin = (uintptr_t)buffer->origin - range->address + (uintptr_t)mapping.data;
    buffer->origin = (char *)origin;
    buffer->contiguous = buffer->part.node == SHAPE_RUN ? (char *)(origin + (uintptr_t)buffer->part.offset) : NULL;
    buffer->place = BUFFER_DEVICE;
    buffer->memory = (struct memory){.kind = MEMORY_DEVICE, .base = (uintptr_t)mapping.data, .size = range->size};
    buffer->cuda = mapping.cuda;
    target->on_peer = mapping.on_peer;
}

void rma_target_close(struct rma_target *target)
{
    buffer_close(&target->buffer);
}
