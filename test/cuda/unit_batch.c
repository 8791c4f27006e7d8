#include "cuda/batch.h"
#include "cuda/doorbell.h"
#include "cuda/stream.h"
#include "cuda/units.h"

enum { BEFORE = 1, AFTER = 2 };

static bool add_copy(struct cuda_context *cuda, void *to, const void *from, size_t bytes, bool *refused)
{
    return batch_add(cuda, BATCH_WITHIN_GPU,
                     (struct move){.to = as_address(to), .from = as_address(from), .bytes = bytes}, NULL, refused);
}

/* Every way in which two addresses can be aligned, with lengths around the ends of words and tiles. */
static void batches(void)
{
    static const size_t sizes[] = {1, 3, 15, 16, 17, 1023, 1025, 4099, 16384, 16385, 65535, 65536};
    enum { SHIFTS = 17, ROOM = 68 << 10, COPIES = 3 * LENGTH(sizes) };
    _Static_assert(COPIES > MOVES_MAX, "a batch overflows");
    struct cuda_context *cuda = start_gpu();
    char *from = device_alloc(KIND_DEVICE, ROOM), *to = device_alloc(KIND_DEVICE, (size_t)COPIES * ROOM);
    device_fill(from, ROOM, AFTER);
    for (size_t shift = 0; shift < SHIFTS; shift++) {
        bool refused = false;
        device_fill(to, (size_t)COPIES * ROOM, BEFORE);
        char *expected = device_read(to, (size_t)COPIES * ROOM), *source = device_read(from, ROOM);
        OK(cuCtxSynchronize());
        for (size_t i = 0; i < COPIES; i++) {
            size_t at = i * ROOM + shift, start = i / LENGTH(sizes) * shift, bytes = sizes[i % LENGTH(sizes)];
            EXPECT(add_copy(cuda, to + at, from + start, bytes, &refused));
            memcpy(expected + at, source + start, bytes);
        }
        OK(stream_finish(cuda));
        EXPECT(!refused);
        char *found = device_read(to, (size_t)COPIES * ROOM);
        OK(memcmp(found, expected, (size_t)COPIES * ROOM));
        free(found);
        free(source);
        free(expected);
    }
}

/* Two owners share a batch. Each has its data, or is told to make the copy by itself. */
static void batch_launches(void)
{
    struct cuda_context *cuda = start_gpu();
    char *from = device_alloc(KIND_DEVICE, 64), *to[2] = {device_alloc(KIND_DEVICE, 64), device_alloc(KIND_DEVICE, 64)};
    for (unsigned round = 0; round < 2; round++) {
        bool refused[2] = {false};
        device_fill(from, 64, round);
        OK(cuCtxSynchronize());
        long long launches = simcuda_calls("cuLaunchKernel");
        simcuda_fail(round ? "cuLaunchKernel" : "");
        for (int i = 0; i < 2; i++)
            EXPECT(add_copy(cuda, to[i], from, 64, &refused[i]));
        OK(stream_finish(cuda));
        simcuda_fail("");
        EXPECT_EQ(simcuda_calls("cuLaunchKernel") - launches, 1);
        for (int i = 0; i < 2; i++) {
            EXPECT_EQ(refused[i], round);
            EXPECT_PATTERN(to[i], 64, 0);
        }
    }
}

/* A kernel would wait for room among other kernels, which a copy from another GPU or the host does not. */
static void batch_from_peer(void)
{
    struct cuda_context *cuda = start_gpu();
    struct gate gate;
    CUstream stream = NULL;
    OK(cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING));
    OK(cuCtxSynchronize());
    cuda_set_exclusive(cuda, false);
    EXPECT(!batch_suits(cuda, BATCH_FROM_PEER, 64) && !batch_suits(cuda, BATCH_HOST, 64));
    EXPECT(batch_suits(cuda, BATCH_WITHIN_GPU, 64));
    cuda_set_exclusive(cuda, true);
    EXPECT(batch_suits(cuda, BATCH_FROM_PEER, 64) && batch_suits(cuda, BATCH_HOST, 64));
    gate_close(&gate, stream);
    EXPECT(!batch_suits(cuda, BATCH_FROM_PEER, 64) && !batch_suits(cuda, BATCH_HOST, 64));
    EXPECT(batch_suits(cuda, BATCH_WITHIN_GPU, 64));
    gate_open(&gate);
    OK(cuStreamSynchronize(stream));
}

/* The helper thread has no current context, and may be the first to launch a batch. */
static void batch_without_context(void)
{
    struct cuda_context *cuda = start_gpu();
    char *buffer = device_alloc(KIND_DEVICE, 128);
    bool refused = false;
    OK(cuCtxSynchronize());
    EXPECT(add_copy(cuda, buffer, buffer + 64, 64, &refused));
    OK(cuCtxSetCurrent(NULL));
    OK(stream_finish(cuda));
    EXPECT(doorbell_ask(cuda, 1) == DOORBELL_RUNG);
}

/* On such a GPU, the application may touch none of its managed memory while a kernel runs. */
static void batch_beside_managed(void)
{
    struct cuda_context *cuda = start_gpu();
    char *buffer = device_alloc(KIND_DEVICE, 128);
    OK(cuCtxSynchronize());
    EXPECT(!cuda_identity(cuda)->concurrent_managed_access);
    EXPECT(!add_copy(cuda, buffer, buffer + 64, 64, &(bool){false}));
}

const struct named_case batch_cases[] = {
    {"batches", batches},
    {"batch-launches", batch_launches},
    {"batch-from-peer", batch_from_peer},
    {"batch-without-context", batch_without_context},
    {"batch-beside-managed", batch_beside_managed},
    {0},
};
