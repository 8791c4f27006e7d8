#include "sim/call.h"

#include <errno.h>
#include <fnmatch.h>
#include <string.h>

#include "sim/context.h"
#include "sim/faults.h"
#include "sim/queue.h"

pthread_mutex_t driver_lock = PTHREAD_MUTEX_INITIALIZER;
long long counters[SIMCUDA_COUNTERS];
CUresult driver_state = CUDA_ERROR_NOT_INITIALIZED;
_Thread_local bool in_host_function;

static struct tally *tallies;
static simcuda_verdict *_Atomic test_judge;

static _Thread_local struct {
    const void *caller;
    bool per_thread;
} forwarded;

void call_forward(const void *caller, bool per_thread)
{
    if (!forwarded.caller)
        forwarded.caller = caller;
    forwarded.per_thread |= per_thread;
}

struct call call_begin(struct tally *tally, const char *function, enum need need, const void *caller)
{
    struct call call = {.per_thread = forwarded.per_thread, .saved_errno = errno};
    caller = forwarded.caller ? forwarded.caller : caller;
    const char *library = faults_library(caller);
    simcuda_verdict *judge = test_judge;
    CUresult verdict = judge ? (CUresult)judge(function, caller) : CUDA_SUCCESS;
    forwarded.caller = NULL;
    forwarded.per_thread = false;

    pthread_mutex_lock(&driver_lock);
    if (driver_state == CUDA_SUCCESS)
        queue_step_residents();
    if (tally->calls++ == 0) {
        memcpy(tally->function, function, strcspn(function, "_"));
        tally->next = tallies;
        tallies = tally;
    }
    call.error = verdict ? verdict : faults_apply(tally->function, library);
    if (!call.error && need >= NEED_INIT)
        call.error = in_host_function ? CUDA_ERROR_NOT_PERMITTED : driver_state;
    if (!call.error && need == NEED_CONTEXT)
        call.error = context_current(&call.context);
    return call;
}

void call_end(const struct call *call)
{
    pthread_mutex_unlock(&driver_lock);
    errno = call->saved_errno;
}

void simcuda_judge(simcuda_verdict *judge)
{
    test_judge = judge;
}

long long simcuda_count(enum simcuda_counter counter)
{
    pthread_mutex_lock(&driver_lock);
    long long count = counters[counter];
    pthread_mutex_unlock(&driver_lock);
    return count;
}

long long simcuda_calls(const char *function)
{
    long long calls = 0;
    pthread_mutex_lock(&driver_lock);
    for (const struct tally *tally = tallies; tally; tally = tally->next)
        if (fnmatch(function, tally->function, 0) == 0)
            calls += tally->calls;
    pthread_mutex_unlock(&driver_lock);
    return calls;
}
