#include "pack/pack.h"

#include <string.h>

#include "base/tuning.h"
#include "cuda/kernel.h"
#include "cuda/managed.h"
#include "cuda/pool.h"
#include "pack/pack_copies.h"
#include "pack/pack_kernel.h"
#include "pack/pack_sorted.h"
#include "pack/region.h"

static struct pack window_of(const struct pack *pack, size_t done, size_t bytes_max)
{
    struct pack window = *pack;
    window.range.offset += done;
    window.range.length = pack->range.length - done < bytes_max ? pack->range.length - done : bytes_max;
    window.packed += done;
    return window;
}

static enum status move_host_strip(void *context, const struct strip *strip)
{
    const struct pack *pack = context;
    strip_move_on_host(strip, pack->packed, pack->unpacking);
    return STATUS_OK;
}

static enum status move_on_host(const struct pack *pack)
{
    enum status status = STATUS_OK;
    for (size_t done = 0; done < pack->range.length && status == STATUS_OK; done += PACK_HOST_WINDOW) {
        struct pack window = window_of(pack, done, PACK_HOST_WINDOW);
        status = strip_walk(&window.range, move_host_strip, &window);
    }
    return status;
}

static bool sorting_pays(const struct pack *pack)
{
    struct pack_estimate copies = pack_copies_estimate(pack);
    return copies.time > COST_SORTING + copies.rows * COST_SORTED_RUN + pack->range.length / 4;
}

static enum status move_with_host(const struct pack *pack)
{
    return sorting_pays(pack) ? pack_sorted_move(pack) : pack_copies_queue(pack, pack_direction(pack));
}

static enum status copy_packed(const struct pack *pack, bool on_device, void *to, const void *from)
{
    if (on_device) {
        enum copy_direction direction = pack->unpacking ? COPY_DOWNLOAD : COPY_UPLOAD;
        return stream_settle(pack->cuda, copy_bytes(pack->cuda, direction, to, from, pack->range.length));
    }
    memcpy(to, from, pack->range.length);
    return STATUS_OK;
}

/* Goes through a staging block, when the packed bytes are where the CPU or the kernel cannot reach them. */
static enum status move_by_way_of_host(const struct pack *pack, bool on_device, bool by_kernel)
{
    struct pool_block block = {0};
    enum status status = pool_take(pack->cuda, window_of(pack, 0, PACK_BATCH_BYTES).range.length, &block);
    for (size_t done = 0; done < pack->range.length && status == STATUS_OK; done += PACK_BATCH_BYTES) {
        struct pack window = window_of(pack, done, PACK_BATCH_BYTES);
        char *packed = window.packed;
        window.packed = block.data;
        window.packed_on_device = false;
        if (pack->unpacking)
            status = copy_packed(&window, on_device, block.data, packed);
        if (status == STATUS_OK && !(by_kernel && pack_kernel_queue(&window)))
            status = move_with_host(&window);
        status = stream_settle(pack->cuda, status);
        if (status == STATUS_OK && !pack->unpacking)
            status = copy_packed(&window, on_device, packed, block.data);
    }
    pool_give(&block);
    return status;
}

static uintptr_t start_of(const struct shape_range *range)
{
    return range->origin + (uintptr_t)range->part.offset;
}

static bool is_one_run(const struct pack *pack)
{
    const struct shape_range *range = &pack->range;
    return range->part.node == SHAPE_RUN && !pack->mixed &&
           memory_holds(pack->memory, start_of(range) + range->offset, range->length);
}

static enum status move_run(const struct pack *pack, bool on_device)
{
    const struct shape_range *range = &pack->range;
    char *data = (char *)(start_of(range) + range->offset);
    return copy_bytes(pack->cuda, on_device ? COPY_ON_DEVICE : pack_direction(pack),
                      pack->unpacking ? data : pack->packed, pack->unpacking ? pack->packed : data, range->length);
}

static enum status move_on_gpu(const struct pack *pack)
{
    bool on_device = pack->packed_on_device;
    if (is_one_run(pack))
        return move_run(pack, on_device);
    if (!pack->by_copies && pack_kernel_pays(pack, on_device))
        return pack_kernel_queue(pack) ? STATUS_OK : move_by_way_of_host(pack, on_device, true);
    if (!on_device)
        return move_with_host(pack);
    return pack->mixed || sorting_pays(pack) ? move_by_way_of_host(pack, true, false)
                                             : pack_copies_queue(pack, COPY_ON_DEVICE);
}

bool pack_range_on_cpu(const struct cuda_context *cuda, const struct memory *memory, const struct shape_range *range)
{
    if (memory->kind != MEMORY_MANAGED)
        return false;
    if (range->part.node == SHAPE_RUN)
        return managed_on_cpu(cuda, memory, start_of(range) + range->offset, range->length);
    int64_t low, high;
    return shape_bounds(range->shape, range->part, &low, &high) &&
           managed_on_cpu(cuda, memory, range->origin + (uintptr_t)low, (size_t)(high - low));
}

/* A GPU would take a context switch to reach managed memory, and may take its pages from the CPU. */
static bool is_for_cpu(const struct pack *pack)
{
    return !pack->cuda || (!pack->packed_on_device && pack_range_on_cpu(pack->cuda, pack->memory, &pack->range));
}

static bool run_joins_batch(const struct pack *pack, enum batch_path path, bool *refused)
{
    const struct shape_range *range = &pack->range;
    uint64_t data = start_of(range) + range->offset;
    uint64_t packed =
        pack->packed_on_device ? (uintptr_t)pack->packed : kernel_address(pack->cuda, pack->packed, range->length);
    struct move move = {
        .to = pack->unpacking ? data : packed, .from = pack->unpacking ? packed : data, .bytes = range->length};
    return packed && batch_add(pack->cuda, path, move, NULL, refused);
}

/* Virtual memory may have a hole, or be closed to its own GPU. The driver's copy checks that, where a kernel faults. */
bool pack_join_batch(const struct pack *pack, enum batch_path path, bool *refused)
{
    size_t bytes = pack->range.length;
    if (pack->mixed || is_for_cpu(pack) || pointer_is_virtual(pack->memory, start_of(&pack->range)))
        return false;
    if (is_one_run(pack))
        return batch_suits(pack->cuda, path, bytes) && run_joins_batch(pack, path, refused);
    return ((bytes <= BATCH_SHAPED_MAX && pack_kernel_shape_recurs(pack) && batch_suits(pack->cuda, path, bytes)) ||
            pack_kernel_pays(pack, pack->packed_on_device)) &&
           pack_kernel_join_batch(pack, path, refused);
}

enum status pack_move(const struct pack *pack)
{
    if (is_for_cpu(pack))
        return move_on_host(pack);
    enum status status = move_on_gpu(pack);
    return status == STATUS_OK ? status : stream_settle(pack->cuda, status);
}
