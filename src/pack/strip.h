/* A range of a shape's packed bytes, taken apart into strips: what one 2D or 3D copy could move. */
#ifndef GPUFERRY_PACK_STRIP_H
#define GPUFERRY_PACK_STRIP_H

#include "pack/shape.h"

/* Packed bytes [offset, offset + length) of `part`, placed at `origin`. */
struct shape_range {
    const struct shape *shape;
    struct shape_part part;
    uintptr_t origin;
    size_t offset, length;
};

struct strip_axis {
    size_t count;
    int64_t stride; /* in memory; of any sign */
    size_t pitch;   /* among the packed bytes */
};

struct strip {
    uintptr_t address;
    size_t packed; /* from the start of the range */
    size_t width;
    struct strip_axis rows, slices;
};

/* Any result but STATUS_OK ends the walk, and becomes its result. */
typedef enum status strip_visitor(void *context, const struct strip *strip);

/* The order is not the packed one: an array of structures gives one strip for each field, however long it is. */
enum status strip_walk(const struct shape_range *range, strip_visitor *visit, void *context);

/* How far an axis leads in memory, in either direction. */
static inline size_t strip_reach(const struct strip_axis *axis)
{
    return (axis->count - 1) * (axis->stride < 0 ? -(size_t)axis->stride : (size_t)axis->stride);
}

/* The addresses of the strip's lowest and highest byte. */
void strip_ends(const struct strip *strip, uintptr_t *first, uintptr_t *last);

/* The same for a range that is not empty. */
enum status strip_bounds(const struct shape_range *range, uintptr_t *first, uintptr_t *last);

/* Row or slice `first` onwards of `axis`, which is one of the strip's own. */
void strip_advance(struct strip *strip, struct strip_axis *axis, size_t first);

/* Moves a strip in host memory to or from its place in `packed`. */
void strip_move_on_host(const struct strip *strip, char *packed, bool unpacking);

#endif
