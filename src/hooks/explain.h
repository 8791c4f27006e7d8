/* The message for a hooked call that failed and could not be repaired. */
#ifndef GPUFERRY_HOOKS_EXPLAIN_H
#define GPUFERRY_HOOKS_EXPLAIN_H

#include <stdbool.h>

#include "hooks/chain.h"

/* What a repair has found out beyond the return code. */
enum cause {
    CAUSE_UNKNOWN,
    CAUSE_NOT_DEVICE_MEMORY,
    CAUSE_MANAGED,
    CAUSE_POOL_OR_VMM,
    CAUSE_OWN_FREED,
    CAUSE_OWN_UNREACHABLE,
    CAUSE_OWN_EVENT_ELSEWHERE,
    CAUSE_OPEN_ELSEWHERE,
    CAUSE_NOT_HOST_RANGE,
    CAUSE_UNPINNABLE,
    CAUSE_UNPINNABLE_MAPPED,
    CAUSE_CANNOT_MERGE,
    CAUSE_GPU_BUSY,
    CAUSE_GRAPHS,
};

/*
 * Returns `result`, and prints a failure once per node and cause; one that the user cannot act on, only at log level
 * info. `hook` is the call's first version. The caller holds no lock, because finding the call site loads a library.
 */
CUresult explain(enum hook hook, CUresult result, enum cause cause);

/* Why the memory at `address` cannot be exported. */
enum cause explain_export(CUdeviceptr address);

/* Whether an open's `result` is the driver declining a handle or a context, as opposed to its being out of order. */
bool explain_is_refusal(CUresult result);

#endif
