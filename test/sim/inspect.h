/* What a test may ask of the simulated driver. The symbols are weak, so the same binary runs on the real driver, where
 * they are null: call them only if device_simulated(). All figures are for the calling process. */
#ifndef GPUFERRY_SIM_INSPECT_H
#define GPUFERRY_SIM_INSPECT_H

#include <stdbool.h>

#define SIMCUDA_EXPORT __attribute__((weak, visibility("default")))

enum simcuda_counter {
    /* Alive now. */
    SIMCUDA_ALLOCATIONS,   /* device, managed and pool allocations */
    SIMCUDA_DEVICE_BYTES,  /* their size */
    SIMCUDA_MAPPINGS,      /* opened IPC memory handles, each counted once */
    SIMCUDA_REGISTRATIONS, /* registered host ranges */
    SIMCUDA_PINNED_BYTES,  /* allocated and registered */
    SIMCUDA_CONTEXTS,
    SIMCUDA_STREAMS, /* not counting default streams */
    SIMCUDA_EVENTS,
    SIMCUDA_PENDING, /* operations queued and not yet run */
    /* Totals so far. */
    SIMCUDA_COPIES, /* of any shape, by any function */
    SIMCUDA_COPIED_BYTES,
    SIMCUDA_TWO_ROW_UPLOADS,    /* the way round a context switch */
    SIMCUDA_CONTEXT_SWITCHES,   /* operations that would cost one on a time-sliced GPU */
    SIMCUDA_STALE_HANDLES,      /* uses of a destroyed context, event or module; the real driver may crash */
    SIMCUDA_WAITER_REDUCTIONS,  /* reductions that the shim's waiter has made */
    SIMCUDA_WAITER_COPIES,      /* and its orders of copies */
    SIMCUDA_WAITER_ENCLOSED,    /* those of them that brought their data along */
    SIMCUDA_WAITER_DOWNLOADS,   /* and its downloads */
    SIMCUDA_WAITER_CORRECTIONS, /* those of them whose data changed before their fence had passed */
    SIMCUDA_COUNTERS
};

SIMCUDA_EXPORT long long simcuda_count(enum simcuda_counter counter);

/* Calls so far, failed ones too. `function` has no version or stream suffix ("cuMemAlloc") and may be a shell pattern
 * ("cuMemcpy*"). */
SIMCUDA_EXPORT long long simcuda_calls(const char *function);

/* Replaces the rules that SIMCUDA_FAIL gave (see docs/dev/simulator.md), and counts from now. "" removes them all. */
SIMCUDA_EXPORT void simcuda_fail(const char *rules);

/* While the cores are `taken`, as by a kernel that fills the GPU, a waiter for moves does not start. */
SIMCUDA_EXPORT void simcuda_take_cores(bool taken);

/* From now on `judge` is asked first about each call, with its return address, and fails it by returning a code. */
typedef int simcuda_verdict(const char *function, const void *caller);
SIMCUDA_EXPORT void simcuda_judge(simcuda_verdict *judge);

#endif
