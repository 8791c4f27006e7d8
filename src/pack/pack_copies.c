#include "pack/pack_copies.h"

#include "base/tuning.h"
#include "pack/region.h"

/* No device takes a larger pitch. */
#define PITCH_MAX INT32_MAX

struct estimating {
    struct pack_estimate estimate;
    size_t time_max;
    bool unpacking;
};

struct copying {
    const struct pack *pack;
    enum copy_direction direction;
    struct strip held; /* a lone run that waits for a second, unless its width is 0 */
    struct memory held_region;
};

/* How many rows one copy could take along this axis. */
static size_t copyable(const struct strip *strip, const struct strip_axis *axis)
{
    return axis->stride >= (int64_t)strip->width && axis->stride <= PITCH_MAX && axis->pitch <= PITCH_MAX ? axis->count
                                                                                                          : 1;
}

static bool slices_stack(const struct strip *strip)
{
    const struct strip_axis *rows = &strip->rows, *slices = &strip->slices;
    return copyable(strip, rows) > 1 && slices->stride > 0 && slices->stride % rows->stride == 0 &&
           (size_t)(slices->stride / rows->stride) >= rows->count && slices->pitch % rows->pitch == 0 &&
           slices->pitch / rows->pitch >= rows->count;
}

/* Turns the strip so that it takes the fewest copies, and gives the number of rows and slices in each. */
static void plan(struct strip *strip, size_t *rows, size_t *slices)
{
    *slices = slices_stack(strip) ? strip->slices.count : 1;
    if (*slices == 1 && copyable(strip, &strip->slices) > copyable(strip, &strip->rows)) {
        struct strip_axis former_rows = strip->rows;
        strip->rows = strip->slices;
        strip->slices = former_rows;
    }
    *rows = copyable(strip, &strip->rows);
}

static enum status estimate_strip(void *context, const struct strip *given, const struct memory *region)
{
    struct estimating *estimating = context;
    struct pack_estimate *estimate = &estimating->estimate;
    struct strip strip = *given;
    size_t rows = 0, slices = 0;
    if (memory_on_device(region)) {
        plan(&strip, &rows, &slices);
        size_t all_rows = strip.rows.count * strip.slices.count;
        size_t row_cost = !estimating->unpacking ? COST_DOWNLOAD_ROW
                          : strip.width % 4      ? COST_RAGGED_ROW
                                                 : COST_UPLOAD_ROW;
        estimate->time += all_rows / (rows * slices) * COST_COPY + all_rows * row_cost;
        estimate->rows += all_rows;
    }
    return estimate->time > estimating->time_max ? STATUS_FAILED : STATUS_OK;
}

static struct pack_estimate estimate_up_to(const struct pack *pack, size_t time_max)
{
    struct estimating estimating = {.time_max = time_max, .unpacking = pack->unpacking};
    region_walk(&pack->range, pack->memory, estimate_strip, &estimating);
    return estimating.estimate;
}

struct pack_estimate pack_copies_estimate(const struct pack *pack)
{
    return estimate_up_to(pack, SIZE_MAX);
}

bool pack_copies_slower_than(const struct pack *pack, size_t time)
{
    const struct shape_range *range = &pack->range;
    const struct shape_node *root = range->part.node == SHAPE_RUN ? NULL : &range->shape->nodes[range->part.node];
    if (root && range->length >= root->size && (size_t)root->count * COST_COPY > time)
        return true;
    return estimate_up_to(pack, time).time > time;
}

static enum status copy_once(const struct copying *copying, struct cuda_context *cuda, const struct strip *strip,
                             size_t rows, size_t slices)
{
    const struct pack *pack = copying->pack;
    struct copy_grid spread = {(void *)strip->address, (size_t)strip->rows.stride, (size_t)strip->slices.stride};
    struct copy_grid dense = {pack->packed + strip->packed, strip->rows.pitch, strip->slices.pitch};
    struct copy_grid to = pack->unpacking ? spread : dense, from = pack->unpacking ? dense : spread;
    if (rows == 1)
        return copy_bytes(cuda, copying->direction, to.start, from.start, strip->width);
    return copy_strided(cuda, copying->direction, to, from, strip->width, rows, slices);
}

static enum status copy_in_steps(const struct copying *copying, struct cuda_context *cuda, struct strip slice,
                                 size_t rows, size_t slices)
{
    enum status status = STATUS_OK;
    for (; slice.slices.count > 0 && status == STATUS_OK; strip_advance(&slice, &slice.slices, slices))
        for (struct strip row = slice; row.rows.count > 0 && status == STATUS_OK; strip_advance(&row, &row.rows, rows))
            status = copy_once(copying, cuda, &row, rows, slices);
    return status;
}

/* The driver refuses a strip that reaches over an unmapped part of a reservation, even if no row lies there. */
static enum status copy_on(const struct copying *copying, struct cuda_context *cuda, struct strip strip,
                           const struct memory *region)
{
    size_t rows = 0, slices = 0;
    plan(&strip, &rows, &slices);
    enum status status = copy_in_steps(copying, cuda, strip, rows, slices);
    if (status != STATUS_OK && rows > 1 && region->kind == MEMORY_CONTEXTLESS)
        status = copy_in_steps(copying, cuda, strip, 1, 1);
    return status;
}

static enum status copy_held(struct copying *copying)
{
    struct strip held = copying->held;
    copying->held.width = 0;
    return held.width ? copy_on(copying, copying->pack->cuda, held, &copying->held_region) : STATUS_OK;
}

/* Any two runs of one width are the rows of a 2D copy, which halves the calls for an irregular list. */
static enum status copy_in_pairs(struct copying *copying, const struct strip *run, const struct memory *region)
{
    struct strip *held = &copying->held;
    if (held->width == run->width && held->packed < run->packed && copying->held_region.base == region->base) {
        held->rows = (struct strip_axis){2, (int64_t)(run->address - held->address), run->packed - held->packed};
        return copy_held(copying);
    }
    enum status status = copy_held(copying);
    *held = *run;
    copying->held_region = *region;
    return status;
}

static enum status copy_strip(void *context, const struct strip *strip, const struct memory *region)
{
    struct copying *copying = context;
    const struct pack *pack = copying->pack;
    if (!memory_on_device(region)) {
        strip_move_on_host(strip, pack->packed, pack->unpacking);
        return STATUS_OK;
    }
    struct cuda_context *cuda = pack->cuda;
    enum status status = pack->mixed ? cuda_for(region, &cuda) : STATUS_OK;
    if (status != STATUS_OK)
        return status;
    if (cuda != pack->cuda)
        return stream_settle(cuda, copy_on(copying, cuda, *strip, region));
    bool lone = strip->rows.count == 1 && strip->slices.count == 1;
    return lone ? copy_in_pairs(copying, strip, region) : copy_on(copying, cuda, *strip, region);
}

enum status pack_copies_queue(const struct pack *pack, enum copy_direction direction)
{
    struct copying copying = {.pack = pack, .direction = direction};
    enum status status = region_walk(&pack->range, pack->memory, copy_strip, &copying);
    return status == STATUS_OK ? copy_held(&copying) : status;
}
