#include "cuda/idle.h"

#include "base/settings.h"
#include "cuda/cuda_context_state.h"
#include "cuda/driver.h"
#include "cuda/fence.h"
#include "cuda/submission.h"

static _Thread_local bool never_idle;

/* The primary context's answer covers its green ones, whose handles may be stale. */
bool cuda_idle_by(struct cuda_context *cuda, uint64_t deadline)
{
    struct context_scope scope;
    if (cuda->owner != cuda->context.handle || !cuda_alive(cuda))
        return true;
    if (!settings_get()->hooks) /* no capture is seen then, and asking the whole context would ruin one */
        return fence_default_streams_idle(cuda, deadline);
    if (cuda_enter(cuda, &scope) != STATUS_OK)
        return false;
    CUevent event = atomic_exchange(&cuda->idle_event, NULL);
    CUresult result = context_poll_idle(cuda->context.handle, &event, deadline);
    if ((event = atomic_exchange(&cuda->idle_event, event)))
        driver.cuEventDestroy(event);
    if (result == CUDA_SUCCESS && driver.cuCtxRecordEvent && !scope.pushed)
        fence_note_idle(cuda);
    context_leave(&scope);
    return result == CUDA_SUCCESS || (result == CUDA_ERROR_NOT_SUPPORTED && fence_default_streams_idle(cuda, deadline));
}

bool cuda_idle(struct cuda_context *cuda)
{
    return !never_idle && cuda_idle_by(cuda, 0);
}

bool cuda_sees_every_stream(void)
{
    return settings_get()->hooks && driver.cuCtxGetId;
}

/* A count of 0 may mean that the hooks see nothing. */
bool cuda_idle_but_for_shim(struct cuda_context *cuda)
{
    uint64_t ended = submissions_ended();
    if (!never_idle && ended && cuda->idle_at == ended && submissions_begun() == ended)
        return true;
    if (!cuda_sees_every_stream() || !cuda_idle(cuda))
        return false;
    cuda->idle_at = ended;
    submissions_note_over(cuda->context.handle, ALL_STREAMS, ended);
    return true;
}

static bool all_idle(void)
{
    for (struct cuda_context *cuda = cuda_first(); cuda; cuda = cuda->next)
        if (!cuda_idle_by(cuda, 0))
            return false;
    return true;
}

/* The thread may have found a context alive earlier in this visit, and that no longer counts. */
bool cuda_pause_anyway(struct cuda_context *cuda)
{
    if (!context_defer_endings())
        return false;
    cuda_doubt_alive();
    uint64_t ended = submissions_ended();
    if ((cuda ? cuda_idle_by(cuda, 0) : all_idle()) && submissions_hold()) {
        if (submissions_begun() == ended)
            return true;
        submissions_release();
    }
    context_allow_endings();
    return false;
}

bool cuda_pause(struct cuda_context *cuda)
{
    return !never_idle && cuda_pause_anyway(cuda);
}

void cuda_resume(void)
{
    submissions_release();
    context_allow_endings();
}

void cuda_never_idle(void)
{
    never_idle = true;
}
