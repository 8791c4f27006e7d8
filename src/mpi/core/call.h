/* What every interposed call does on its way in and out. */
#ifndef GPUFERRY_MPI_CORE_CALL_H
#define GPUFERRY_MPI_CORE_CALL_H

#include <errno.h>
#include <stdatomic.h>

#include "cuda/cuda_context.h"
#include "cuda/driver.h"
#include "loader/engine.h"
#include "mpi/core/errhandler.h"
#include "mpi/core/progress.h"

struct call {
    const char *name;
};

/* Returns the call that this one is nested in, through a callback. */
static inline struct call call_enter(const char *name)
{
    struct call outer = {engine_call_name};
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
    engine_call_name = outer.name;
    if (cuda_in_use() && !outer.name && errhandler_due)
        errhandler_run_due();
    return rc;
}

#endif
