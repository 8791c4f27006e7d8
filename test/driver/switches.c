/* What only the simulated driver does: its switches, its counters, its lateness and its size. */
#include <dlfcn.h>
#include <pthread.h>

#include "driver/conformance.h"

static int device_attribute(int which)
{
    int value = -1;
    OK(cuDeviceGetAttribute(&value, which, 0));
    return value;
}

static void lateness(void)
{
    device_start(0);
    char *device = device_alloc(KIND_DEVICE, KIB), *pinned = device_alloc(KIND_PINNED, KIB);
    CUstream stream = new_stream(CU_STREAM_NON_BLOCKING);
    CUevent event = new_event(CU_EVENT_DEFAULT);
    device_fill(device, KIB, 1);
    device_fill(pinned, KIB, 2);
    OK(cuMemcpyHtoDAsync(as_address(device), pinned, KIB, stream));
    OK(cuEventRecord(event, stream));
    OK(cuMemsetD8Async(as_address(device), 0, KIB, stream));
    OK(cuStreamSynchronize(NULL));
    SAME(cuEventQuery(event), CUDA_ERROR_NOT_READY);
    EXPECT_PATTERN(device, KIB, 1);
    device_fill(pinned, KIB, 3);
    SAME(cuEventQuery(event), 0);
    EXPECT_PATTERN(device, KIB, 3);
    SAME(simcuda_count(SIMCUDA_PENDING), 1);
    SAME(cuStreamQuery(stream), CUDA_ERROR_NOT_READY);
    SAME(cuStreamQuery(stream), 0);

    /* Memory that goes away under pending work ruins the context. */
    void *unmapped = device_alloc(KIND_VMM, KIB);
    OK(cuMemcpyAsync(as_address(device), as_address(unmapped), KIB, stream));
    device_free(KIND_VMM, unmapped);
    SAME(cuStreamSynchronize(stream), CUDA_ERROR_ILLEGAL_ADDRESS);
    OK(cuDevicePrimaryCtxReset(0));
    device_start(0);
    SAME(cuCtxSynchronize(), 0);
}

static void counting(void)
{
    device_start(0);
    CUdeviceptr device = allocate(KIND_DEVICE, MIB);
    char *pinned = device_alloc(KIND_PINNED, MIB), heap[8];
    OK(cuMemHostRegister(heap, sizeof heap, 0));
    new_stream(0);
    new_event(0);
    OK(cuMemcpyHtoD(device, pinned, 32 * KIB));
    OK(cuMemcpyDtoH(pinned, device, 8));
    OK(cuMemcpy2D(&(CUDA_MEMCPY2D){.srcMemoryType = CU_MEMORYTYPE_HOST,
                                   .srcHost = pinned,
                                   .srcPitch = 4,
                                   .dstMemoryType = CU_MEMORYTYPE_DEVICE,
                                   .dstDevice = device,
                                   .dstPitch = 4,
                                   .WidthInBytes = 4,
                                   .Height = 2}));
    SAME(simcuda_count(SIMCUDA_CONTEXT_SWITCHES), 0);
    OK(cuMemcpyHtoD(device, pinned, 8));
    OK(cuMemcpyDtoD(device, device + 8, 8));
    static const long long expected[SIMCUDA_COUNTERS] = {
        [SIMCUDA_ALLOCATIONS] = 1,     [SIMCUDA_DEVICE_BYTES] = MIB,
        [SIMCUDA_REGISTRATIONS] = 1,   [SIMCUDA_PINNED_BYTES] = MIB + 8,
        [SIMCUDA_CONTEXTS] = 1,        [SIMCUDA_STREAMS] = 1,
        [SIMCUDA_EVENTS] = 1,          [SIMCUDA_PENDING] = 1,
        [SIMCUDA_COPIES] = 5,          [SIMCUDA_COPIED_BYTES] = 32 * KIB + 32,
        [SIMCUDA_TWO_ROW_UPLOADS] = 1, [SIMCUDA_CONTEXT_SWITCHES] = 2};
    for (enum simcuda_counter counter = 0; counter < SIMCUDA_COUNTERS; counter++)
        SAME(simcuda_count(counter), expected[counter]);
    SAME(simcuda_calls("cuMemcpyHtoD"), 2);
    SAME(simcuda_calls("cuMemcpy*"), 5);
    OK(cuDevicePrimaryCtxReset(0));
    for (enum simcuda_counter counter = 0; counter <= SIMCUDA_PENDING; counter++)
        SAME(simcuda_count(counter), 0);
}

