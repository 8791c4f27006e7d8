/* Device and pool allocations, and freeing. */
#include "sim/capture.h"
#include "sim/devices.h"
#include "sim/region.h"
#include "sim/stream.h"

enum { PITCH_UNIT = 512 };

static void release_device(struct region *region)
{
    block_destroy(&region->block);
    heap_give_addresses(region->start, region->size);
}

static CUresult allocate(CUdeviceptr *address, size_t bytes, CUdevice device, struct context *context)
{
    struct region model = {.kind = context ? REGION_DEVICE : REGION_POOL,
                           .size = bytes,
                           .context = context,
                           .device = device,
                           .release = release_device};
    TRY(block_create(device_card(device), bytes, &model.block));
    model.start = heap_take_addresses(bytes);
    if (!model.start) {
        block_destroy(&model.block);
        return CUDA_ERROR_OUT_OF_MEMORY;
    }
    model.bytes = block_bytes(&model.block);
    *address = region_add(&model)->start;
    return CUDA_SUCCESS;
}

CUresult cuMemAlloc(CUdeviceptr *address, size_t bytes)
{
    ENTER(NEED_CONTEXT);
    REQUIRE(address && bytes);
    TRY(capture_check_thread());
    CUresult result = allocate(address, bytes, call.context->device, context_owner(call.context));
    /* On a GPU, a small allocation fails only after others have used up the room that a first stream would take. */
    if (result && bytes <= HEAP_GRANULE / 2)
        call.context->spare_stream = false;
    return result;
}

CUresult cuMemAllocPitch(CUdeviceptr *address, size_t *pitch, size_t width, size_t height, unsigned element)
{
    ENTER(NEED_CONTEXT);
    REQUIRE(address && pitch && width && height && (element == 4 || element == 8 || element == 16));
    size_t bytes = 0;
    if (width > PITCH_MAX || __builtin_mul_overflow(round_up(width, PITCH_UNIT), height, &bytes))
        return CUDA_ERROR_OUT_OF_MEMORY;
    *pitch = bytes / height;
    return allocate(address, bytes, call.context->device, context_owner(call.context));
}

CUresult cuMemPrefetchAsync(CUdeviceptr address, size_t bytes, CUdevice device, CUstream stream)
{
    ENTER(NEED_INIT);
    struct queue *queue = NULL;
    TRY(stream_queue(&call, stream, &queue));
    const struct region *region = region_at(address);
    REQUIRE(region && region->kind == REGION_MANAGED && region_bytes(region, address, bytes));
    return device == CU_DEVICE_CPU || device_exists(device) ? CUDA_SUCCESS : CUDA_ERROR_INVALID_DEVICE;
}

static struct region *freeable(CUdeviceptr address)
{
    struct region *region = region_at(address);
    bool allocated = region && region->kind >= REGION_MANAGED && region->kind <= REGION_POOL;
    return allocated && region->start == address ? region : NULL;
}

CUresult cuMemFree(CUdeviceptr address)
{
    ENTER(NEED_INIT);
    if (!address)
        return CUDA_SUCCESS;
    struct region *region = freeable(address);
    REQUIRE(region);
    TRY(capture_check_thread());
    if (region->context)
        TRY(queue_drain(region->context));
    region = freeable(address);
    REQUIRE(region);
    region_remove(region);
    return CUDA_SUCCESS;
}

static CUresult allocate_from_pool(const struct call *call, CUdeviceptr *address, size_t bytes, CUmemoryPool pool,
                                   CUstream stream)
{
    struct queue *queue = NULL;
    TRY(stream_queue(call, stream, &queue));
    CUdevice device = pool ? (CUdevice)(as_address(pool) - as_address(device_pool(0))) : queue_context(queue)->device;
    REQUIRE(address && device_exists(device));
    *address = 0;
    if (!bytes)
        return CUDA_SUCCESS;
    if (allocate(address, bytes, device, NULL) == CUDA_SUCCESS)
        return CUDA_SUCCESS;
    TRY(queue_finish(queue)); /* frees may be pending */
    return allocate(address, bytes, device, NULL);
}

CUresult cuMemAllocAsync(CUdeviceptr *address, size_t bytes, CUstream stream)
{
    ENTER(NEED_INIT);
    return allocate_from_pool(&call, address, bytes, NULL, stream);
}

CUresult cuMemAllocFromPoolAsync(CUdeviceptr *address, size_t bytes, CUmemoryPool pool, CUstream stream)
{
    ENTER(NEED_INIT);
    REQUIRE(pool);
    return allocate_from_pool(&call, address, bytes, pool, stream);
}

struct late_free {
    struct operation operation;
    CUdeviceptr address;
    unsigned long long id;
};

static CUresult run_free(struct operation *operation, struct context *context)
{
    (void)context;
    const struct late_free *late = (struct late_free *)operation;
    struct region *region = region_at(late->address);
    if (region && region->id == late->id)
        region_remove(region);
    return CUDA_SUCCESS;
}

CUresult cuMemFreeAsync(CUdeviceptr address, CUstream stream)
{
    ENTER(NEED_INIT);
    struct queue *queue = NULL;
    TRY(stream_queue(&call, stream, &queue));
    if (!address)
        return CUDA_SUCCESS;
    const struct region *region = freeable(address);
    REQUIRE(region);
    struct late_free *late = sim_allocate(sizeof *late);
    *late = (struct late_free){{.run = run_free, .unstoppable = true}, address, region->id};
    queue_add(queue, &late->operation);
    return CUDA_SUCCESS;
}

CUresult cuMemGetInfo(size_t *free_bytes, size_t *total_bytes)
{
    ENTER(NEED_CONTEXT);
    size_t used = round_up(heap_used(device_card(call.context->device)), HEAP_GRANULE);
    if (free_bytes)
        *free_bytes = used < switches.memory ? switches.memory - used : 0;
    if (total_bytes)
        *total_bytes = switches.memory;
    return CUDA_SUCCESS;
}
