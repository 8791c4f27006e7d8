#include "pack/shape.h"

#include <stdatomic.h>

#include "base/array.h"

/* So many equal parts, equally spaced, become a repetition. */
#define PROGRESSION_MIN 4
#define SHORT_LIST 16

static struct shape_part fail_memory(struct shape *shape)
{
    if (shape->status == STATUS_OK)
        shape->status = status_no_memory("the layout of a datatype");
    return shape_run(0);
}

static int64_t fail_overflow(struct shape *shape)
{
    if (shape->status == STATUS_OK)
        shape->status = status_fail(STATUS_BAD_BUFFER, "Check the counts and strides that the datatype was made with.",
                                    "the datatype reaches beyond any address space");
    return 0;
}

int64_t shape_sum(struct shape *shape, int64_t a, int64_t b)
{
    int64_t sum = 0;
    return __builtin_add_overflow(a, b, &sum) ? fail_overflow(shape) : sum;
}

int64_t shape_product(struct shape *shape, int64_t a, int64_t b)
{
    int64_t product = 0;
    return __builtin_mul_overflow(a, b, &product) ? fail_overflow(shape) : product;
}

static int64_t distance(struct shape_part from, struct shape_part to)
{
    return (int64_t)((uint64_t)to.offset - (uint64_t)from.offset);
}

bool shape_bounds(const struct shape *shape, struct shape_part part, int64_t *low, int64_t *high)
{
    *low = part.offset;
    if (part.node == SHAPE_RUN)
        return !__builtin_add_overflow(part.offset, part.size, high);

    const struct shape_node *node = &shape->nodes[part.node];
    int64_t reach = 0;
    return !(__builtin_mul_overflow(part.size / node->size - 1, node->stride, &reach) ||
             __builtin_add_overflow(part.offset, node->low, low) ||
             __builtin_add_overflow(part.offset, node->high, high) ||
             __builtin_add_overflow(reach < 0 ? *low : *high, reach, reach < 0 ? low : high));
}

/* Rows of a regular list ask for the same node again and again; sharing it shows that they are equal. */
static bool last_node_is(const struct shape *shape, struct shape_part part, int64_t stride)
{
    if (shape->node_count == 0)
        return false;
    const struct shape_node *last = &shape->nodes[shape->node_count - 1];
    return last->count == 1 && last->size == part.size && last->stride == stride &&
           shape->pieces[last->first].node == part.node;
}

static struct shape_part add_node(struct shape *shape, struct shape_node node, int64_t offset)
{
    if (shape->status != STATUS_OK || shape->node_count == SHAPE_RUN ||
        !ARRAY_RESERVE(shape->nodes, shape->node_room, shape->node_count + 1))
        return fail_memory(shape);
    shape->nodes[shape->node_count] = node;
    return (struct shape_part){offset, node.size, (uint32_t)shape->node_count++};
}

static struct shape_part make_node(struct shape *shape, const struct shape_part *parts, size_t count, int64_t stride)
{
    if (count == 1 && last_node_is(shape, parts[0], stride))
        return (struct shape_part){parts[0].offset, parts[0].size, (uint32_t)shape->node_count - 1};
    size_t total = shape->piece_count + count + 1;
    if (total > UINT32_MAX || !ARRAY_RESERVE(shape->pieces, shape->piece_room, total))
        return fail_memory(shape);

    struct shape_node node = {.stride = stride, .uniform = parts[0].size, .depth = 1};
    node.first = (uint32_t)shape->piece_count;
    node.count = (uint32_t)count;
    for (size_t i = 0; i < count; i++) {
        struct shape_part part = {distance(parts[0], parts[i]), parts[i].size, parts[i].node};
        int64_t low = 0, high = 0;
        if (!shape_bounds(shape, part, &low, &high))
            fail_overflow(shape);
        shape->pieces[shape->piece_count++] = (struct shape_piece){node.size, part.offset, part.node};
        node.size = (uint64_t)shape_sum(shape, (int64_t)node.size, (int64_t)part.size);
        node.uniform = part.size == node.uniform ? node.uniform : 0;
        node.low = low < node.low ? low : node.low;
        node.high = high > node.high ? high : node.high;
        if (part.node != SHAPE_RUN && shape->nodes[part.node].depth >= node.depth)
            node.depth = shape->nodes[part.node].depth + 1;
    }
    shape->pieces[shape->piece_count++] = (struct shape_piece){node.size, 0, SHAPE_RUN};
    return add_node(shape, node, parts[0].offset);
}

/* Whether more of the same, `stride` bytes on, would merely lengthen the part. */
static bool continues_at(const struct shape *shape, struct shape_part part, int64_t stride)
{
    if (part.node == SHAPE_RUN)
        return stride == (int64_t)part.size;
    const struct shape_node *node = &shape->nodes[part.node];
    int64_t reach = 0;
    return !__builtin_mul_overflow(part.size / node->size, node->stride, &reach) && reach == stride;
}

