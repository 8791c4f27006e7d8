/* Many threads open, close, register and unregister the same things at once. */
#include "hooks/exporter.h"
#include "hooks/host.h"

enum { THREADS = 8, ROUNDS = 60, REMOTES = 3, SHARED_UNITS = 4 };

static CUcontext context;
static struct remote remotes[REMOTES], own;
static char *arena;

static void use_memory(const struct remote *remote)
{
    CUdeviceptr address = remote_open(remote);
    EXPECT_PATTERN(as_pointer(address), 256, remote->seed);
    OK(cu.close_memory(address));
}

static void use_event(void)
{
    CUevent event = NULL;
    OK(cu.open_event(&event, own.event));
    OK(cuEventQuery(event));
    OK(cu.destroy_event(event));
}

/* Each thread's range has its own start, and overlaps its neighbours'. */
static void use_range(size_t thread, void *buffer)
{
    char *start = arena + thread * UNIT;
    OK(cu.pin(start, SHARED_UNITS * UNIT, 0));
    OK(cu.upload(as_address(buffer), start, SHARED_UNITS * UNIT, CU_STREAM_PER_THREAD));
    OK(cuStreamSynchronize(CU_STREAM_PER_THREAD));
    OK(cu.unpin(start));
    void *copy = device_read(buffer, SHARED_UNITS * UNIT);
    OK(memcmp(copy, start, SHARED_UNITS * UNIT));
    free(copy);
}

static void *work(void *unused)
{
    static atomic_uint started;
    unsigned thread = started++;
    OK(cuCtxSetCurrent(context));
    void *buffer = device_alloc(KIND_DEVICE, SHARED_UNITS * UNIT);
    for (unsigned round = 0; round < ROUNDS; round++) {
        use_memory(&remotes[(thread + round) % REMOTES]);
        use_memory(&own);
        use_event();
        use_range(thread, buffer);
    }
    device_free(KIND_DEVICE, buffer);
    return unused;
}

static void expect_nothing_left(void)
{
    for (size_t at = 0; at < THREADS + SHARED_UNITS; at++)
        EXPECT(!host_pinned(arena + at * UNIT) && cu.unpin(arena + at * UNIT) != CUDA_SUCCESS);
    for (int i = 0; i < REMOTES; i++) {
        CUdeviceptr address = remote_open(&remotes[i]);
        OK(cu.close_memory(address));
        EXPECT(memory_type(as_pointer(address)) == 0 && cu.close_memory(address) != CUDA_SUCCESS);
    }
    EXPECT(cu.close_memory(as_address(own.buffer)) != CUDA_SUCCESS);
    EXPECT_SIMULATED_COUNT(SIMCUDA_MAPPINGS, 0);
    EXPECT_SIMULATED_COUNT(SIMCUDA_REGISTRATIONS, 0);
    EXPECT_SIMULATED_COUNT(SIMCUDA_EVENTS, 0);
}

int main(int argc, char **argv)
{
    EXPECT_EQ(argc, 2);
    route_choose(argv[1]);
    exporter_start();
    context = device_start(0);
    for (unsigned i = 0; i < REMOTES; i++)
        remotes[i] = remote_export(2 << 20, i);
    own = (struct remote){.request = REMOTE_EXPORT, .bytes = UNIT, .seed = REMOTES};
    exporter_serve(&own);
    CUevent event = NULL;
    OK(cuEventCreate(&event, CU_EVENT_INTERPROCESS | CU_EVENT_DISABLE_TIMING));
    OK(cu.export_event(&own.event, event));
    arena = host_map(NULL, (THREADS + SHARED_UNITS) * UNIT);
    pattern_write(arena, 0, (THREADS + SHARED_UNITS) * UNIT, 0);

    in_threads(THREADS, work, NULL);
    OK(cu.destroy_event(event));
    expect_nothing_left();
    exporter_stop();
    return 0;
}
