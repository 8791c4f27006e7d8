/*
 * The walk descends once into a node that is repeated, with one more axis, rather than once for each repetition. A
 * range may begin and end inside a repetition; those two are visited by themselves. The stack is explicit, because
 * nodes nest to any depth. Axes do not: each at least doubles a size.
 */
#include "pack/strip.h"

#include <stdlib.h>
#include <string.h>

#define AXES_MAX 64
#define SHALLOW 16

/* Packed bytes [at, end) of a node are still to be visited, starting in `piece`. */
struct frame {
    const struct shape_piece *piece;
    uint64_t at, end;
    uintptr_t address; /* of the node's packed byte 0 */
    size_t packed;     /* likewise, modulo 2^64 */
    int axes;
};

struct walk {
    strip_visitor *visit;
    void *context;
    struct strip_axis axes[AXES_MAX]; /* the outermost first */
};

static int longest_axis(const struct walk *walk, int count, int except)
{
    int longest = -1;
    for (int i = count - 1; i >= 0; i--)
        if (i != except && (longest < 0 || walk->axes[i].count > walk->axes[longest].count))
            longest = i;
    return longest;
}

/* The two longest axes become those of the strip, which is visited at every point of the others. */
static enum status visit_run(const struct walk *walk, int axes, struct strip strip)
{
    int first = longest_axis(walk, axes, -1);
    int second = longest_axis(walk, axes, first);
    int inner = first > second ? first : second, outer = first + second - inner;
    strip.rows = inner < 0 ? (struct strip_axis){.count = 1} : walk->axes[inner];
    strip.slices = outer < 0 ? (struct strip_axis){.count = 1} : walk->axes[outer];

    size_t points = 1;
    for (int i = 0; i < axes; i++)
        points *= i == inner || i == outer ? 1 : walk->axes[i].count;
    enum status status = STATUS_OK;
    for (size_t point = 0; point < points && status == STATUS_OK; point++) {
        struct strip moved = strip;
        size_t rest = point;
        for (int i = axes - 1; rest > 0; i--) {
            if (i == inner || i == outer)
                continue;
            struct strip_axis axis = walk->axes[i];
            strip_advance(&moved, &axis, rest % axis.count);
            rest /= walk->axes[i].count;
        }
        status = walk->visit(walk->context, &moved);
    }
    return status;
}

/* Takes one partial repetition, or all the whole ones, out of the `length` bytes that come next. */
static uint64_t descend(struct walk *walk, const struct shape *shape, struct frame *frame, uint64_t length)
{
    const struct shape_piece *piece = frame->piece;
    const struct shape_node *node = &shape->nodes[piece->node];
    uint64_t index = (frame->at - piece->start) / node->size, at = (frame->at - piece->start) % node->size;
    uint64_t whole = at == 0 ? length / node->size : 0;
    struct frame *inner = frame + 1;
    *inner = (struct frame){
        .piece = shape_piece_at(shape->pieces, node, at),
        .at = at,
        .end = length < node->size - at ? at + length : node->size,
        .address = frame->address + (uintptr_t)piece->offset + index * (uintptr_t)node->stride,
        .packed = frame->packed + frame->at - at,
        .axes = frame->axes,
    };
    if (whole > 1)
        walk->axes[inner->axes++] = (struct strip_axis){whole, node->stride, node->size};
    return whole > 1 ? whole * node->size : inner->end - at;
}

static enum status walk_frames(struct walk *walk, const struct shape *shape, struct frame *stack)
{
    enum status status = STATUS_OK;
    for (size_t depth = 1; depth > 0 && status == STATUS_OK;) {
        struct frame *frame = &stack[depth - 1];
        if (frame->at == frame->end) {
            depth--;
            continue;
        }
        const struct shape_piece *piece = frame->piece;
        /* NOLINTNEXTLINE(clang-analyzer-core.UndefinedBinaryOperatorResult): an unfinished frame has a next piece */
        uint64_t length = (piece[1].start < frame->end ? piece[1].start : frame->end) - frame->at;
        if (piece->node == SHAPE_RUN) {
            uintptr_t address = frame->address + (uintptr_t)piece->offset + frame->at - piece->start;
            struct strip run = {.address = address, .packed = frame->packed + frame->at, .width = length};
            status = visit_run(walk, frame->axes, run);
        } else {
            length = descend(walk, shape, frame, length);
            depth++;
        }
        frame->at += length;
        frame->piece += frame->at == piece[1].start;
    }
    return status;
}

