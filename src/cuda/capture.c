#include "cuda/capture.h"

#include <sched.h>
#include <stdatomic.h>

#include "cuda/driver.h"

static atomic_int captures, context_calls;

void capture_announce(void)
{
    captures++;
    while (context_calls > 0)
        sched_yield();
}

/* A capture may end in sight of the hooks that began out of it. */
static void forget_one(void)
{
    int open = captures;
    while (open > 0 && !atomic_compare_exchange_weak(&captures, &open, open - 1))
        continue;
}

void capture_begun(CUresult result)
{
    if (result != CUDA_SUCCESS)
        forget_one();
}

void capture_ended(CUresult result)
{
    if (result == CUDA_SUCCESS || result == CUDA_ERROR_STREAM_CAPTURE_INVALIDATED ||
        result == CUDA_ERROR_STREAM_CAPTURE_UNJOINED)
        forget_one();
}

bool capture_is_open(void)
{
    return captures > 0;
}

CUresult capture_record_context(CUcontext context, CUevent event)
{
    context_calls++;
    CUresult result = captures > 0 ? CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED : driver.cuCtxRecordEvent(context, event);
    context_calls--;
    return result;
}

CUresult capture_synchronize_context(void)
{
    context_calls++;
    CUresult result = captures > 0 ? CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED : driver.cuCtxSynchronize();
    context_calls--;
    return result;
}
