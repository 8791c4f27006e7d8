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
    struct registration *registration = registration_add(range, flags);
    if (registration)
        registration->pin = registration_new_pin(range, false);
}

static bool share_pin(struct range range, unsigned flags, enum cause *cause)
{
    struct registration *registration = registration_add(range, flags);
    if (!registration)
        return false;
    if (!repin_join(registration, cause)) {
        registration_remove(registration);
        return false;
    }
    report_repair("register_overlap");
    return true;
}

static bool leave_pageable(struct range range, unsigned flags)
{
    pthread_mutex_lock(&lock);
    bool noted = registration_add(range, flags) != NULL;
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

    if (result != CUDA_SUCCESS && cause == CAUSE_UNKNOWN && pin_fallback_allowed(result, range, flags, &cause) &&
        leave_pageable(range, flags))
        return CUDA_SUCCESS;
    return explain(HOOK_REGISTER, result, cause);
}

/* Whether an equal registration keeps `undone` pinned. A program that ignored error 712 does not expect that. */
static bool outlived_by_twin(struct range undone)
{
    const struct registration *twin = registration_to_undo(undone.start);
    return twin && registration_pinned(twin) && twin->range.end == undone.end;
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
    struct registration *registration = registration_to_undo((uintptr_t)start);
    if (registration && registration->pin.shared)
        result = repin_leave(registration);
    else if (!registration || registration_pinned(registration))
        result = next(start);
    struct range undone = {0};
    if (registration && result == CUDA_SUCCESS) {
        undone = registration->range;
        registration_remove(registration);
    }
    bool outlived = undone.end && outlived_by_twin(undone);
    pthread_mutex_unlock(&lock);
    if (outlived)
        warn_of_twin(undone);
    return explain(HOOK_UNREGISTER, result, CAUSE_UNKNOWN);
}