enum status strip_walk(const struct shape_range *range, strip_visitor *visit, void *context)
{
    struct shape_part part = range->part;
    size_t depth = 1 + (part.node == SHAPE_RUN ? 0 : (size_t)range->shape->nodes[part.node].depth);
    struct frame shallow[SHALLOW];
    struct frame *stack = depth <= SHALLOW ? shallow : malloc(depth * sizeof *stack);
    if (!stack)
        return status_no_memory("a deeply nested datatype");

    struct walk walk;
    walk.visit = visit;
    walk.context = context;
    struct shape_piece root[] = {{0, part.offset, part.node}, {part.size, 0, SHAPE_RUN}};
    stack[0] = (struct frame){root, range->offset, range->offset + range->length, range->origin, -range->offset, 0};
    enum status status = walk_frames(&walk, range->shape, stack);
    if (stack != shallow)
        free(stack);
    return status;
}

void strip_ends(const struct strip *strip, uintptr_t *first, uintptr_t *last)
{
    size_t rows = strip_reach(&strip->rows), slices = strip_reach(&strip->slices);
    *first = strip->address - (strip->rows.stride < 0 ? rows : 0) - (strip->slices.stride < 0 ? slices : 0);
    *last = *first + rows + slices + strip->width - 1;
}

struct bounds {
    uintptr_t first, last;
};

static enum status widen(void *context, const struct strip *strip)
{
    struct bounds *all = context, own;
    strip_ends(strip, &own.first, &own.last);
    all->first = own.first < all->first ? own.first : all->first;
    all->last = own.last > all->last ? own.last : all->last;
    if (own.last < own.first) /* it wraps round the address space */
        *all = (struct bounds){1, UINTPTR_MAX};
    return STATUS_OK;
}

enum status strip_bounds(const struct shape_range *range, uintptr_t *first, uintptr_t *last)
{
    struct bounds bounds = {UINTPTR_MAX, 0};
    enum status status = strip_walk(range, widen, &bounds);
    *first = bounds.first;
    *last = bounds.last;
    return status;
}

void strip_advance(struct strip *strip, struct strip_axis *axis, size_t first)
{
    strip->address += first * (uintptr_t)axis->stride;
    strip->packed += first * axis->pitch;
    axis->count -= first;
}

static inline void move_rows(uintptr_t to, size_t to_step, uintptr_t from, size_t from_step, size_t rows, size_t width)
{
    for (; rows > 0; rows--, to += to_step, from += from_step)
        memcpy((void *)to, (const void *)from, width);
}

/* The common widths are spelt out so that their copies compile to single moves. */
static void move_slice(uintptr_t to, size_t to_step, uintptr_t from, size_t from_step, size_t rows, size_t width)
{
    if (width == 4)
        move_rows(to, to_step, from, from_step, rows, 4);
    else if (width == 8)
        move_rows(to, to_step, from, from_step, rows, 8);
    else if (width == 16)
        move_rows(to, to_step, from, from_step, rows, 16);
    else
        move_rows(to, to_step, from, from_step, rows, width);
}

void strip_move_on_host(const struct strip *strip, char *packed, bool unpacking)
{
    size_t stride = (size_t)strip->rows.stride, pitch = strip->rows.pitch;
    for (size_t slice = 0; slice < strip->slices.count; slice++) {
        uintptr_t spread = strip->address + slice * (uintptr_t)strip->slices.stride;
        uintptr_t dense = (uintptr_t)packed + strip->packed + slice * strip->slices.pitch;
        if (unpacking)
            move_slice(spread, stride, dense, pitch, strip->rows.count, strip->width);
        else
            move_slice(dense, pitch, spread, stride, strip->rows.count, strip->width);
    }
}
