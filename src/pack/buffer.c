#include "pack/buffer.h"

#include "base/assertion.h"
#include "pack/pack.h"
#include "pack/region.h"

struct ordering {
    struct fence *fence;
    unsigned long long latest_id;
};

static enum status order_strip(void *context, const struct strip *strip, const struct memory *region)
{
    struct ordering *ordering = context;
    struct cuda_context *cuda = NULL;
    (void)strip;
    if (!memory_on_device(region) || region->id == ordering->latest_id)
        return STATUS_OK;
    ordering->latest_id = region->id;
    enum status status = cuda_for(region, &cuda);
    return status == STATUS_OK ? fence_add(ordering->fence, cuda) : status;
}

static enum status order(const struct buffer *buffer, struct fence *fence)
{
    enum status status = buffer->cuda ? fence_add(fence, buffer->cuda) : STATUS_OK;
    if (status != STATUS_OK || buffer->place != BUFFER_MIXED)
        return status;
    struct shape_range range = buffer_range(buffer, 0, buffer->bytes);
    return region_walk(&range, &buffer->memory, order_strip, &(struct ordering){fence, buffer->memory.id});
}

enum status buffer_order(struct buffer *buffer)
{
    if (!buffer->unordered)
        return STATUS_OK;
    fence_clear(&buffer->fence);
    enum status status = order(buffer, &buffer->fence);
    buffer->unordered = status != STATUS_OK;
    return status;
}

enum status buffer_await_application(const struct buffer *buffer)
{
    if (buffer->place == BUFFER_DEVICE)
        return fence_await_for(buffer->cuda, buffer->fence.account);
    struct fence fence = {.account = buffer->fence.account};
    enum status status = order(buffer, &fence);
    if (status == STATUS_OK)
        status = fence_wait(&fence);
    fence_clear(&fence);
    return status;
}

void buffer_slice(const struct buffer *whole, size_t offset, size_t length, struct buffer *slice)
{
    offset = offset < whole->bytes ? offset : whole->bytes;
    *slice = (struct buffer){.origin = whole->origin,
                             .shape = whole->shape,
                             .part = whole->part,
                             .bytes = length < whole->bytes - offset ? length : whole->bytes - offset,
                             .skipped = whole->skipped + offset,
                             .contiguous = whole->contiguous ? whole->contiguous + offset : NULL,
                             .place = whole->place,
                             .memory = whole->memory,
                             .cuda = whole->cuda};
}

bool buffer_is_on_cpu(const struct buffer *buffer)
{
    struct shape_range range = buffer_range(buffer, 0, buffer->bytes);
    return pack_range_on_cpu(buffer->cuda, &buffer->memory, &range);
}

static struct pack pack_of(const struct buffer *buffer, size_t offset, size_t length, char *packed, bool on_device,
                           bool unpacking)
{
    return (struct pack){.range = buffer_range(buffer, offset, length),
                         .packed = packed,
                         .packed_on_device = on_device,
                         .unpacking = unpacking,
                         .cuda = buffer->cuda,
                         .memory = &buffer->memory,
                         .mixed = buffer->place == BUFFER_MIXED};
}

static enum status move(struct buffer *buffer, size_t offset, size_t length, char *packed, enum packed_place place,
                        bool unpacking)
{
    if (length == 0)
        return STATUS_OK;
    if (offset > buffer->bytes || length > buffer->bytes - offset)
        return status_fail(STATUS_FAILED, "This is a fault in gpuferry; please report it.",
                           "%zu bytes at %zu are outside a buffer of %zu", length, offset, buffer->bytes);
    struct pack pack = pack_of(buffer, offset, length, packed, place == PACKED_ON_DEVICE, unpacking);
    enum status status = buffer_order(buffer);
    if (status == STATUS_OK && (status = fence_wait(&buffer->fence)) == STATUS_OK)
        return pack_move(&pack);
    return stream_settle(buffer->cuda, status);
}

enum status buffer_pack(struct buffer *buffer, size_t offset, size_t length, void *packed, enum packed_place place)
{
    return move(buffer, offset, length, packed, place, false);
}

enum status buffer_unpack(struct buffer *buffer, size_t offset, size_t length, const void *packed,
                          enum packed_place place)
{
    return move(buffer, offset, length, (char *)packed, place, true);
}

enum status buffer_peek(const struct buffer *buffer, size_t offset, size_t length, void *packed)
{
    struct pack pack = pack_of(buffer, offset, length, packed, false, false);
    pack.by_copies = true;
    enum status status = pack_move(&pack);
    return status == STATUS_OK ? buffer_finish(buffer) : status;
}

static enum status move_unbatched(struct buffer *buffer)
{
    struct batched_move batched = buffer->batched;
    buffer->batched.packed = NULL;
    return move(buffer, 0, batched.bytes, batched.packed, batched.on_device ? PACKED_ON_DEVICE : PACKED_ON_HOST,
                batched.unpacking);
}

static enum status move_batched(struct buffer *buffer, size_t bytes, char *packed, enum batch_path path, bool unpacking)
{
    ASSERT(!buffer->unordered && !buffer->fence.events && bytes <= buffer->bytes);
    buffer->batched = (struct batched_move){packed, bytes, !batch_path_has_host(path), unpacking, false};
    struct pack pack = pack_of(buffer, 0, bytes, packed, !batch_path_has_host(path), unpacking);
    return bytes && pack_join_batch(&pack, path, &buffer->batched.refused) ? STATUS_OK : move_unbatched(buffer);
}

enum status buffer_pack_batched(struct buffer *buffer, size_t bytes, void *packed, enum batch_path path)
{
    return move_batched(buffer, bytes, packed, path, false);
}

enum status buffer_unpack_batched(struct buffer *buffer, size_t bytes, const void *packed, enum batch_path path)
{
    return move_batched(buffer, bytes, (char *)packed, path, true);
}

bool buffer_reached(struct buffer *buffer, uint64_t ticket, enum status *status)
{
    *status = STATUS_OK;
    if (buffer->cuda && !stream_reached(buffer->cuda, ticket, status))
        return false;
    if (buffer->batched.packed && buffer->batched.refused && *status == STATUS_OK)
        *status = stream_settle(buffer->cuda, move_unbatched(buffer));
    buffer->batched.packed = NULL;
    return true;
}