static void failures(void)
{
    CUdeviceptr address = 0;
    setenv("SIMCUDA_FAIL", "cuMemAlloc:2=2,cuCtx*@nothing.so,cuStreamQuery@switches:2+", 1);
    device_start(0);
    for (int i = 1; i <= 3; i++) {
        SAME(cuMemAlloc(&address, 1), i == 2 ? CUDA_ERROR_OUT_OF_MEMORY : 0);
        SAME(cuStreamQuery(NULL), i >= 2 ? CUDA_ERROR_UNKNOWN : 0);
    }
    simcuda_fail("cuIpcOpenMemHandle=205");
    SAME(cuStreamQuery(NULL), 0);
    SAME(cuIpcOpenMemHandle_v2(&address, (CUipcMemHandle){{0}}, LAZY), CUDA_ERROR_MAP_FAILED);
}

static void tegra_and_limits(void)
{
    setenv("SIMCUDA_TEGRA", "1", 1);
    setenv("SIMCUDA_MPS", "1", 1);
    setenv("SIMCUDA_PIN_LIMIT", "1M", 1);
    device_start(0);
    void *pinned = device_alloc(KIND_PINNED, MIB), *more = NULL;
    SAME(cuMemHostRegister(&more, sizeof more, 0), CUDA_ERROR_NOT_SUPPORTED);
    SAME(device_attribute(CU_DEVICE_ATTRIBUTE_INTEGRATED), 1);
    SAME(device_attribute(CU_DEVICE_ATTRIBUTE_MPS_ENABLED), 1);
    SAME(cuMemAllocHost(&more, 1), CUDA_ERROR_OUT_OF_MEMORY);
    device_free(KIND_PINNED, pinned);
    SAME(cuMemAllocHost(&more, 1), 0);
}

static void import_on_old_driver(int line)
{
    device_start(0);
    CUipcMemHandle handle;
    CUdeviceptr stale = 0, mapped = 0;
    HEAR(line, handle);
    OK(cuIpcOpenMemHandle_v2(&stale, handle, LAZY));
    SAME(cuIpcOpenMemHandle_v2(&mapped, handle, LAZY), CUDA_ERROR_ALREADY_MAPPED);
    meet(line);
    HEAR(line, handle);
    SAME(cuIpcOpenMemHandle_v2(&mapped, handle, LAZY), CUDA_ERROR_ALREADY_MAPPED);
    OK(cuIpcCloseMemHandle(stale));
    SAME(cuIpcOpenMemHandle_v2(&mapped, handle, LAZY), 0);
    SAME(simcuda_count(SIMCUDA_MAPPINGS), 1);
    meet(line);
}

static void old_ipc(void)
{
    setenv("SIMCUDA_OLD_IPC", "1", 1);
    struct partner partner = partner_start(import_on_old_driver);
    device_start(0);
    for (size_t round = 1; round <= 2; round++) {
        CUdeviceptr buffer = export_new(partner.line, round * 4 * MIB, 1);
        meet(partner.line);
        OK(cuMemFree(buffer));
    }
    SAME(outcome_of(partner.pid), 0);
    SAME(free_memory(), (size_t)16 << 30);
}

