/* What may be done while a blocking stream captures a graph, and what ruins the capture. */
#include "driver/conformance.h"

enum { RUINED = CUDA_ERROR_STREAM_CAPTURE_INVALIDATED };

static CUstream capturing, blocking, independent;
static CUcontext context;
static CUevent event;
static CUdeviceptr device;
static char *pinned;

static void set_mode(int mode)
{
    OK(cuThreadExchangeStreamCaptureMode(&mode));
}

static void begin(void)
{
    OK(cuStreamBeginCapture(capturing, CU_STREAM_CAPTURE_MODE_GLOBAL));
}

static CUresult end(void)
{
    CUgraph graph = NULL;
    CUresult result = cuStreamEndCapture(capturing, &graph);
    return result ? result : cuGraphDestroy(graph);
}

static int status_of(CUstream stream)
{
    int status = -1;
    SAME(cuStreamIsCapturing(stream, &status), 0);
    return status;
}

static void check_harmless_calls(void)
{
    CUdeviceptr address = 0;
    int status = 0;
    device_fill(as_pointer(device), KIB, 1);
    begin();
    SAME(cuMemsetD8Async(device, 0, KIB, capturing), 0);
    SAME(status_of(capturing), CU_STREAM_CAPTURE_STATUS_ACTIVE);
    SAME(status_of(blocking), CU_STREAM_CAPTURE_STATUS_NONE);
    SAME(cuStreamIsCapturing(CU_STREAM_LEGACY, &status), CUDA_ERROR_STREAM_CAPTURE_IMPLICIT);
    SAME(cuMemcpyDtoHAsync(pinned, device, KIB, blocking), 0);
    SAME(cuEventRecord(event, blocking), 0);
    SAME(cuStreamWaitEvent(independent, event, 0), 0);
    SAME(cuMemcpyDtoHAsync(pinned, device, KIB, independent), 0);
    SAME(cuStreamSynchronize(independent), 0);
    SAME(cuEventSynchronize(event), 0);
    SAME(cuEventQuery(event), 0);
    SAME(cuMemAlloc(&address, MIB), 0);
    SAME(cuMemFree(address), 0);
    SAME(end(), 0);
    SAME(status_of(capturing), CU_STREAM_CAPTURE_STATUS_NONE);
    OK(cuCtxSynchronize());
    SAME(device_mismatch(as_pointer(device), 0, KIB, 1), KIB);
}

static void check_ruinous_calls(void)
{
    begin();
    SAME(cuStreamSynchronize(capturing), CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
    SAME(status_of(capturing), CU_STREAM_CAPTURE_STATUS_INVALIDATED);
    SAME(end(), RUINED);

    begin();
    SAME(cuCtxRecordEvent(context, event), CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
    SAME(end(), RUINED);

    begin();
    SAME(cuMemcpyDtoHAsync(pinned, device, KIB, CU_STREAM_LEGACY), CUDA_ERROR_STREAM_CAPTURE_IMPLICIT);
    SAME(end(), RUINED);

    begin();
    SAME(cuEventRecord(event, capturing), 0);
    SAME(cuEventQuery(event), CUDA_ERROR_CAPTURED_EVENT);
    SAME(end(), RUINED);

    CUdeviceptr address = 0;
    set_mode(CU_STREAM_CAPTURE_MODE_GLOBAL);
    begin();
    SAME(cuMemAlloc(&address, MIB), CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
    SAME(end(), RUINED);
}

static void start(void)
{
    context = device_start(0);
    blocking = new_stream(CU_STREAM_DEFAULT);
    independent = new_stream(CU_STREAM_NON_BLOCKING);
    event = new_event(CU_EVENT_DISABLE_TIMING);
    device = allocate(KIND_DEVICE, KIB);
    pinned = device_alloc(KIND_PINNED, KIB);
    set_mode(CU_STREAM_CAPTURE_MODE_RELAXED);
}

static void per_thread_stream(void)
{
    start();
    capturing = CU_STREAM_PER_THREAD;
    check_harmless_calls();
    check_ruinous_calls();
}

static void blocking_stream(void)
{
    start();
    capturing = new_stream(CU_STREAM_DEFAULT);
    check_harmless_calls();
    check_ruinous_calls();
}

static void non_blocking_stream(void)
{
    start();
    capturing = independent;
    begin();
    SAME(status_of(CU_STREAM_LEGACY), CU_STREAM_CAPTURE_STATUS_NONE);
    SAME(cuEventRecord(event, CU_STREAM_LEGACY), 0);
    SAME(end(), 0);

    begin();
    SAME(cuCtxRecordEvent(context, event), CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
    SAME(end(), RUINED);
}

int main(void)
{
    static const struct scenario scenarios[] = {{"per-thread stream", per_thread_stream},
                                                {"blocking stream", blocking_stream},
                                                {"non-blocking stream", non_blocking_stream}};
    return run_scenarios(scenarios, LENGTH(scenarios));
}
