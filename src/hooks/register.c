#include "hooks/register.h"

#include <pthread.h>

#include "base/message.h"
#include "base/once.h"
#include "base/report.h"
#include "hooks/pin_fallback.h"
#include "hooks/repin.h"

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

static void note_pinned(struct range range, unsigned flags)
{
    struct claim *claim = claim_add(range, flags);
    if (claim)
        claim->pin = claim_new_pin(range, false);
}

static bool share_pin(struct range range, unsigned flags, enum cause *cause)
{
    struct claim *claim = claim_add(range, flags);
    if (!claim)
        return false;
    if (!repin_join(claim, cause)) {
        claim_remove(claim);
        return false;
    }
    report_repair("register_overlap");
    return true;
}

static bool leave_pageable(struct range range, unsigned flags)
{
    pthread_mutex_lock(&lock);
    bool noted = claim_add(range, flags) != NULL;
    pthread_mutex_unlock(&lock);
    if (noted)
        report_repair("register_unpinnable");
    return noted;
}

CUresult register_add(register_function *next, void *start, size_t bytes, unsigned flags)
{
    struct range range = {(uintptr_t)start, (uintptr_t)start + bytes};
    enum cause cause = CAUSE_UNKNOWN;

    pthread_mutex_lock(&lock);
    CUresult result = next(start, bytes, flags);
    if (result == CUDA_SUCCESS)
        note_pinned(range, flags);
    else if (result == CUDA_ERROR_HOST_MEMORY_ALREADY_REGISTERED && share_pin(range, flags, &cause))
        result = CUDA_SUCCESS;
    pthread_mutex_unlock(&lock);

    if (result != CUDA_SUCCESS && cause == CAUSE_UNKNOWN && forgive(result, range, flags, &cause) &&
        leave_pageable(range, flags))
        return CUDA_SUCCESS;
    return explain(HOOK_REGISTER, result, cause);
}

/* Whether an equal claim keeps `undone` pinned. A program that ignored error 712 does not expect that. */
static bool outlived_by_twin(struct range undone)
{
    const struct claim *twin = claim_to_undo(undone.start);
    return twin && claim_pinned(twin) && twin->range.end == undone.end;
}

static void warn_of_twin(struct range range)
{
    if (once_per_node("pin outlives unregister"))
        message_log(
            LOG_WARN,
            "%zu bytes at %p were registered more than once, and stay pinned until each registration is undone. "
            "If the program frees them sooner, later copies at that address are wrong: set GPUFERRY_HOOKS=off.",
            range.end - range.start, (void *)range.start);
}

CUresult register_remove(unregister_function *next, void *start)
{
    CUresult result = CUDA_SUCCESS;
    pthread_mutex_lock(&lock);
    struct claim *claim = claim_to_undo((uintptr_t)start);
    if (claim && claim->pin.shared)
        result = repin_leave(claim);
    else if (!claim || claim_pinned(claim))
        result = next(start);
    struct range undone = {0};
    if (claim && result == CUDA_SUCCESS) {
        undone = claim->range;
        claim_remove(claim);
    }
    bool outlived = undone.end && outlived_by_twin(undone);
    pthread_mutex_unlock(&lock);
    if (outlived)
        warn_of_twin(undone);
    return explain(HOOK_UNREGISTER, result, CAUSE_UNKNOWN);
}
