/*
 * Every constructor is a list of blocks, each some elements of a subtype, which may then be repeated. Subtypes are
 * decoded first, on a stack in the heap, because they nest to any depth. Extents are the MPI's own: its rules for
 * padding and for sticky bounds differ from one implementation to the next.
 */
#include "mpi/datatype/typemap.h"

#include "base/array.h"
#include "mpi/datatype/type_contents.h"
#include "mpi/datatype/typemap_array.h"
#include "pack/region.h"

enum { NUMBER_SIZE_MAX = 16 };

/* A type whose subtypes up to `next` have been added to it. */
struct frame {
    MPI_Datatype type;
    struct type_contents contents;
    size_t next;
    struct shape_list blocks;
    struct typemap map;
};

static void add_probe_offsets(struct shape *shape, struct frame *frame, const struct typemap *sub, int64_t at,
                              int64_t count)
{
    for (int64_t i = 0; i < typemap_probed(sub, count) && shape->status == STATUS_OK; i++) {
        int64_t shift = shape_sum(shape, at, shape_product(shape, i, sub->extent));
        if (!probe_offsets_add(&frame->map.probes, &sub->probes, shift))
            shape->status = status_no_memory("the layout of a datatype");
    }
}

static struct shape_part elements(struct shape *shape, const struct typemap *sub, int64_t count)
{
    return shape_repeat(shape, count == 1 ? sub->part : sub->repeatable, count, sub->extent);
}

static void add_block(struct shape *shape, struct frame *frame, const struct typemap *sub, int64_t count, int64_t at,
                      bool probed)
{
    if (count > 0 && (probed || frame->blocks.count == 0))
        add_probe_offsets(shape, frame, sub, at, count);
    shape_append(shape, &frame->blocks, shape_shift(shape, elements(shape, sub, count), at));
}

static void add_vector(struct shape *shape, struct frame *frame, const struct typemap *sub, bool in_bytes)
{
    const int64_t *numbers = frame->contents.numbers;
    int64_t count = numbers[0], length = numbers[1];
    int64_t stride = in_bytes ? numbers[2] : shape_product(shape, numbers[2], sub->extent);
    int64_t probed = (in_bytes || sub->spaced) && count <= PROBE_OFFSETS_REPEATS_MAX ? count : 1;
    for (int64_t i = 0; i < probed && length > 0; i++)
        add_probe_offsets(shape, frame, sub, shape_product(shape, i, stride), length);
    shape_append(shape, &frame->blocks, shape_repeat(shape, elements(shape, sub, length), count, stride));
    frame->map.scattered |= in_bytes;
}

static void add_indexed(struct shape *shape, struct frame *frame, const struct typemap *sub, bool in_bytes,
                        bool one_length)
{
    int64_t count = frame->contents.numbers[0];
    const int64_t *lengths = frame->contents.numbers + 1, *displacements = lengths + (one_length ? 1 : count);
    int64_t unit = in_bytes ? 1 : sub->extent;
    for (int64_t i = 0; i < count && shape->status == STATUS_OK; i++)
        add_block(shape, frame, sub, lengths[one_length ? 0 : i], shape_product(shape, displacements[i], unit),
                  in_bytes);
    frame->map.scattered = true;
}

/* Successive fields of one subtype share its decoding. */
static void add_fields(struct shape *shape, struct frame *frame, const struct typemap *sub)
{
    const struct type_contents *contents = &frame->contents;
    const int64_t *lengths = contents->numbers + 1, *displacements = lengths + contents->numbers[0];
    size_t field = frame->next - 1;
    do
        add_block(shape, frame, sub, lengths[field], displacements[field], true);
    while (++field < contents->type_count && contents->types[field] == contents->types[field - 1]);
    frame->next = field;
    frame->map.scattered = true;
}

static void add_array(struct shape *shape, struct frame *frame, const struct typemap *sub)
{
    struct shape_part part = typemap_array(shape, &frame->contents, sub->part, sub->extent);
    add_probe_offsets(shape, frame, sub, part.offset - sub->part.offset, 1);
    shape_append(shape, &frame->blocks, part);
}

