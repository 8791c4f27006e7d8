#include "sim/transfer.h"

#include <string.h>

#include "sim/managed.h"
#include "sim/pinned.h"
#include "sim/stream.h"

/* The driver takes this much pageable memory without waiting for the stream. */
enum { STAGED_MAX = 2 << 20 };

/* Plain uploads up to these sizes are done by the GPU's compute engine. */
enum { INLINE_PINNED_MAX = 24 << 10, INLINE_PAGEABLE_MAX = 64 << 10 };

struct copy {
    struct operation operation;
    struct side to, from;
    struct shape shape;
    char staged[];
};

struct fill {
    struct operation operation;
    struct side to;
    struct shape shape;
    unsigned value;
    size_t element;
};

static size_t volume(struct shape shape)
{
    return shape.width * shape.rows * shape.slices;
}

/* NULL if the side wrongly claims to be on the device, or leaves its allocation. Pageable memory is taken on trust. */
static char *reach(struct side side, struct shape shape)
{
    size_t rows = 0, slices = 0, extent = 0;
    if (__builtin_mul_overflow(shape.rows - 1, side.row_pitch, &rows) ||
        __builtin_mul_overflow(shape.slices - 1, side.slice_pitch, &slices) ||
        __builtin_add_overflow(rows, slices, &extent) || __builtin_add_overflow(extent, shape.width, &extent))
        return NULL;
    struct region *region = region_at(side.start);
    if (!region)
        return side.type == CU_MEMORYTYPE_DEVICE || heap_has_address(side.start) ? NULL : as_pointer(side.start);
    pinned_notice_remapping(region, side.start);
    return region_bytes(region, side.start, extent);
}

static char *row_of(char *start, struct side side, size_t slice, size_t row)
{
    return start + slice * side.slice_pitch + row * side.row_pitch;
}

/* The CPU may be watching a short row. A copy engine writes each byte once, which memmove need not. */
static void copy_row(char *to, const char *from, size_t bytes)
{
    char line[128];
    memmove(bytes <= sizeof line ? line : to, from, bytes);
    for (size_t at = 0; bytes <= sizeof line && at < bytes; at++)
        __atomic_store_n(&to[at], line[at], __ATOMIC_RELEASE);
}

static CUresult copy_now(struct side to, struct side from, struct shape shape)
{
    char *target = reach(to, shape), *source = reach(from, shape);
    if (!target || !source)
        return CUDA_ERROR_ILLEGAL_ADDRESS;
    managed_migrate(region_at(to.start));
    managed_migrate(region_at(from.start));
    if (region_damages(region_at(to.start), DAMAGE_COPY_WRITE))
        return CUDA_SUCCESS;
    bool unreadable = region_damages(region_at(from.start), DAMAGE_COPY_READ);
    for (size_t slice = 0; slice < shape.slices; slice++) {
        for (size_t row = 0; row < shape.rows; row++) {
            if (unreadable)
                memset(row_of(target, to, slice, row), UINT8_MAX, shape.width);
            else
                copy_row(row_of(target, to, slice, row), row_of(source, from, slice, row), shape.width);
        }
    }
    return CUDA_SUCCESS;
}

static CUresult run_copy(struct operation *operation, struct context *context)
{
    (void)context;
    const struct copy *copy = (struct copy *)operation;
    return copy_now(copy->to, copy->from, copy->shape);
}

/* By the time it runs, a side that was pinned or on the device must still be. */
static struct side as_found(struct side side)
{
    side.type = region_at(side.start) ? CU_MEMORYTYPE_DEVICE : CU_MEMORYTYPE_HOST;
    return side;
}

static void add_copy(struct queue *queue, struct side to, struct side from, struct shape shape, bool staged)
{
    struct copy *copy = sim_allocate(sizeof *copy + (staged ? volume(shape) : 0));
    copy->operation.run = run_copy;
    copy->to = as_found(to);
    copy->from = as_found(from);
    copy->shape = shape;
    if (staged) {
        copy->from = (struct side){CU_MEMORYTYPE_HOST, as_address(copy->staged), shape.width, shape.width * shape.rows};
        copy_now(copy->from, from, shape);
    }
    queue_add(queue, &copy->operation);
}

/* Returns once the source has been read, which may be before the last bytes have landed. */
static CUresult upload_pageable(struct queue *queue, struct side to, struct side from, struct shape shape,
                                bool synchronous)
{
    if (synchronous || volume(shape) > STAGED_MAX)
        TRY(queue_await_turn(queue));
    if (volume(shape) > STAGED_MAX) {
        if (shape.rows * shape.slices > 1)
            return copy_now(to, from, shape);
        size_t lead = shape.width - STAGED_MAX;
        TRY(copy_now(to, from, (struct shape){lead, 1, 1}));
        to.start += lead;
        from.start += lead;
        shape.width = STAGED_MAX;
    }
    add_copy(queue, to, from, shape, true);
    return CUDA_SUCCESS;
}

