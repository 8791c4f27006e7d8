/* Building a shape from the inside out. Whatever is regular stays compact, and a list that is regular becomes so. */
#ifndef GPUFERRY_PACK_SHAPE_H
#define GPUFERRY_PACK_SHAPE_H

#include <stdbool.h>
#include <stddef.h>

#include "base/status.h"
#include "cuda/kernels/shape_table.h"

/* Starts as all zeros. */
struct shape {
    struct shape_node *nodes;
    struct shape_piece *pieces;
    size_t node_count, piece_count;
    size_t node_room, piece_room;
    enum status status;    /* the first failure; after one, the functions below give parts of no use */
    uint64_t serial;       /* once sealed: never reused in a process */
    uint64_t address_bits; /* once sealed: every offset, stride and size, or'ed together */
};

/* A piece that is in no node yet. */
struct shape_part {
    int64_t offset;
    uint64_t size;
    uint32_t node;
};

/* Parts in packed order; starts as all zeros. */
struct shape_list {
    struct shape_part *parts;
    size_t count, room;
};

static inline struct shape_part shape_run(uint64_t size)
{
    return (struct shape_part){0, size, SHAPE_RUN};
}

/* Arithmetic that fails the shape on overflow. */
int64_t shape_sum(struct shape *shape, int64_t a, int64_t b);
int64_t shape_product(struct shape *shape, int64_t a, int64_t b);

struct shape_part shape_shift(struct shape *shape, struct shape_part part, int64_t bytes);
struct shape_part shape_repeat(struct shape *shape, struct shape_part part, int64_t count, int64_t stride);

/* A part which repeats at `stride` by the growth of its size alone. */
struct shape_part shape_repeatable(struct shape *shape, struct shape_part part, int64_t stride);

void shape_append(struct shape *shape, struct shape_list *list, struct shape_part part);

/* Joins the parts into one, and empties the list. */
struct shape_part shape_join(struct shape *shape, struct shape_list *list);

/* The offsets of the lowest byte and of the one past the highest. False on overflow. */
bool shape_bounds(const struct shape *shape, struct shape_part part, int64_t *low, int64_t *high);

/* Ends the building, and returns its status. */
enum status shape_seal(struct shape *shape);
void shape_free(struct shape *shape);

#endif
