#include "cuda/copy.h"

#include <stdint.h>

#include "base/tuning.h"
#include "cuda/driver.h"

/* CU_DEVICE_ATTRIBUTE_MAX_PITCH of every GPU since Fermi. */
#define PITCH_MAX ((size_t)INT32_MAX)

struct queue {
    CUstream stream;
    enum copy_direction direction;
    bool time_sliced;
};

static struct copy_grid shifted(struct copy_grid grid, size_t bytes)
{
    grid.start = (char *)grid.start + bytes;
    return grid;
}

static struct copy_grid transposed(struct copy_grid grid)
{
    return (struct copy_grid){grid.start, grid.slice_pitch, grid.row_pitch};
}

static int source_type(const struct queue *queue)
{
    return queue->direction == COPY_UPLOAD ? CU_MEMORYTYPE_HOST : CU_MEMORYTYPE_DEVICE;
}

static int target_type(const struct queue *queue)
{
    return queue->direction == COPY_DOWNLOAD ? CU_MEMORYTYPE_HOST : CU_MEMORYTYPE_DEVICE;
}

static enum status queue_2d(const struct queue *queue, struct copy_grid to, struct copy_grid from, size_t width,
                            size_t rows)
{
    CUDA_MEMCPY2D copy = {
        .srcMemoryType = source_type(queue),
        .srcHost = from.start,
        .srcDevice = (uintptr_t)from.start,
        .srcPitch = from.row_pitch,
        .dstMemoryType = target_type(queue),
        .dstHost = to.start,
        .dstDevice = (uintptr_t)to.start,
        .dstPitch = to.row_pitch,
        .WidthInBytes = width,
        .Height = rows,
    };
    return DRIVER(cuMemcpy2DAsync, &copy, queue->stream);
}

static enum status queue_3d(const struct queue *queue, struct copy_grid to, struct copy_grid from, size_t width,
                            size_t rows, size_t slices)
{
    CUDA_MEMCPY3D copy = {
        .srcMemoryType = source_type(queue),
        .srcHost = from.start,
        .srcDevice = (uintptr_t)from.start,
        .srcPitch = from.row_pitch,
        .srcHeight = from.slice_pitch / from.row_pitch,
        .dstMemoryType = target_type(queue),
        .dstHost = to.start,
        .dstDevice = (uintptr_t)to.start,
        .dstPitch = to.row_pitch,
        .dstHeight = to.slice_pitch / to.row_pitch,
        .WidthInBytes = width,
        .Height = rows,
        .Depth = slices,
    };
    return DRIVER(cuMemcpy3DAsync, &copy, queue->stream);
}

static enum status upload_halves(const struct queue *queue, char *to, const char *from, size_t half)
{
    return queue_2d(queue, (struct copy_grid){to, half, 0}, (struct copy_grid){(char *)from, half, 0}, half, 2);
}

/* A copy of two rows always goes to a copy engine. An odd last byte travels with the one before it. */
static enum status upload_in_two_rows(const struct queue *queue, char *to, const char *from, size_t bytes)
{
    enum status status = upload_halves(queue, to, from, bytes / 2);
    return status == STATUS_OK && bytes % 2 ? upload_halves(queue, to + bytes - 2, from + bytes - 2, 1) : status;
}

static bool two_rows_are_faster(const struct queue *queue, size_t bytes)
{
    if (queue->time_sliced)
        return bytes > 1 && bytes <= INLINE_UPLOAD_MAX;
    return bytes > INLINE_UPLOAD_FAST_MAX && bytes <= INLINE_PINNED_UPLOAD_MAX && bytes % 2 == 0;
}

static enum status queue_bytes(const struct queue *queue, void *to, const void *from, size_t bytes)
{
    if (queue->direction == COPY_DOWNLOAD)
        return DRIVER(cuMemcpyDtoHAsync, to, (uintptr_t)from, bytes, queue->stream);
    if (queue->direction == COPY_ON_DEVICE)
        return DRIVER(cuMemcpyDtoDAsync, (uintptr_t)to, (uintptr_t)from, bytes, queue->stream);
    if (two_rows_are_faster(queue, bytes) && upload_in_two_rows(queue, to, from, bytes) == STATUS_OK)
        return STATUS_OK;
    return DRIVER(cuMemcpyHtoDAsync, (uintptr_t)to, from, bytes, queue->stream);
}

