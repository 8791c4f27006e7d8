#include "mpi/stage/blocks.h"

#include <stdlib.h>

#include "mpi/datatype/buffer.h"
#include "mpi/datatype/layout.h"
#include "mpi/datatype/type.h"

_Static_assert(sizeof(MPI_Aint) == sizeof(MPI_Count), "wide counts and displacements are read alike");

static bool v_on_device(const struct side *side, int blocks)
{
    MPI_Count lower = 0, extent = 0, first = 0, count = 0;
    PMPI_Type_get_extent_x(side->type, &lower, &extent);
    for (int i = 0; i < blocks; i++) {
        MPI_Count length = integers_at(side->counts, i), displacement = integers_at(side->displacements, i);
        if (length <= 0)
            continue;
        if (displacement != first + count) {
            if (buffer_on_device(address_step(side->buffer, first, extent), count, side->type))
                return true;
            first = displacement;
            count = 0;
        }
        count += length;
    }
    return buffer_on_device(address_step(side->buffer, first, extent), count, side->type);
}

static bool w_on_device(const struct side *side, int blocks)
{
    for (int i = 0; i < blocks; i++)
        if (type_is_set(side->types[i]) &&
            buffer_on_device(address_step(side->buffer, integers_at(side->displacements, i), 1),
                             integers_at(side->counts, i), side->types[i]))
            return true;
    return false;
}

bool side_on_device(const struct side *side, int blocks)
{
    if (blocks == 0 || side->buffer == MPI_IN_PLACE || (!side->types && !type_is_set(side->type)))
        return false;
    if (!side->counts.width) {
        MPI_Count total = 0;
        if (__builtin_mul_overflow(side->count, blocks, &total))
            total = side->count;
        return buffer_on_device(side->buffer, total, side->type);
    }
    if (!side->counts.items || !side->displacements.items)
        return false;
    return side->types ? w_on_device(side, blocks) : v_on_device(side, blocks);
}

struct element element_of(MPI_Datatype type, const struct layout *layout)
{
    struct shape_part part = layout->map.part;
    bool plain = part.node == SHAPE_RUN && part.offset == 0 && part.size == (uint64_t)layout->map.extent;
    return (struct element){type, part.size, layout->map.extent, plain, layout->map.uneven};
}

struct block block_of(const struct buffer *buffer, MPI_Count count, MPI_Datatype type)
{
    return (struct block){.element = element_of(type, buffer->layout), .count = count, .origin = buffer->origin};
}

/* A type that is not committed gets size 0, so that its blocks stay as they are for the MPI to reject. */
static enum status describe(MPI_Datatype type, struct element *element)
{
    struct layout *layout = NULL;
    enum status status = layout_get(type, &layout);
    *element = (struct element){.type = type};
    if (status != STATUS_OK || !layout)
        return status;
    *element = element_of(type, layout);
    layout_release(layout);
    return STATUS_OK;
}

static unsigned flow_of(const struct role *role, int index)
{
    if (role->peers && role->peers[index] == MPI_PROC_NULL)
        return FLOW_NONE;
    return role->in_place && index == role->own ? role->own_flow : role->flow;
}

static enum status list_blocks(const struct side *side, const struct role *role, struct blocks *blocks)
{
    struct element element = {0};
    for (int i = 0; i < role->blocks; i++) {
        MPI_Count count = side->counts.width ? integers_at(side->counts, i) : side->count;
        MPI_Datatype type = side->types ? side->types[i] : side->type;
        if (count <= 0 || !type_is_set(type))
            continue;
        enum status status = type == element.type ? STATUS_OK : describe(type, &element);
        if (status != STATUS_OK)
            return status;
        if (element.size == 0)
            continue;
        MPI_Count displacement =
            side->counts.width ? integers_at(side->displacements, i) : (MPI_Count)((uint64_t)i * (uint64_t)count);
        blocks->items[blocks->count++] = (struct block){
            .index = i,
            .flow = flow_of(role, i),
            .element = element,
            .count = count,
            .displacement = displacement,
            .origin = address_step(side->buffer, displacement, side->types ? 1 : element.extent),
        };
    }
    return STATUS_OK;
}

static int by_displacement(const void *left, const void *right)
{
    MPI_Count a = ((const struct block *)left)->displacement, b = ((const struct block *)right)->displacement;
    return (a > b) - (a < b);
}

static void sort_blocks(struct blocks *blocks)
{
    for (int i = 1; i < blocks->count; i++) {
        if (blocks->items[i].displacement < blocks->items[i - 1].displacement) {
            qsort(blocks->items, (size_t)blocks->count, sizeof *blocks->items, by_displacement);
            return;
        }
    }
}

/*
 * Blocks of one datatype keep their order and their overlaps, and only the gaps between them go. No block moves
 * further from the first than it was, so every new displacement fits wherever the old one did.
 */
static bool place_blocks(struct blocks *blocks, bool one_type)
{
    MPI_Count end = 0;
    for (int i = 0; i < blocks->count; i++) {
        struct block *block = &blocks->items[i];
        size_t bytes = 0, stop = 0;
        MPI_Count block_end = 0;
        block->offset = blocks->bytes;
        if (one_type && i > 0 && block->displacement < end)
            block->offset -= (size_t)(end - block->displacement) * block->element.size;
        if (__builtin_mul_overflow(block->count, block->element.size, &bytes) ||
            __builtin_add_overflow(block->offset, bytes, &stop) ||
            __builtin_add_overflow(block->displacement, block->count, &block_end))
            return false;
        if (stop > blocks->bytes) {
            blocks->bytes = stop;
            end = block_end;
        }
    }
    return true;
}

enum status blocks_find(const struct side *side, const struct role *role, struct blocks *blocks)
{
    *blocks = (struct blocks){.items = malloc((size_t)role->blocks * sizeof *blocks->items)};
    if (!blocks->items)
        return status_no_memory("a list of blocks");
    enum status status = list_blocks(side, role, blocks);
    if (status != STATUS_OK)
        return status;
    if (!side->types)
        sort_blocks(blocks);
    if (!place_blocks(blocks, !side->types))
        return status_fail(STATUS_BAD_BUFFER, "Check the counts and the datatype.",
                           "the buffer would be larger than the address space");
    return STATUS_OK;
}