static void import_from_hidden_device(int line)
{
    setenv("CUDA_VISIBLE_DEVICES", "GPU-00000002,1,7,0", 1);
    device_start(0);
    CUipcMemHandle handle;
    CUuuid uuid;
    CUdeviceptr mapped = 0;
    int count = 0;
    OK(cuDeviceGetCount(&count));
    SAME(count, 2);
    OK(cuDeviceGetUuid(&uuid, 0));
    SAME(uuid.bytes[3], 2);
    HEAR(line, handle);
    SAME(cuIpcOpenMemHandle_v2(&mapped, handle, LAZY), CUDA_ERROR_INVALID_VALUE);
    HEAR(line, handle);
    OK(cuIpcOpenMemHandle_v2(&mapped, handle, LAZY));
    EXPECT_PATTERN(as_pointer(mapped), KIB, 2);

    SAME(free_memory(), 64 * MIB);
    device_start(1);
    SAME(free_memory(), 24 * MIB);
    SAME(cuMemAlloc(&mapped, 26 * MIB), CUDA_ERROR_OUT_OF_MEMORY);
    allocate(KIND_DEVICE, 24 * MIB);
}

static void several_devices(void)
{
    setenv("SIMCUDA_DEVICES", "3", 1);
    setenv("SIMCUDA_MEMORY", "64M", 1);
    struct partner partner = partner_start(import_from_hidden_device);
    device_start(0);
    export_new(partner.line, KIB, 1);
    device_start(1);
    export_new(partner.line, 40 * MIB, 2);
    SAME(outcome_of(partner.pid), 0);
    SAME(free_memory(), 24 * MIB);
}

static void no_device(void)
{
    setenv("CUDA_VISIBLE_DEVICES", "", 1);
    SAME(cuInit(0), CUDA_ERROR_NO_DEVICE);
}

static void *work(void *seed)
{
    device_start(0);
    for (unsigned round = 0; round < 100; round++) {
        enum device_kind kind = KIND_DEVICE + round % 4;
        void *buffer = device_alloc(kind, KIB), *source = device_alloc(KIND_PINNED, KIB);
        CUstream stream = round % 3 ? CU_STREAM_PER_THREAD : NULL;
        device_fill(source, KIB, round + as_address(seed));
        device_delay(stream, 0);
        OK(cuMemcpyAsync(as_address(buffer), as_address(source), KIB, stream));
        OK(cuStreamSynchronize(stream));
        EXPECT_PATTERN(buffer, KIB, round + as_address(seed));
        device_free(KIND_PINNED, source);
        device_free(kind, buffer);
    }
    return NULL;
}

static void threads(void)
{
    pthread_t workers[4];
    for (size_t i = 0; i < LENGTH(workers); i++)
        OK(pthread_create(&workers[i], NULL, work, as_pointer(1000 * i)));
    for (size_t i = 0; i < LENGTH(workers); i++)
        OK(pthread_join(workers[i], NULL));
    SAME(simcuda_count(SIMCUDA_ALLOCATIONS), 0);
}

static void load(void)
{
    static CUdeviceptr buffers[100000];
    device_start(0);
    size_t before = free_memory(), huge = (size_t)12 << 30;
    for (size_t i = 0; i < LENGTH(buffers); i++) {
        buffers[i] = allocate(KIND_DEVICE, 8);
        OK(cuMemsetD32(buffers[i], i, 2));
    }
    SAME(simcuda_count(SIMCUDA_PENDING) < 2000, true);
    for (size_t i = 0; i < LENGTH(buffers); i++) {
        unsigned word = 0;
        OK(cuMemcpyDtoH(&word, buffers[i] + 4, sizeof word));
        EXPECT_EQ(word, i);
        OK(cuMemFree(buffers[i]));
    }
    SAME(free_memory(), before);
    char *last = (char *)device_alloc(KIND_DEVICE, huge) + huge - KIB;
    device_fill(last, KIB, 1);
    EXPECT_PATTERN(last, KIB, 1);
}

/* With arguments, it tells whether the driver has each as a symbol. */
int main(int argc, char **argv)
{
    static const struct scenario scenarios[] = {
        {"lateness", lateness},   {"counting", counting},
        {"failures", failures},   {"Tegra and limits", tegra_and_limits},
        {"old IPC", old_ipc},     {"several devices", several_devices},
        {"no device", no_device}, {"threads", threads},
        {"load", load},
    };
    for (int i = 1; i < argc; i++)
        printf("%s %s\n", argv[i], dlsym(RTLD_DEFAULT, argv[i]) ? "present" : "absent");
    return argc > 1 ? 0 : run_scenarios(scenarios, LENGTH(scenarios));
}
