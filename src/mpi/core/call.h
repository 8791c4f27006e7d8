/* What every interposed call does on its way in and out. */
#ifndef GPUFERRY_MPI_CORE_CALL_H
#define GPUFERRY_MPI_CORE_CALL_H

#include <errno.h>
#include <stdatomic.h>

#include "cuda/cuda_context.h"
#include "cuda/driver.h"
#include "loader/engine.h"
#include "mpi/core/progress.h"
#include "mpi/route/route.h"

struct call {
    const char *name;
    int capture_mode; /* to put back, or -1 */
};

/* Returns the call that this one is nested in, through a callback. */
static inline struct call call_enter(const char *name)
{
    struct call outer = {engine_call_name, -1};

    /* A CUDA-aware MPI queries and waits for its own copies, which a graph capture forbids in any other mode. */
    if (cuda_in_use() && route_prefers_direct() && driver.cuThreadExchangeStreamCaptureMode) {
        outer.capture_mode = CU_STREAM_CAPTURE_MODE_RELAXED;
        driver.cuThreadExchangeStreamCaptureMode(&outer.capture_mode);
    }
    engine_call_name = name;
    driver_visit++;
    return outer;
}

static inline int call_leave(struct call outer, int rc)
{
    driver_visit++;
    if (cuda_in_use() || atomic_load_explicit(&progress_chores, memory_order_relaxed)) {
        int saved_errno = errno;
        if (!outer.name)
            progress_end_call();
        progress_hand_over();
        errno = saved_errno;
    }
    if (outer.capture_mode >= 0)
        driver.cuThreadExchangeStreamCaptureMode(&outer.capture_mode);
    engine_call_name = outer.name;
    return rc;
}

#endif