struct shape_part shape_shift(struct shape *shape, struct shape_part part, int64_t bytes)
{
    part.offset = shape_sum(shape, part.offset, bytes);
    return part;
}

struct shape_part shape_repeatable(struct shape *shape, struct shape_part part, int64_t stride)
{
    if (part.size == 0 || continues_at(shape, part, stride))
        return part;
    if (part.node == SHAPE_RUN || part.size != shape->nodes[part.node].size)
        return make_node(shape, &part, 1, stride);

    struct shape_node node = shape->nodes[part.node];
    node.stride = stride;
    return add_node(shape, node, part.offset);
}

struct shape_part shape_repeat(struct shape *shape, struct shape_part part, int64_t count, int64_t stride)
{
    if (count > 1)
        part = shape_repeatable(shape, part, stride);
    part.size = (uint64_t)shape_product(shape, (int64_t)part.size, count > 0 ? count : 0);
    return part.size ? part : shape_run(0);
}

void shape_append(struct shape *shape, struct shape_list *list, struct shape_part part)
{
    if (part.size == 0)
        return;
    if (ARRAY_RESERVE(list->parts, list->room, list->count + 1))
        list->parts[list->count++] = part;
    else
        fail_memory(shape);
}

static size_t merge_neighbours(struct shape *shape, struct shape_part *parts, size_t count)
{
    size_t kept = 1;
    for (size_t i = 1; i < count; i++) {
        struct shape_part *last = &parts[kept - 1];
        if (last->node == parts[i].node && continues_at(shape, *last, distance(*last, parts[i])))
            last->size = (uint64_t)shape_sum(shape, (int64_t)last->size, (int64_t)parts[i].size);
        else
            parts[kept++] = parts[i];
    }
    return kept;
}

static size_t progression_length(const struct shape_part *parts, size_t count)
{
    size_t length = 1;
    while (length < count && parts[length].node == parts[0].node && parts[length].size == parts[0].size &&
           distance(parts[length - 1], parts[length]) == distance(parts[0], parts[1]))
        length++;
    return length;
}

static size_t fold_progressions(struct shape *shape, struct shape_part *parts, size_t count)
{
    size_t kept = 0;
    for (size_t i = 0; i < count;) {
        size_t length = progression_length(parts + i, count - i);
        if (length < PROGRESSION_MIN) {
            parts[kept++] = parts[i++];
        } else {
            parts[kept++] = shape_repeat(shape, parts[i], (int64_t)length, distance(parts[i], parts[i + 1]));
            i += length;
        }
    }
    return kept;
}

static size_t simplify(struct shape *shape, struct shape_part *parts, size_t count)
{
    size_t before = 0;
    do {
        before = count;
        count = fold_progressions(shape, parts, merge_neighbours(shape, parts, count));
    } while (shape->status == STATUS_OK && count > 1 && 2 * count <= before);
    return count;
}

static bool equal_in_size(const struct shape_list *list)
{
    for (size_t i = 1; i < list->count; i++)
        if (list->parts[i].size != list->parts[0].size)
            return false;
    return true;
}

/*
 * Among pieces of equal size a kernel finds its own by division instead of by search. Such a list is therefore left
 * as it is unless most of it can be simplified away.
 */
static bool worth_simplifying(const struct shape_list *list)
{
    if (list->count <= SHORT_LIST || !equal_in_size(list))
        return true;
    size_t turns = 0;
    for (size_t i = 2; i < list->count; i++)
        turns += distance(list->parts[i - 1], list->parts[i]) != distance(list->parts[i - 2], list->parts[i - 1]);
    return turns <= list->count / 2;
}

struct shape_part shape_join(struct shape *shape, struct shape_list *list)
{
    struct shape_part whole = shape_run(0);
    if (list->count > 0 && worth_simplifying(list))
        list->count = simplify(shape, list->parts, list->count);
    if (list->count > 0 && shape->status == STATUS_OK)
        whole = list->count == 1 ? list->parts[0] : make_node(shape, list->parts, list->count, 0);
    free(list->parts);
    *list = (struct shape_list){0};
    return whole;
}

enum status shape_seal(struct shape *shape)
{
    static atomic_uint_fast64_t serials;
    shape->serial = atomic_fetch_add(&serials, 1) + 1;
    for (size_t i = 0; i < shape->node_count; i++)
        shape->address_bits |= (uint64_t)shape->nodes[i].stride;
    for (size_t i = 0; i < shape->piece_count; i++)
        shape->address_bits |= (uint64_t)shape->pieces[i].offset | shape->pieces[i].start;
    return shape->status;
}

void shape_free(struct shape *shape)
{
    free(shape->nodes);
    free(shape->pieces);
    *shape = (struct shape){0};
}
