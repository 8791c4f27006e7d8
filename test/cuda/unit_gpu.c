#include <pthread.h>

#include "cuda/copy.h"
#include "cuda/driver.h"
#include "cuda/ipc.h"
#include "cuda/scratch.h"
#include "cuda/units.h"

static void download_and_check(const void *buffer, unsigned seed)
{
    char host[64];
    struct cuda_context *cuda = gpu_holding(buffer);
    OK(cuda_order(cuda));
    OK(cuda_await_application(cuda));
    OK(copy_bytes(cuda, COPY_DOWNLOAD, host, buffer, sizeof host));
    OK(cuda_finish(cuda));
    EXPECT_PATTERN(host, sizeof host, seed);
}

static bool primary_is_active(void)
{
    unsigned flags = 0;
    int active = 0;
    OK(cuDevicePrimaryCtxGetState(0, &flags, &active));
    return active;
}

static void reset_kills_the_gpu(void)
{
    struct cuda_context *old = start_gpu(), *none = NULL;
    void *buffer = device_alloc(KIND_DEVICE, 64);
    CUevent mark = NULL;
    EXPECT(gpu_holding(buffer) == old && cuda_latest() == old);
    static char host[64];
    OK(copy_bytes(old, COPY_DOWNLOAD, host, buffer, sizeof host));
    OK(cuda_mark(old, &mark));
    OK(cuDevicePrimaryCtxReset(0));
    OK(cuda_of_thread(&none));
    EXPECT(!none);

    struct cuda_context *fresh = start_gpu();
    EXPECT(fresh != old && !cuda_alive(old) && !cuda_latest());
    EXPECT_EQ(cuda_mark_wait(old, mark), STATUS_DRIVER);
    EXPECT_EQ(cuda_finish(old), STATUS_DRIVER);
    EXPECT(strstr(status_cause(), "no longer exists"));
    ipc_close(old, buffer);
    OK(cuda_finish(fresh));
}

/* Must be the first case of its process, to own the only reference. */
static void primary_context_is_not_held(void)
{
    device_start(0);
    void *buffer = device_alloc(KIND_VMM, 64);
    device_fill(buffer, 64, 1);
    OK(cuCtxSetCurrent(NULL));
    download_and_check(buffer, 1);
    EXPECT(primary_is_active());
    OK(cuDevicePrimaryCtxRelease(0));
    EXPECT(!primary_is_active());

    download_and_check(buffer, 1);
    EXPECT(!primary_is_active());
    CUcontext current = NULL;
    OK(cuCtxGetCurrent(&current));
    EXPECT(!current);
}

static void virtual_memory_outlives_a_reset(void)
{
    device_start(0);
    void *buffer = device_alloc(KIND_VMM, 64);
    device_fill(buffer, 64, 2);
    download_and_check(buffer, 2);
    OK(cuDevicePrimaryCtxReset(0));
    download_and_check(buffer, 2);
    EXPECT(!primary_is_active());
}

static void full_device(void)
{
    device_start(0);
    void *buffer = device_alloc(KIND_DEVICE, 64);
    device_fill(buffer, 64, 3);
    simcuda_fail("cuMemAlloc=2");
    download_and_check(buffer, 3);
    struct cuda_context *cuda = gpu_holding(buffer);
    struct scratch scratch;
    EXPECT(scratch_take(cuda, 1, &scratch) != STATUS_OK && !scratch.data);
    simcuda_fail("");
    OK(cuDevicePrimaryCtxReset(0));
    EXPECT(!cuda_alive(cuda));
}

static void repeats_reach_no_driver(void)
{
    struct cuda_context *cuda = start_gpu();
    char *buffer = device_alloc(KIND_DEVICE, 128);
    OK(copy_bytes(cuda, COPY_ON_DEVICE, buffer, buffer + 64, 64));
    for (driver_visit = 1; driver_visit <= 2; driver_visit++) {
        long long events = simcuda_calls("cuEventRecord");
        OK(cuda_await_application(cuda));
        OK(cuda_finish(cuda));
        EXPECT_EQ(simcuda_calls("cuEventRecord"), events + 1);
        long long calls = simcuda_calls("cu*");
        OK(cuda_order(cuda));
        OK(cuda_await_application(cuda));
        OK(cuda_finish(cuda));
        EXPECT_EQ(simcuda_calls("cu*"), calls);
    }
    driver_visit = 0;
}