static bool rows_fit(struct copy_grid grid, size_t width)
{
    return grid.row_pitch >= width && grid.row_pitch <= PITCH_MAX;
}

static bool slices_fit(struct copy_grid grid, size_t width, size_t rows)
{
    return rows_fit(grid, width) && grid.slice_pitch % grid.row_pitch == 0 &&
           grid.slice_pitch / grid.row_pitch >= rows && grid.slice_pitch / grid.row_pitch <= PITCH_MAX;
}

/* The driver also refuses a copy whose gaps cover unmapped virtual memory; smaller copies then get round them. */
static enum status queue_rows(const struct queue *queue, struct copy_grid to, struct copy_grid from, size_t width,
                              size_t rows)
{
    if (rows == 1 || (to.row_pitch == width && from.row_pitch == width))
        return queue_bytes(queue, to.start, from.start, width * rows);
    if (rows_fit(to, width) && rows_fit(from, width) && queue_2d(queue, to, from, width, rows) == STATUS_OK)
        return STATUS_OK;

    enum status status = STATUS_OK;
    for (size_t row = 0; row < rows && status == STATUS_OK; row++)
        status =
            queue_bytes(queue, shifted(to, row * to.row_pitch).start, shifted(from, row * from.row_pitch).start, width);
    return status;
}

static enum status queue_each_slice(const struct queue *queue, struct copy_grid to, struct copy_grid from, size_t width,
                                    size_t rows, size_t slices)
{
    enum status status = STATUS_OK;
    for (size_t slice = 0; slice < slices && status == STATUS_OK; slice++)
        status = queue_rows(queue, shifted(to, slice * to.slice_pitch), shifted(from, slice * from.slice_pitch), width,
                            rows);
    return status;
}

static size_t calls_per_slice(struct copy_grid to, struct copy_grid from, size_t width, size_t rows)
{
    return rows_fit(to, width) && rows_fit(from, width) ? 1 : rows;
}

static enum status queue_slices(const struct queue *queue, struct copy_grid to, struct copy_grid from, size_t width,
                                size_t rows, size_t slices)
{
    if (slices == 1 || (to.slice_pitch == rows * to.row_pitch && from.slice_pitch == rows * from.row_pitch))
        return queue_rows(queue, to, from, width, rows * slices);
    if (rows == 1 || (to.row_pitch == width && from.row_pitch == width))
        return queue_rows(queue, transposed(to), transposed(from), width * rows, slices);
    if (slices_fit(to, width, rows) && slices_fit(from, width, rows) &&
        queue_3d(queue, to, from, width, rows, slices) == STATUS_OK)
        return STATUS_OK;
    if (rows * calls_per_slice(transposed(to), transposed(from), width, slices) <
        slices * calls_per_slice(to, from, width, rows))
        return queue_each_slice(queue, transposed(to), transposed(from), width, slices, rows);
    return queue_each_slice(queue, to, from, width, rows, slices);
}

enum status copy_strided(struct cuda_context *cuda, enum copy_direction direction, struct copy_grid to,
                         struct copy_grid from, size_t width, size_t rows, size_t slices)
{
    if (width == 0 || rows == 0 || slices == 0)
        return STATUS_OK;
    struct context_scope scope;
    struct queue queue = {.direction = direction, .time_sliced = cuda_time_sliced(cuda)};
    enum status status = stream_enter(cuda, &scope, &queue.stream);
    if (status != STATUS_OK)
        return status;
    status = queue_slices(&queue, to, from, width, rows, slices);
    stream_leave(cuda, &scope, direction == COPY_ON_DEVICE);
    return status;
}

enum status copy_bytes(struct cuda_context *cuda, enum copy_direction direction, void *to, const void *from,
                       size_t bytes)
{
    return copy_strided(cuda, direction, (struct copy_grid){.start = to}, (struct copy_grid){.start = (void *)from},
                        bytes, 1, 1);
}
