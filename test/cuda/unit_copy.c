#include "cuda/copy.h"
#include "cuda/units.h"

enum { BEFORE = 1, AFTER = 2 };

static void upload_one(struct cuda_context *cuda, char *device, char *host, size_t offset, size_t bytes)
{
    size_t whole = offset + bytes + 8;
    device_fill(device, whole, BEFORE);
    pattern_write(host, 0, whole, AFTER);
    long long switches = device_simulated() ? simcuda_count(SIMCUDA_CONTEXT_SWITCHES) : 0;
    OK(copy_bytes(cuda, COPY_UPLOAD, device + offset, host + offset, bytes));
    OK(stream_finish(cuda));
    if (device_simulated() && bytes > 1 && !cuda_identity(cuda)->mps)
        EXPECT_EQ(simcuda_count(SIMCUDA_CONTEXT_SWITCHES), switches);
    EXPECT_PATTERN_BETWEEN(device, 0, offset, BEFORE);
    EXPECT_PATTERN_BETWEEN(device, offset, offset + bytes, AFTER);
    EXPECT_PATTERN_BETWEEN(device, offset + bytes, whole, BEFORE);
}

static void small_uploads(void)
{
    static const size_t sizes[] = {0, 1, 2, 3, 8, 1021, 6145, 8192, 24576, 24577, 65535, 65536, 65537};
    struct cuda_context *cuda = start_gpu();
    char *device = device_alloc(KIND_DEVICE, MIB);
    for (enum device_kind kind = KIND_PAGEABLE; kind <= KIND_PINNED; kind++) {
        char *host = device_alloc(kind, MIB);
        for (size_t i = 0; i < LENGTH(sizes); i++) {
            upload_one(cuda, device, host, 0, sizes[i]);
            upload_one(cuda, device, host, 3, sizes[i]);
        }
        device_free(kind, host);
    }
    device_free(KIND_DEVICE, device);
}

struct shape {
    size_t width, rows, slices, row_pitch, slice_pitch;
    long long calls;
};

static void strided_one(struct cuda_context *cuda, enum device_kind kind, const struct shape *shape)
{
    size_t extent = (shape->slices - 1) * shape->slice_pitch + (shape->rows - 1) * shape->row_pitch + shape->width;
    size_t bytes = shape->width * shape->rows * shape->slices;
    char *device = device_alloc(kind, extent), *packed = device_alloc(KIND_PINNED, bytes);
    char *back = device_alloc(KIND_DEVICE, bytes);
    device_fill(device, extent, BEFORE);
    pattern_write(packed, 0, bytes, AFTER);
    char *expected = device_read(device, extent);
    for (size_t row = 0; row < shape->rows * shape->slices; row++)
        memcpy(expected + row / shape->rows * shape->slice_pitch + row % shape->rows * shape->row_pitch,
               packed + row * shape->width, shape->width);

    struct copy_grid spread = {device, shape->row_pitch, shape->slice_pitch};
    struct copy_grid dense = {packed, shape->width, shape->width * shape->rows};
    OK(copy_strided(cuda, COPY_UPLOAD, spread, dense, shape->width, shape->rows, shape->slices));
    OK(stream_finish(cuda));
    char *found = device_read(device, extent);
    OK(memcmp(found, expected, extent));

    memset(packed, 0, bytes);
    long long copies = device_simulated() ? simcuda_count(SIMCUDA_COPIES) : 0;
    OK(copy_strided(cuda, COPY_DOWNLOAD, dense, spread, shape->width, shape->rows, shape->slices));
    OK(stream_finish(cuda));
    if (device_simulated())
        EXPECT_EQ(simcuda_count(SIMCUDA_COPIES) - copies, shape->calls);
    EXPECT_PATTERN(packed, bytes, AFTER);

    dense.start = back;
    OK(copy_strided(cuda, COPY_ON_DEVICE, dense, spread, shape->width, shape->rows, shape->slices));
    OK(stream_finish(cuda));
    EXPECT_PATTERN(back, bytes, AFTER);

    free(found);
    free(expected);
    device_free(KIND_DEVICE, back);
    device_free(KIND_PINNED, packed);
    device_free(kind, device);
}

static void strided(void)
{
    static const struct shape shapes[] = {
        {4, 70000, 1, 12, 0, 1}, /* taller than 16 bits */
        {3, 5, 7, 10, 80, 1},    /* a box */
        {2, 2, 70000, 4, 16, 1}, /* deeper than 16 bits */
        {3, 5, 7, 10, 50, 1},    /* the slices continue the rows */
        {3, 5, 7, 3, 100, 1},    /* the rows touch */
        {3, 1, 7, 0, 100, 1},    /* one row, whose pitch means nothing */
        {3, 50, 4, 10, 507, 4},  /* slices at no multiple of the rows */
        {3, 4, 50, 10, 47, 4},   /* the same, with fewer rows than slices */
        {3, 6, 5, 100, 7, 5},    /* transposed */
    };
    struct cuda_context *cuda = start_gpu();
    for (enum device_kind kind = KIND_DEVICE; kind < KIND_COUNT; kind++)
        for (size_t i = 0; i < LENGTH(shapes); i++)
            strided_one(cuda, kind, &shapes[i]);
}

static void repeated_row(void)
{
    struct cuda_context *cuda = start_gpu();
    char *device = device_alloc(KIND_DEVICE, 16), host[3][4];
    device_fill(device, 16, BEFORE);
    OK(copy_strided(cuda, COPY_DOWNLOAD, (struct copy_grid){host, 4, 0}, (struct copy_grid){device, 0, 0}, 4, 3, 1));
    OK(stream_finish(cuda));
    for (int row = 0; row < 3; row++)
        EXPECT_PATTERN(host[row], 4, BEFORE);
    device_free(KIND_DEVICE, device);
}

static void rows_around_a_hole(void)
{
    struct cuda_context *cuda = start_gpu();
    CUdeviceptr seam = device_alloc_vmm(0, 3);
    struct memory memory;
    pointer_describe(as_pointer(seam), &memory);
    size_t piece = memory.size / 3;
    char *first = as_pointer(memory.base), host[2][8];
    OK(cuMemUnmap(seam, piece));
    device_fill(first, 8, BEFORE);
    device_fill(first + 2 * piece, 8, AFTER);
    OK(copy_strided(cuda, COPY_DOWNLOAD, (struct copy_grid){host, 8, 0}, (struct copy_grid){first, 2 * piece, 0}, 8, 2,
                    1));
    OK(stream_finish(cuda));
    EXPECT_PATTERN(host[0], 8, BEFORE);
    EXPECT_PATTERN(host[1], 8, AFTER);
    EXPECT_EQ(copy_bytes(cuda, COPY_DOWNLOAD, host, first + piece - 4, 8), STATUS_DRIVER);
}

const struct named_case copy_cases[] = {
    {"small-uploads", small_uploads},
    {"strided", strided},
    {"repeated-row", repeated_row},
    {"hole", rows_around_a_hole},
    {0},
};
