#include "hooks/register.h"

#include <pthread.h>

#include "base/report.h"
#include "hooks/overlap.h"
#include "hooks/pin_fallback.h"

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

static void note_pinned(struct range range, unsigned flags)
{
    struct registration *registration = registration_add(range, flags);
    if (registration)
        registration_note_pin(registration);
}

static bool accept_overlap(struct range range, unsigned flags, enum cause *cause)
{
    struct registration *registration = registration_add(range, flags);
    if (!registration)
        return false;
    if (!overlap_admit(registration, cause)) {
        registration_remove(registration);
        overlap_resume();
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
    CUresult result =
        overlap_meets_suspended(range) ? CUDA_ERROR_HOST_MEMORY_ALREADY_REGISTERED : next(start, bytes, flags);
    if (result == CUDA_SUCCESS)
        note_pinned(range, flags);
    else if (result == CUDA_ERROR_HOST_MEMORY_ALREADY_REGISTERED && accept_overlap(range, flags, &cause))
        result = CUDA_SUCCESS;
    pthread_mutex_unlock(&lock);

    if (result != CUDA_SUCCESS && cause == CAUSE_UNKNOWN && pin_fallback_allowed(result, range, flags, &cause) &&
        leave_pageable(range, flags))
        return CUDA_SUCCESS;
    return explain(HOOK_REGISTER, result, cause);
}

CUresult register_remove(unregister_function *next, void *start)
{
    pthread_mutex_lock(&lock);
    struct registration *registration = registration_to_undo((uintptr_t)start);
    CUresult result = !registration || registration->state == PIN_HELD ? next(start) : CUDA_SUCCESS;
    if (registration && result == CUDA_SUCCESS) {
        registration_remove(registration);
        overlap_resume();
    }
    pthread_mutex_unlock(&lock);
    return explain(HOOK_UNREGISTER, result, CAUSE_UNKNOWN);
}
