/*
 * The tables of shapes lie one after another in an arena on the device, which starts afresh when it is full. Nothing is
 * ever freed, because cuMemFree waits for the application's kernels. Uploads and launches share the context's stream,
 * so once the batch has left, a table is overwritten only after the kernels that read it.
 */
#include "pack/pack_kernel.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#include "base/tuning.h"
#include "cuda/driver.h"
#include "cuda/idle.h"
#include "cuda/kernel.h"
#include "pack/pack_copies.h"

#define SLOTS 1024

struct arena {
    struct arena *next;
    struct cuda_context *cuda;
    pthread_mutex_t lock; /* held from finding a table until its move is queued */
    CUdeviceptr base;
    size_t size, used;
    struct slot {
        uint64_t serial;
        size_t offset;
        uint64_t sighted; /* the serial number of a shape that has not earned the upload yet */
    } slots[SLOTS];
};

static struct arena *_Atomic arenas;

static struct arena *arena_of(struct cuda_context *cuda)
{
    for (;;) {
        struct arena *first = arenas;
        for (struct arena *arena = first; arena; arena = arena->next)
            if (arena->cuda == cuda)
                return arena;
        struct arena *added = malloc(sizeof *added);
        if (!added)
            return NULL;
        *added = (struct arena){.next = first, .cuda = cuda, .lock = PTHREAD_MUTEX_INITIALIZER};
        if (!atomic_compare_exchange_strong(&arenas, &first, added))
            free(added);
    }
}

static size_t node_bytes(const struct shape *shape)
{
    return shape->node_count * sizeof *shape->nodes;
}

static size_t table_bytes(const struct shape *shape)
{
    return node_bytes(shape) + shape->piece_count * sizeof *shape->pieces;
}

static bool make_room(struct arena *arena, size_t bytes)
{
    if (arena->used + bytes <= arena->size)
        return true;
    size_t size = arena->size == 0 && bytes <= PACK_TABLES_SMALL ? PACK_TABLES_SMALL : PACK_TABLES_LARGE;
    struct context_scope scope;
    if (size > arena->size && cuda_enter(arena->cuda, &scope) == STATUS_OK) {
        CUdeviceptr base = 0;
        if (driver.cuMemAlloc(&base, size) == CUDA_SUCCESS) {
            arena->base = base;
            arena->size = size;
        }
        context_leave(&scope);
    }
    if (bytes > arena->size)
        return false;
    batch_flush(arena->cuda, UINT64_MAX, true);
    arena->used = 0;
    memset(arena->slots, 0, sizeof arena->slots);
    return true;
}

/* Waits for the upload, since the shape may be freed as soon as the move is queued. */
static bool upload(struct arena *arena, const struct shape *shape, struct slot *slot)
{
    size_t nodes = node_bytes(shape), bytes = table_bytes(shape);
    if (!make_room(arena, bytes))
        return false;
    char *table = (char *)(uintptr_t)arena->base + arena->used;
    enum status status = copy_bytes(arena->cuda, COPY_UPLOAD, table, shape->nodes, nodes);
    if (status == STATUS_OK)
        status = copy_bytes(arena->cuda, COPY_UPLOAD, table + nodes, shape->pieces, bytes - nodes);
    if (stream_settle(arena->cuda, status) != STATUS_OK)
        return false;
    *slot = (struct slot){.serial = shape->serial, .offset = arena->used};
    arena->used += bytes;
    return true;
}

static uint32_t widest_word(const struct pack *pack)
{
    const struct shape_range *range = &pack->range;
    uint64_t bits = range->shape->address_bits | (range->origin + (uintptr_t)range->part.offset) | range->offset |
                    range->length | (uintptr_t)pack->packed | sizeof(move_widest_word);
    return (uint32_t)(bits & -bits);
}

static bool is_for_kernel(const struct pack *pack)
{
    return !pack->mixed && pack->range.part.node != SHAPE_RUN && table_bytes(pack->range.shape) <= PACK_TABLES_LARGE;
}

bool pack_kernel_pays(const struct pack *pack, bool on_device)
{
    if (!is_for_kernel(pack))
        return false;
    bool copies_switch = on_device || pack->memory->kind == MEMORY_MANAGED;
    size_t cost = COST_LAUNCH + (copies_switch || !cuda_time_sliced(pack->cuda) ? 0 : COST_CONTEXT_SWITCH);
    if (widest_word(pack) < sizeof(uint32_t))
        cost += pack->range.length / (on_device ? 128 : 8);
    return pack_copies_slower_than(pack, cost) && batch_has_shapes_kernel(pack->cuda);
}

/* With `refused`, as a part of the batch, which alone looks at the path. */
static bool queue(const struct pack *pack, enum batch_path path, bool *refused)
{
    const struct shape_range *range = &pack->range;
    const struct shape *shape = range->shape;
    uint64_t origin = range->origin + (uintptr_t)range->part.offset;
    uint64_t packed = kernel_address(pack->cuda, pack->packed, range->length);
    struct arena *arena = packed ? arena_of(pack->cuda) : NULL;
    if (!arena)
        return false;

    pthread_mutex_lock(&arena->lock);
    struct slot *slot = &arena->slots[shape->serial % SLOTS];
    bool queued = slot->serial == shape->serial || upload(arena, shape, slot);
    if (queued) {
        struct move move = {.to = pack->unpacking ? origin : packed,
                            .from = pack->unpacking ? packed : origin,
                            .bytes = range->length,
                            .word = widest_word(pack)};
        struct move_shape tables = {.nodes = arena->base + slot->offset,
                                    .offset = range->offset,
                                    .node_count = (uint32_t)shape->node_count,
                                    .piece_count = (uint32_t)shape->piece_count,
                                    .root = range->part.node,
                                    .unpacking = pack->unpacking};
        queued = refused ? batch_add(pack->cuda, path, move, &tables, refused)
                         : batch_move_alone(pack->cuda, move, &tables) == STATUS_OK;
    }
    pthread_mutex_unlock(&arena->lock);
    return queued;
}

bool pack_kernel_queue(const struct pack *pack)
{
    return queue(pack, BATCH_WITHIN_GPU, NULL);
}

bool pack_kernel_shape_recurs(const struct pack *pack)
{
    struct arena *arena = is_for_kernel(pack) ? arena_of(pack->cuda) : NULL;
    if (!arena)
        return false;
    uint64_t serial = pack->range.shape->serial;
    struct slot *slot = &arena->slots[serial % SLOTS];
    pthread_mutex_lock(&arena->lock);
    bool uploaded = slot->serial == serial, sighted = slot->sighted == serial;
    slot->sighted = serial;
    pthread_mutex_unlock(&arena->lock);
    return uploaded || (sighted && cuda_idle_but_for_shim(pack->cuda));
}

bool pack_kernel_join_batch(const struct pack *pack, enum batch_path path, bool *refused)
{
    return cuda_sees_every_stream() && batch_has_shapes_kernel(pack->cuda) && queue(pack, path, refused);
}
