#include "mpi/stage/stage.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>

#include "mpi/datatype/bytes.h"
#include "real.h"

/* The same data as bytes, where that is possible, so that blocks of different datatypes can join. */
static struct block simplified(struct block block)
{
    if (block.element.plain) {
        block.count *= (MPI_Count)block.element.size;
        block.element = (struct element){.type = MPI_BYTE, .size = 1, .extent = 1};
    }
    return block;
}

static bool join(struct block *run, const struct block *next)
{
    MPI_Count ahead = (MPI_Count)((next->offset - run->offset) / run->element.size);
    if (next->flow != run->flow || next->element.type != run->element.type || ahead > run->count ||
        next->origin != address_step(run->origin, ahead, run->element.extent))
        return false;
    if (ahead + next->count > run->count)
        run->count = ahead + next->count;
    return true;
}

static enum status open_pieces(struct stage *stage, bool joining)
{
    enum status status = bounce_reserve(&stage->bounce, stage->blocks.count);
    for (int i = 0; i < stage->blocks.count && status == STATUS_OK;) {
        struct block run = simplified(stage->blocks.items[i++]);
        for (; joining && i < stage->blocks.count; i++) {
            struct block next = simplified(stage->blocks.items[i]);
            if (!join(&run, &next))
                break;
        }
        if (run.flow != FLOW_NONE)
            status = bounce_add(&stage->bounce, run.origin, run.count, run.element.type, run.offset, run.flow);
    }
    return status;
}

static enum status open_side(const struct side *side, const struct role *role, struct stage *stage)
{
    *stage = (struct stage){.upload_limit = SIZE_MAX};
    enum status status = blocks_find(side, role, &stage->blocks);
    if (status != STATUS_OK || stage->blocks.count == 0)
        return status;

    if (role->bound) {
        struct block block = simplified(stage->blocks.items[0]);
        return bounce_add_bound(&stage->bounce, block.origin, block.count, block.element.type, block.flow);
    }

    /* Blocks that touch may still belong to two allocations, which no one copy can span. */
    status = open_pieces(stage, true);
    if (status == STATUS_BAD_BUFFER && stage->blocks.count > 1) {
        bounce_close(&stage->bounce);
        status = open_pieces(stage, false);
    }
    return status;
}

enum status stage_open(const struct side *side, const struct role *role, struct account *account, struct stage *stage)
{
    enum status status = open_side(side, role, stage);
    bounce_charge(&stage->bounce, account);
    return status;
}

enum route stage_choose(struct stage *stage, struct route_choice *choice)
{
    for (int i = 0; i < stage->bounce.piece_count && choice->route != ROUTE_STAGE; i++)
        route_choose(choice, &bounce_piece(&stage->bounce, i)->buffer);
    return choice->route;
}

bool stage_goes_direct(struct stage *stage)
{
    struct route_choice choice = {.facts.operation = OPERATION_OTHER, .account = bounce_account(&stage->bounce)};
    if (stage->bounce.piece_count == 0)
        return true;
    stage_choose(stage, &choice);
    route_taken(&choice, MPI_COMM_NULL, 0);
    return choice.route == ROUTE_DIRECT;
}

/* Makes a type of `size` bytes in a row that start at `offset`. */
static enum status make_type(struct stage *stage, size_t size, MPI_Aint offset, MPI_Datatype *type)
{
    if (!stage->made_types && !(stage->made_types = malloc((size_t)stage->blocks.count * sizeof *stage->made_types)))
        return status_no_memory("a list of datatypes");
    struct bytes bytes;
    enum status status = bytes_describe(size, &bytes);
    if (status != STATUS_OK)
        return status;
    int rc = offset ? PMPI_Type_create_hindexed(1, &bytes.count, &offset, bytes.type, type)
                    : PMPI_Type_contiguous(bytes.count, bytes.type, type);
    bytes_release(&bytes);
    if (rc == MPI_SUCCESS) {
        rc = PMPI_Type_commit(type);
        stage->made_types[stage->made_type_count++] = *type;
    }
    return rc == MPI_SUCCESS ? STATUS_OK : status_no_memory("a datatype");
}

static void set_displacement(struct stage *stage, const struct side *side, int index, MPI_Count value)
{
    if (side->displacements.width == sizeof(int))
        ((int *)stage->displacements)[index] = (int)value;
    else
        ((MPI_Aint *)stage->displacements)[index] = (MPI_Aint)value;
}

static void redirect_v(struct stage *stage, struct side *side)
{
    const struct block *blocks = stage->blocks.items;
    size_t size = blocks->element.size;
    MPI_Count first = blocks->displacement < 0 ? blocks->displacement : 0;
    for (int i = 0; i < stage->blocks.count; i++)
        set_displacement(stage, side, blocks[i].index, first + (MPI_Count)(blocks[i].offset / size));
    side->buffer = address_step(side->buffer, -first, (MPI_Count)size);
}

/* An offset that is too large for the array of displacements goes into the block's datatype. */
static enum status redirect_w(struct stage *stage, int blocks, struct side *side)
{
    enum status status = stage_keep_types(stage, blocks, side);
    for (int i = 0; status == STATUS_OK && i < stage->blocks.count; i++) {
        const struct block *block = &stage->blocks.items[i];
        bool fits = side->displacements.width > sizeof(int) || block->offset <= INT_MAX;
        if (fits)
            set_displacement(stage, side, block->index, (MPI_Count)block->offset);
        if (!fits || !block->element.plain)
            status =
                make_type(stage, block->element.size, fits ? 0 : (MPI_Aint)block->offset, &stage->types[block->index]);
    }
    return status;
}

enum status stage_keep_types(struct stage *stage, int count, struct side *side)
{
    stage->types = malloc((size_t)count * sizeof *stage->types);
    if (!stage->types)
        return status_no_memory("a list of datatypes");
    side->types = memcpy(stage->types, side->types, (size_t)count * sizeof *stage->types);
    return STATUS_OK;
}

enum status stage_redirect(struct stage *stage, const struct role *role, struct side *side)
{
    if (stage->blocks.count == 0)
        return STATUS_OK;
    const struct element *element = &stage->blocks.items->element;
    bool mirrored = role->exact && (!element->plain || stage->blocks.count > 1);
    size_t room = role->receives && !mirrored ? pool_size_for_slack(stage->blocks.bytes) : stage->blocks.bytes;
    enum status status = bounce_take_host(&stage->bounce, room, !buffer_is_cut(&stage->bounce.only.buffer));
    if (status != STATUS_OK)
        return status;
    if (mirrored)
        return bounce_take_mirror(&stage->bounce, stage->blocks.items, stage->blocks.count, role->receives,
                                  &side->buffer);

    side->buffer = stage->bounce.packed;
    if (side->counts.width) {
        side->displacements.items = stage->displacements = calloc((size_t)role->blocks, side->displacements.width);
        if (!stage->displacements)
            return status_no_memory("a list of displacements");
        if (side->types)
            return redirect_w(stage, role->blocks, side);
        redirect_v(stage, side);
    }
    return element->plain ? STATUS_OK : make_type(stage, element->size, 0, &side->type);
}

void stage_close(struct stage *stage)
{
    for (int i = 0; i < stage->made_type_count; i++)
        real.Type_free(&stage->made_types[i]);
    free(stage->made_types);
    free(stage->types);
    free(stage->displacements);
    bounce_close(&stage->bounce);
    free(stage->blocks.items);
    *stage = (struct stage){0};
}