static void count_copy(const struct region *to, const struct region *from, struct shape shape)
{
    counters[SIMCUDA_COPIES]++;
    counters[SIMCUDA_TWO_ROW_UPLOADS] += shape.rows == 2 && region_on_host(from) && !region_on_host(to);
    counters[SIMCUDA_COPIED_BYTES] += (long long)volume(shape);
    bool inlined = shape.rows * shape.slices == 1 && shape.width <= (from ? INLINE_PINNED_MAX : INLINE_PAGEABLE_MAX);
    bool managed = (to && to->kind == REGION_MANAGED) || (from && from->kind == REGION_MANAGED);
    if (managed || (!region_on_host(to) && (!region_on_host(from) || inlined)))
        count_context_switch();
}

/* Whether the synchronous functions return before they are done with this memory. */
static bool left_to_the_device(const struct region *region)
{
    return region && region->kind > REGION_MANAGED && !region->sync_memops;
}

CUresult transfer_copy(const struct call *call, struct side to, struct side from, struct shape shape, CUstream stream)
{
    bool synchronous = stream == SYNCHRONOUS;
    struct queue *queue = NULL;
    TRY(stream_queue(call, synchronous ? NULL : stream, &queue));
    if (!shape.width || !shape.rows || !shape.slices)
        return CUDA_SUCCESS;
    for (const struct context *owner = context_owner(queue_context(queue)); owner->draining;)
        queue_pause();
    REQUIRE(reach(to, shape) && reach(from, shape));
    const struct region *target = region_at(to.start), *source = region_at(from.start);
    count_copy(target, source, shape);

    bool waits = !target || (region_on_host(target) && region_on_host(source));
    if (synchronous)
        waits = !left_to_the_device(target) || (source && !left_to_the_device(source));
    if (!source && !waits)
        return upload_pageable(queue, to, from, shape, synchronous);
    add_copy(queue, to, from, shape, false);
    return waits ? queue_finish(queue) : CUDA_SUCCESS;
}

static CUresult run_fill(struct operation *operation, struct context *context)
{
    (void)context;
    const struct fill *fill = (struct fill *)operation;
    char *target = reach(fill->to, fill->shape);
    if (!target)
        return CUDA_ERROR_ILLEGAL_ADDRESS;
    managed_migrate(region_at(fill->to.start));
    size_t width = fill->shape.width;
    for (size_t row = 0; row < fill->shape.rows; row++) {
        char *line = row_of(target, fill->to, 0, row);
        memcpy(line, &fill->value, fill->element);
        for (size_t done = fill->element; done < width; done *= 2)
            memcpy(line + done, line, done < width - done ? done : width - done);
    }
    return CUDA_SUCCESS;
}

CUresult transfer_fill(const struct call *call, CUdeviceptr to, size_t pitch, unsigned value, size_t element,
                       size_t count, size_t rows, CUstream stream)
{
    struct queue *queue = NULL;
    TRY(stream_queue(call, stream == SYNCHRONOUS ? NULL : stream, &queue));
    if (!count || !rows)
        return CUDA_SUCCESS;
    struct fill model = {
        {.run = run_fill}, {CU_MEMORYTYPE_DEVICE, to, pitch, 0}, {count * element, rows, 1}, value, element};
    REQUIRE(count <= SIZE_MAX / element && to % element == 0 && reach(model.to, model.shape));
    REQUIRE(rows == 1 || (pitch >= model.shape.width && pitch % element == 0));
    const struct region *region = region_at(to);
    bool waits = stream == SYNCHRONOUS && (region_on_host(region) || region->sync_memops);
    struct fill *fill = sim_allocate(sizeof *fill);
    *fill = model;
    count_context_switch();
    queue_add(queue, &fill->operation);
    return waits ? queue_finish(queue) : CUDA_SUCCESS;
}

/* The CPU may be watching the word. */
static CUresult run_signal(struct operation *operation, struct context *context)
{
    (void)context;
    const struct fill *fill = (struct fill *)operation;
    void *word = reach(fill->to, fill->shape);
    if (!word)
        return CUDA_ERROR_ILLEGAL_ADDRESS;
    __atomic_store_n((uint32_t *)word, fill->value, __ATOMIC_RELEASE);
    return CUDA_SUCCESS;
}

CUresult transfer_signal(const struct call *call, CUdeviceptr to, unsigned value, CUstream stream)
{
    struct queue *queue = NULL;
    TRY(stream_queue(call, stream, &queue));
    struct fill model = {
        {.run = run_signal}, {CU_MEMORYTYPE_DEVICE, to, 0, 0}, {sizeof value, 1, 1}, value, sizeof value};
    REQUIRE(to % sizeof value == 0 && reach(model.to, model.shape));
    struct fill *fill = sim_allocate(sizeof *fill);
    *fill = model;
    struct mark mark = queue_add(queue, &fill->operation);
    if (!mark_poll(mark))
        mark_poll(mark);
    return CUDA_SUCCESS;
}