static void add_subtype(struct shape *shape, struct frame *frame, const struct typemap *sub)
{
    int combiner = frame->contents.combiner;
    frame->map.scattered |= sub->scattered;
    frame->map.uneven |= sub->uneven || (frame->map.number_size && frame->map.number_size != sub->number_size);
    frame->map.number_size = sub->number_size;
    if (combiner == MPI_COMBINER_DUP || combiner == MPI_COMBINER_RESIZED) {
        add_block(shape, frame, sub, 1, 0, true);
        frame->map.spaced = combiner == MPI_COMBINER_RESIZED || sub->spaced;
    } else if (combiner == MPI_COMBINER_CONTIGUOUS) {
        add_block(shape, frame, sub, frame->contents.numbers[0], 0, true);
    } else if (combiner == MPI_COMBINER_VECTOR || combiner == MPI_COMBINER_HVECTOR) {
        add_vector(shape, frame, sub, combiner == MPI_COMBINER_HVECTOR);
    } else if (combiner == MPI_COMBINER_INDEXED || combiner == MPI_COMBINER_HINDEXED) {
        add_indexed(shape, frame, sub, combiner == MPI_COMBINER_HINDEXED, false);
    } else if (combiner == MPI_COMBINER_INDEXED_BLOCK || combiner == MPI_COMBINER_HINDEXED_BLOCK) {
        add_indexed(shape, frame, sub, combiner == MPI_COMBINER_HINDEXED_BLOCK, true);
    } else if (combiner == MPI_COMBINER_STRUCT) {
        add_fields(shape, frame, sub);
    } else if (combiner == MPI_COMBINER_SUBARRAY || combiner == MPI_COMBINER_DARRAY) {
        add_array(shape, frame, sub);
    } else {
        shape->status = status_fail(STATUS_UNSUPPORTED, "Describe the data with the constructors of MPI 4.0.",
                                    "the datatype was made by an unknown constructor (combiner %d)", combiner);
    }
}

/* A predefined type with a hole is a pair: a value, padding, and an int. */
static void add_predefined(struct shape *shape, struct frame *frame, MPI_Count size, MPI_Count extent)
{
    MPI_Count lower = 0, span = 0;
    frame->map.uneven = size != extent || size > NUMBER_SIZE_MAX;
    frame->map.number_size = size;
    PMPI_Type_get_true_extent_x(frame->type, &lower, &span);
    MPI_Count index = size > 0 && span > size ? (MPI_Count)sizeof(int) : 0;
    shape_append(shape, &frame->blocks, shape_run((uint64_t)(size - index)));
    shape_append(shape, &frame->blocks, shape_shift(shape, shape_run((uint64_t)index), span - index));
    struct typemap first_byte = {.probes = {&(int64_t){0}, 1, 1}};
    add_probe_offsets(shape, frame, &first_byte, 0, 1);
}

/* Frees the frame, apart from its probe offsets. */
static struct typemap finish(struct shape *shape, struct frame *frame)
{
    MPI_Count size = 0, lower = 0, extent = 0;
    if (shape->status == STATUS_OK) {
        PMPI_Type_size_x(frame->type, &size);
        PMPI_Type_get_extent_x(frame->type, &lower, &extent);
        if (frame->contents.combiner == MPI_COMBINER_NAMED)
            add_predefined(shape, frame, size, extent);
    }
    type_contents_free(&frame->contents);

    struct typemap map = frame->map;
    int64_t low = 0, high = 0;
    map.part = shape_join(shape, &frame->blocks);
    if (shape->status == STATUS_OK && (map.part.size != (uint64_t)size || !shape_bounds(shape, map.part, &low, &high)))
        shape->status = status_fail(STATUS_BAD_BUFFER, "Check the counts and strides that the datatype was made with.",
                                    "the datatype's size, %lld bytes, does not fit its contents", (long long)size);
    map.extent = extent;
    map.repeatable = shape_repeatable(shape, map.part, extent);
    map.spaced = map.spaced && (extent < 0 || (uint64_t)extent >= (uint64_t)high - (uint64_t)low + REGION_GRANULE);
    map.scattered |= map.spaced;
    map.probes.count = map.part.size ? map.probes.count : 0;
    probe_offsets_thin(&map.probes);
    return map;
}

struct stack {
    struct frame *frames;
    size_t depth, room;
};

static enum status push(struct stack *stack, MPI_Datatype type)
{
    if (!ARRAY_RESERVE(stack->frames, stack->room, stack->depth + 1))
        return status_no_memory("the layout of a datatype");
    struct frame *frame = &stack->frames[stack->depth++];
    *frame = (struct frame){.type = type};
    return type_contents_read(type, &frame->contents);
}

void typemap_decode(MPI_Datatype type, struct shape *shape, struct typemap *map)
{
    struct stack stack = {0};
    *map = (struct typemap){0};
    shape->status = push(&stack, type);
    while (stack.depth > 0) {
        struct frame *frame = &stack.frames[stack.depth - 1];
        if (shape->status == STATUS_OK && frame->next < frame->contents.type_count) {
            shape->status = push(&stack, frame->contents.types[frame->next++]);
            continue;
        }
        struct typemap done = finish(shape, frame);
        if (--stack.depth == 0) {
            *map = done;
        } else {
            if (shape->status == STATUS_OK)
                add_subtype(shape, frame - 1, &done);
            free(done.probes.offsets);
        }
    }
    free(stack.frames);
}
