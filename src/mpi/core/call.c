#include "mpi/core/call.h"

#include <errno.h>

#include "mpi/core/errhandler.h"

void (*_Atomic call_prologue)(const char *name);

/* A CUDA-aware MPI queries and waits for its own copies, which a graph capture forbids in any other mode. */
int call_relax_capture(void)
{
    int mode = CU_STREAM_CAPTURE_MODE_RELAXED;
    if (!driver.cuThreadExchangeStreamCaptureMode)
        return -1;
    driver.cuThreadExchangeStreamCaptureMode(&mode);
    return mode;
}

static inline void hand_back(const char *outer_name, int capture_mode)
{
    progress_hand_over();
    if (capture_mode >= 0)
        driver.cuThreadExchangeStreamCaptureMode(&capture_mode);
    engine_call_name = outer_name;
}

void call_abandon(const char *outer_name, unsigned long long visit, int capture_mode)
{
    driver_visit++;
    hand_back(outer_name, capture_mode);
    errhandler_drop_due(visit);
}

int call_finish(int rc, const char *outer_name, unsigned long long visit, int capture_mode)
{
    struct call call = {outer_name, visit, capture_mode};
    int saved_errno = errno;
    driver_visit++;
    if (!outer_name)
        CALL_RUN(call, progress_end_call());
    hand_back(outer_name, capture_mode);
    errno = saved_errno;
    return atomic_load_explicit(&errhandlers_due, memory_order_relaxed) ? errhandler_run_due(visit, rc) : rc;
}
