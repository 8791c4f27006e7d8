#include "cuda/context.h"

#include <errno.h>

#include "base/clock.h"
#include "cuda/capture.h"
#include "cuda/driver.h"

struct context context_identify(CUcontext handle)
{
    struct context context = {handle, 0};
    if (handle && driver.cuCtxGetId && driver.cuCtxGetId(handle, &context.id) != CUDA_SUCCESS)
        context.id = 0;
    return context;
}

struct context context_current(void)
{
    CUcontext handle = NULL;
    return context_identify(driver.cuCtxGetCurrent(&handle) == CUDA_SUCCESS ? handle : NULL);
}

CUcontext context_primary(int ordinal)
{
    CUdevice device;
    CUcontext primary = NULL;
    unsigned flags = 0;
    int active = 0;
    if (driver.cuDeviceGet(&device, ordinal) != CUDA_SUCCESS ||
        driver.cuDevicePrimaryCtxGetState(device, &flags, &active) != CUDA_SUCCESS || !active ||
        driver.cuDevicePrimaryCtxRetain(&primary, device) != CUDA_SUCCESS)
        return NULL;
    driver.cuDevicePrimaryCtxRelease(device);
    return primary;
}

/* Outside the relaxed mode, waiting or allocating would break a graph capture that another thread has under way. */
static void exchange_capture_mode(int *mode)
{
    if (driver.cuThreadExchangeStreamCaptureMode)
        driver.cuThreadExchangeStreamCaptureMode(mode);
}

CUresult context_enter(CUcontext handle, struct context_scope *scope)
{
    *scope = (struct context_scope){.capture_mode = CU_STREAM_CAPTURE_MODE_RELAXED, .saved_errno = errno};
    CUcontext current = NULL;
    scope->pushed = driver.cuCtxGetCurrent(&current) != CUDA_SUCCESS || current != handle;
    CUresult result = scope->pushed ? driver.cuCtxPushCurrent(handle) : CUDA_SUCCESS;
    if (result == CUDA_SUCCESS)
        exchange_capture_mode(&scope->capture_mode);
    return result;
}

void context_leave(struct context_scope *scope)
{
    exchange_capture_mode(&scope->capture_mode);
    CUcontext popped;
    if (scope->pushed)
        driver.cuCtxPopCurrent(&popped);
    errno = scope->saved_errno;
}

CUresult context_poll_idle(CUcontext current, uint64_t deadline)
{
    CUevent event = NULL;
    CUresult result =
        driver.cuCtxRecordEvent ? driver.cuEventCreate(&event, CU_EVENT_DISABLE_TIMING) : CUDA_ERROR_NOT_SUPPORTED;
    if (result != CUDA_SUCCESS)
        return result;
    result = capture_record_context(current, event);
    if (result == CUDA_SUCCESS) {
        while (driver.cuEventQuery(event) == CUDA_ERROR_NOT_READY && clock_now() < deadline)
            nanosleep(&(struct timespec){.tv_nsec = 50 * MICROSECOND}, NULL);
        result = driver.cuEventQuery(event);
    }
    driver.cuEventDestroy(event);
    return result;
}
