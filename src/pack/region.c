#include "pack/region.h"

#include <inttypes.h>

#define RECENT (sizeof((struct regions *)0)->recent / sizeof(struct memory))

struct region_walk {
    struct regions regions;
    region_visitor *visit;
    void *context;
};

const struct memory *region_of(struct regions *regions, uintptr_t address)
{
    for (size_t i = 0; i < RECENT; i++)
        if (memory_holds(&regions->recent[i], address, 1))
            return &regions->recent[i];

    struct memory *region = &regions->recent[regions->next++ % RECENT];
    pointer_describe((const void *)address, region);
    if (!memory_on_device(region) || !memory_holds(region, address, 1)) {
        region->base = address - address % REGION_GRANULE;
        region->size = REGION_GRANULE;
    }
    return region;
}

enum status region_overrun(const struct memory *memory)
{
    return status_fail(STATUS_BAD_BUFFER, "Check the count and the datatype against the size of the allocation.",
                       "the buffer reaches beyond its device allocation of %zu bytes at %#" PRIxPTR, memory->size,
                       memory->base);
}

static enum status visit_run(struct region_walk *walk, struct strip run)
{
    enum status status = STATUS_OK;
    struct memory previous = {.kind = MEMORY_PAGEABLE};
    for (size_t left = run.width; left > 0 && status == STATUS_OK; left -= run.width) {
        const struct memory *region = region_of(&walk->regions, run.address);
        if (memory_on_device(&previous) && region->kind == MEMORY_PAGEABLE)
            return region_overrun(&previous);
        previous = *region;
        run.width = memory_holds(region, run.address, left) ? left : region->base + region->size - run.address;
        status = walk->visit(walk->context, &run, region);
        run.address += run.width;
        run.packed += run.width;
    }
    return status;
}

/* Halves the strip along its farther-reaching axis until it fits. */
static enum status visit_strip(void *context, const struct strip *strip)
{
    struct region_walk *walk = context;
    uintptr_t first, last;
    strip_ends(strip, &first, &last);
    const struct memory *region = region_of(&walk->regions, first);
    if (memory_holds(region, first, last - first + 1))
        return walk->visit(walk->context, strip, region);
    size_t rows = strip_reach(&strip->rows), slices = strip_reach(&strip->slices);
    if (rows + slices == 0)
        return visit_run(walk, *strip);

    struct strip front = *strip, back = *strip;
    struct strip_axis *axis = rows > slices ? &front.rows : &front.slices;
    axis->count /= 2;
    strip_advance(&back, rows > slices ? &back.rows : &back.slices, axis->count);
    enum status status = visit_strip(walk, &front);
    return status == STATUS_OK ? visit_strip(walk, &back) : status;
}

enum status region_walk(const struct shape_range *range, const struct memory *known, region_visitor *visit,
                        void *context)
{
    struct region_walk walk = {.visit = visit, .context = context};
    if (known)
        walk.regions.recent[walk.regions.next++] = *known;
    return strip_walk(range, visit_strip, &walk);
}
