/* Handles from another process. */
#include "hooks/exporter.h"

#define MIB ((size_t)1 << 20)

static CUcontext context;

static void repeated(void)
{
    struct remote remote = remote_export(2 * MIB, 1);
    CUdeviceptr address = remote_open(&remote);
    EXPECT(remote_open(&remote) == address && remote_open(&remote) == address);
    for (int left = 3; left > 0; left--) {
        EXPECT_REMOTE(address, remote);
        OK(cu.close_memory(address));
    }
    EXPECT_EQ(memory_type(as_pointer(address)), 0);
    EXPECT_EQ(cu.close_memory(address), CUDA_ERROR_INVALID_VALUE);
    remote_free(remote);
}

static struct remote reallocate(struct remote old, unsigned seed)
{
    remote_free(old);
    struct remote fresh = remote_export(old.bytes, seed);
    EXPECT(fresh.buffer == old.buffer);
    return fresh;
}

/* A cache keeps its mappings while the exporter frees and allocates; one of them is of memory that stays alive. */
static void stale(void)
{
    struct remote kept = remote_export(2 * MIB, 9), remote = remote_export(4 * MIB, 0);
    CUdeviceptr kept_address = remote_open(&kept), cached[4] = {remote_open(&remote)};
    for (unsigned round = 1; round < LENGTH(cached); round++) {
        remote = reallocate(remote, round);
        cached[round] = remote_open(&remote);
        EXPECT_REMOTE(cached[round], remote);
    }
    for (size_t round = 0; round < LENGTH(cached); round++) {
        EXPECT_REMOTE(cached[LENGTH(cached) - 1], remote);
        OK(cu.close_memory(cached[round]));
    }
    EXPECT_REMOTE(kept_address, kept);
    OK(cu.close_memory(kept_address));
    EXPECT_SIMULATED_COUNT(SIMCUDA_MAPPINGS, 0);
    for (size_t round = 0; round < LENGTH(cached); round++)
        EXPECT_EQ(cu.close_memory(cached[round]), CUDA_ERROR_INVALID_VALUE);
    remote_free(remote);
    remote_free(kept);
}

static void stale_in_use(void)
{
    CUstream stream = NULL;
    struct remote old = remote_export(2 * MIB, 1);
    CUdeviceptr cached = remote_open(&old);
    void *copy = device_alloc(KIND_DEVICE, old.bytes);
    OK(cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING));
    device_delay(stream, 50);
    OK(cuMemcpyDtoDAsync(as_address(copy), cached, old.bytes, stream));

    struct remote fresh = reallocate(old, 2);
    CUdeviceptr address = remote_open(&fresh);
    OK(cuStreamSynchronize(stream));
    EXPECT_PATTERN(copy, old.bytes, old.seed);
    OK(cu.close_memory(address));
    OK(cu.close_memory(cached));
    EXPECT_SIMULATED_COUNT(SIMCUDA_MAPPINGS, 0);
    remote_free(fresh);
}

/* Only for an old driver. Waiting for the GPU, to close the stale mapping, would ruin the capture. */
static void stale_in_capture(void)
{
    CUstream stream = NULL;
    CUgraph graph = NULL;
    struct remote old = remote_export(2 * MIB, 1);
    CUdeviceptr cached = remote_open(&old), address = 0;
    struct remote fresh = reallocate(old, 2);
    OK(cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING));
    OK(cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_RELAXED));
    CUresult result = remote_try_open(&fresh, &address);
    OK(cuStreamEndCapture(stream, &graph));
    EXPECT_EQ(result, CUDA_ERROR_ALREADY_MAPPED);

    address = remote_open(&fresh);
    EXPECT_REMOTE(address, fresh);
    OK(cu.close_memory(address));
    OK(cu.close_memory(cached));
    OK(cuGraphDestroy(graph));
    remote_free(fresh);
}

/* Only for an old driver. The exporter's calls miss the shim, so nothing proves the mapping stale. */
static void unproven(void)
{
    struct remote request = {.request = REMOTE_EXPORT_UNSEEN, .bytes = 2 * MIB, .seed = 1};
    struct remote old = exporter_ask(request);
    CUdeviceptr cached = remote_open(&old), address = 0;
    remote_free(old);
    struct remote fresh = exporter_ask(request);
    EXPECT_EQ(remote_try_open(&fresh, &address), CUDA_ERROR_ALREADY_MAPPED);
    EXPECT_REMOTE(cached, old);
    OK(cu.close_memory(cached));
    remote_free(fresh);
}

/* The handle being opened is the stale one, which some drivers accept; the mapping at its place is alive. */
static void outdated(void)
{
    CUdeviceptr address = 0;
    struct remote old = remote_export(2 * MIB, 1), fresh = reallocate(old, 2);
    CUdeviceptr live = remote_open(&fresh);
    if (remote_try_open(&old, &address) == CUDA_SUCCESS)
        OK(cu.close_memory(address));
    EXPECT_REMOTE(live, fresh);
    OK(cu.close_memory(live));
    remote_free(fresh);
}

static void *open_without_context(void *unused)
{
    CUevent event = NULL;
    struct remote remote = remote_export(2 * MIB, 3), signal = exporter_ask((struct remote){.request = REMOTE_EVENT});
    CUdeviceptr address = remote_open(&remote);
    OK(cu.open_event(&event, signal.event));
    EXPECT(!current_context());

    OK(cuCtxSetCurrent(context));
    EXPECT_REMOTE(address, remote);
    OK(cuEventSynchronize(event));
    OK(cu.destroy_event(event));
    OK(cuCtxSetCurrent(NULL));
    OK(cu.close_memory(address));
    EXPECT(!current_context() && memory_type(as_pointer(address)) == 0);
    remote_free(remote);
    return unused;
}

static void *fail_without_context(void *unused)
{
    CUdeviceptr address = 0;
    struct remote remote = remote_export(2 * MIB, 3);
    EXPECT_EQ(remote_try_open(&remote, &address), CUDA_ERROR_INVALID_CONTEXT);
    remote_free(remote);
    return unused;
}

static void no_context(void)
{
    in_threads(1, open_without_context, NULL);

    OK(cu.create_context(&context, 0, 0));
    in_threads(1, fail_without_context, NULL);
    OK(cuDevicePrimaryCtxRelease(0));
    in_threads(1, open_without_context, NULL);
    OK(cu.destroy_context(context));
    in_threads(1, fail_without_context, NULL);
    context = device_start(0);
}

/* Counts from before a reset must not swallow the close of a later mapping. */
static void reset(void)
{
    struct remote remote = remote_export(2 * MIB, 4);
    remote_open(&remote);
    remote_open(&remote);
    context = reset_device();
    CUdeviceptr address = remote_open(&remote);
    EXPECT_REMOTE(address, remote);
    OK(cu.close_memory(address));
    EXPECT_EQ(memory_type(as_pointer(address)), 0);
    remote_free(remote);
}

int main(int argc, char **argv)
{
    static const struct scenario scenarios[] = {{"repeated", repeated},
                                                {"stale", stale},
                                                {"stale-in-use", stale_in_use},
                                                {"unproven", unproven},
                                                {"outdated", outdated},
                                                {"no-context", no_context},
                                                {"reset", reset},
                                                {"stale-in-capture", stale_in_capture}};
    EXPECT(argc > 1);
    route_choose(argv[1]);
    exporter_start();
    context = device_start(0);
    route_main(argc, argv, scenarios, LENGTH(scenarios));
    exporter_stop();
    return 0;
}