/* The copy is held up for longer than cuda_finish watches for it. */
static void finish_outlasts_a_delay(void)
{
    struct cuda_context *cuda = start_gpu();
    char *buffer = device_alloc(KIND_DEVICE, 64), *copy = device_alloc(KIND_DEVICE, 64);
    for (unsigned seed = 0; seed < 3; seed++) {
        void *source = device_fill_late(buffer, 64, seed, CU_STREAM_LEGACY);
        OK(cuda_order(cuda));
        OK(copy_bytes(cuda, COPY_ON_DEVICE, copy, buffer, 64));
        OK(cuda_finish(cuda));
        EXPECT_PATTERN(copy, 64, seed);
        device_free(KIND_PINNED, source);
    }
}

static void *download_in_thread(void *buffer)
{
    download_and_check(buffer, 4);
    return NULL;
}

/* For the real driver only, the one that can capture. */
static void capture_survives(void)
{
    extern CUresult cuStreamBeginCapture_v2(CUstream stream, int mode) __attribute__((weak, visibility("default")));
    extern CUresult cuStreamEndCapture(CUstream stream, void **graph) __attribute__((weak, visibility("default")));
    enum { CAPTURE_MODE_GLOBAL = 0 };
    device_start(0);
    void *buffer = device_alloc(KIND_DEVICE, 128), *graph = NULL;
    device_fill(buffer, 64, 4);
    for (unsigned flags = CU_STREAM_DEFAULT; flags <= CU_STREAM_NON_BLOCKING; flags++) {
        CUstream stream = NULL;
        pthread_t thread;
        OK(cuStreamCreate(&stream, flags));
        OK(cuStreamBeginCapture_v2(stream, CAPTURE_MODE_GLOBAL));
        OK(cuMemsetD8Async(as_address(buffer) + 64, 0, 64, stream));
        OK(pthread_create(&thread, NULL, download_in_thread, buffer));
        OK(pthread_join(thread, NULL));
        OK(cuStreamEndCapture(stream, &graph));
    }
}

static void export_needs_plain_memory(void)
{
    struct cuda_context *cuda = start_gpu();
    for (enum device_kind kind = KIND_DEVICE; kind < KIND_COUNT; kind++) {
        char *buffer = device_alloc(kind, 64);
        struct memory memory;
        CUipcMemHandle handle;
        pointer_describe(buffer + 1, &memory);
        EXPECT_EQ(ipc_export(cuda, &memory, &handle), kind == KIND_DEVICE ? STATUS_OK : STATUS_UNSUPPORTED);
        device_free(kind, buffer);
    }
}

static void scratch_is_bounded_and_reused(void)
{
    struct cuda_context *cuda = start_gpu();
    struct scratch first, second, third;
    OK(scratch_take(cuda, SCRATCH_MAX / 2, &first));
    OK(scratch_take(cuda, SCRATCH_MAX / 2 - 1, &second));
    EXPECT(first.data != second.data && device_owns(first.data + SCRATCH_MAX / 2 - 1));
    EXPECT(scratch_take(cuda, 1, &third) != STATUS_OK && !third.data);
    char *data = second.data;
    scratch_give(&second);
    scratch_give(&second);
    OK(scratch_take(cuda, 1, &third));
    EXPECT(third.data == data);
    scratch_give(&third);
    scratch_give(&first);
    EXPECT(scratch_take(cuda, SCRATCH_MAX + 1, &first) != STATUS_OK);

    OK(scratch_take(cuda, SCRATCH_MAX, &first));
    OK(cuDevicePrimaryCtxReset(0));
    scratch_give(&first);
    cuda = start_gpu();
    OK(scratch_take(cuda, SCRATCH_MAX, &first));
    data = first.data;
    EXPECT(gpu_holding(data) == cuda);
    scratch_give(&first);
    scratch_trim();
    EXPECT(!device_owns(data));
}

const struct named_case gpu_cases[] = {
    {"reset", reset_kills_the_gpu},
    {"primary-not-held", primary_context_is_not_held},
    {"outlives-reset", virtual_memory_outlives_a_reset},
    {"full-device", full_device},
    {"repeats", repeats_reach_no_driver},
    {"delay", finish_outlasts_a_delay},
    {"capture", capture_survives},
    {"export", export_needs_plain_memory},
    {"scratch", scratch_is_bounded_and_reused},
    {0},
};
