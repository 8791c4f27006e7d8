/* What every interposed call does on its way in and out. A dormant rank gets no further than the inline parts. */
#ifndef GPUFERRY_MPI_CORE_CALL_H
#define GPUFERRY_MPI_CORE_CALL_H

#include <stdatomic.h>
#include <stdbool.h>

#include "cuda/cuda_context.h"
#include "cuda/driver.h"
#include "loader/engine.h"
#include "mpi/core/progress.h"
#include "mpi/core/recovery.h"
#include "mpi/route/route.h"

struct call {
    const char *outer_name;   /* of the call that this one is nested in, through a callback */
    unsigned long long visit; /* 0 if it began before CUDA was in use, when no visit is counted */
    int capture_mode;         /* to put back, or -1 */
};

int call_relax_capture(void);

/* Unless NULL, it comes first in every call. */
extern void (*_Atomic call_prologue)(const char *name);

/* These two take the fields of a call one by one, so that it need not be in memory. */
int call_finish(int rc, const char *outer_name, unsigned long long visit, int capture_mode);
void call_abandon(const char *outer_name, unsigned long long visit, int capture_mode);

struct call_guard {
    struct call call;
    bool running;
};

static inline __attribute__((always_inline)) void call_undo(const struct call_guard *guard)
{
    if (guard->running)
        call_abandon(guard->call.outer_name, guard->call.visit, guard->call.capture_mode);
}

/*
 * Runs a statement between call_enter and call_leave, and ends the call if an exception leaves it. UNDO_IF_THROWN
 * would make every call store its fields.
 */
#define CALL_RUN(entered, ...)                                                                                         \
    do {                                                                                                               \
        struct call_guard guard __attribute__((cleanup(call_undo))) = {entered, true};                                 \
        __VA_ARGS__;                                                                                                   \
        guard.running = false;                                                                                         \
    } while (0)

static inline __attribute__((always_inline)) struct call call_enter(const char *name)
{
    struct call call = {engine_call_name, 0, -1};
    engine_call_name = name;
    if (__builtin_expect(cuda_in_use(), 0)) {
        call.visit = ++driver_visit;
        call.capture_mode = route_prefers_direct() ? call_relax_capture() : -1;
        void (*prologue)(const char *) = atomic_load_explicit(&call_prologue, memory_order_relaxed);
        if (prologue)
            prologue(name);
    }
    return call;
}

static inline __attribute__((always_inline)) int call_leave(struct call call, int rc)
{
    if (__builtin_expect(rc != MPI_SUCCESS, 0))
        rc = recovery_result(rc);
    if (cuda_in_use() || atomic_load_explicit(&progress_chores, memory_order_relaxed))
        return call_finish(rc, call.outer_name, call.visit, call.capture_mode);
    engine_call_name = call.outer_name;
    return rc;
}

#endif
