/* What can be done beside a busy stream, and how to learn without waiting that there is none. */
#include <pthread.h>

#include "driver/hold.h"

static CUcontext context;
static CUstream held, independent;
static CUdeviceptr device;
static char *pinned, *pageable;

static void start(void)
{
    context = device_start(0);
    held = new_stream(CU_STREAM_NON_BLOCKING);
    independent = new_stream(CU_STREAM_NON_BLOCKING);
    device = allocate(KIND_DEVICE, 4 * MIB);
    pinned = device_alloc(KIND_PINNED, KIB);
    pageable = map_pages(4 * MIB, PROT_READ | PROT_WRITE, MAP_PRIVATE, -1);
}

static CUresult copy(CUdeviceptr to, CUdeviceptr from, size_t bytes)
{
    CUresult result = cuMemcpyAsync(to, from, bytes, independent);
    return result ? result : cuStreamSynchronize(independent);
}

static void idle_events(void)
{
    start();
    CUevent event = new_event(CU_EVENT_DISABLE_TIMING);
    CUstream streams[] = {independent, new_stream(CU_STREAM_DEFAULT), CU_STREAM_LEGACY, CU_STREAM_PER_THREAD};
    for (size_t i = 0; i < LENGTH(streams); i++) {
        OK(cuEventRecord(event, streams[i]) || cuCtxSynchronize());
        SAME(cuEventRecord(event, streams[i]) || cuEventQuery(event), 0);
    }
    SAME(cuCtxRecordEvent(context, event) || cuEventQuery(event), 0);

    hold_begin(held, false);
    OK(cuCtxRecordEvent(context, event));
    SAME(cuEventQuery(event), CUDA_ERROR_NOT_READY);
    hold.patience_ms = 0;
    OK(cuStreamSynchronize(held));
    /* A GPU needs a moment to pass the first record. */
    device_sleep(as_pointer(20));
    SAME(cuCtxRecordEvent(context, event) || cuEventQuery(event), 0);
}

static void beside_a_busy_stream(void)
{
    start();
    CUdeviceptr managed = allocate(KIND_MANAGED, MIB);
    CUipcMemHandle handle;
    CUstream stream = NULL;
    void *host = NULL;
    PASSES(held, cuStreamCreate(&stream, CU_STREAM_DEFAULT));
    PASSES(held, cuStreamCreateWithPriority(&stream, CU_STREAM_NON_BLOCKING, -1));
    PASSES(held, cuMemHostAlloc(&host, 4 * MIB, 0));
    PASSES(held, cuIpcGetMemHandle(&handle, device));
    PASSES(held, copy(device, as_address(pageable), 4 * MIB));
    PASSES(held, copy(as_address(pageable), device, 4 * MIB));
    PASSES(held, copy(managed, as_address(pinned), KIB));
    PASSES(held, copy(as_address(pinned), managed, KIB));
}

static CUdeviceptr victim;
static atomic_bool calling;

static CUresult close_mapping(void)
{
    return cuIpcCloseMemHandle(victim);
}

static CUresult free_allocation(void)
{
    return cuMemFree(victim);
}

static CUresult unpin(void)
{
    return cuMemHostUnregister(pageable);
}

static CUresult load_module(void)
{
    CUmodule module = NULL;
    return cuModuleLoadData(&module,
                            ".version 6.0\n.target sm_50\n.address_size 64\n.visible .entry idle() {\nret;\n}\n");
}

static void *call_in_thread(void *call)
{
    OK(cuCtxSetCurrent(context));
    calling = true;
    OK((*(CUresult(**)(void))call)());
    return NULL;
}

/* Only the simulated driver can say that the thread is inside the call. */
static void check_stalls_copies(const char *name, CUresult (*call)(void))
{
    pthread_t thread;
    long long before = device_simulated() ? simcuda_calls(name) : 0;
    subject = name;
    calling = false;
    hold_begin(held, false);
    OK(pthread_create(&thread, NULL, call_in_thread, &call));
    while (!calling || (device_simulated() && simcuda_calls(name) == before))
        device_sleep(as_pointer(1));
    device_sleep(as_pointer(device_simulated() ? 0 : 500));
    hold.patience_ms = 100;
    SAME(copy(as_address(pinned), device, KIB), 0);
    SAME(hold_end(), true);
    OK(pthread_join(thread, NULL));
}

static void export_one(int line)
{
    device_start(0);
    export_new(line, 4 * MIB, 1);
    meet(line);
}

static void beside_a_waiting_thread(void)
{
    struct partner partner = partner_start(export_one);
    CUipcMemHandle handle;
    start();
    HEAR(partner.line, handle);
    PASSES(held, cuIpcOpenMemHandle(&victim, handle, LAZY));
    check_stalls_copies("cuIpcCloseMemHandle", close_mapping);
    meet(partner.line);
    SAME(outcome_of(partner.pid), 0);

    victim = allocate(KIND_DEVICE, 4 * MIB);
    check_stalls_copies("cuMemFree", free_allocation);
    OK(cuMemHostRegister(pageable, MIB, 0));
    check_stalls_copies("cuMemHostUnregister", unpin);
    check_stalls_copies("cuModuleLoadData", load_module);
}

int main(void)
{
    static const struct scenario scenarios[] = {{"idle events", idle_events},
                                                {"beside a busy stream", beside_a_busy_stream},
                                                {"beside a waiting thread", beside_a_waiting_thread}};
    return run_scenarios(scenarios, LENGTH(scenarios));
}
