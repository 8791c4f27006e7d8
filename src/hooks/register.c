#include "hooks/register.h"

#include <pthread.h>

#include "base/report.h"
#include "hooks/caller.h"
#include "hooks/pin_fallback.h"
#include "hooks/repin.h"

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

static void note_pinned(struct range range, unsigned flags, bool by_mpi)
{
    struct registration *registration = registration_add(range, flags, by_mpi);
    if (registration)
        registration->pin = registration_new_pin(range, false);
}

static bool share_pin(struct range range, unsigned flags, bool by_mpi, enum cause *cause)
{
    struct registration *registration = registration_add(range, flags, by_mpi);
    if (!registration)
        return false;
    if (!repin_join(registration, cause)) {
        registration_remove(registration);
        return false;
    }
    report_repair("register_overlap");
    return true;
}

static bool leave_pageable(struct range range, unsigned flags, bool by_mpi)
{
    pthread_mutex_lock(&lock);
    bool noted = registration_add(range, flags, by_mpi) != NULL;
    pthread_mutex_unlock(&lock);
    if (noted)
        report_repair("register_unpinnable");
    return noted;
}

CUresult register_add(register_function *next, void *start, size_t bytes, unsigned flags)
{
    struct range range = {(uintptr_t)start, (uintptr_t)start + bytes};
    enum cause cause = CAUSE_UNKNOWN;
    bool by_mpi = caller_is_mpi();

    pthread_mutex_lock(&lock);
    CUresult result = next(start, bytes, flags);
    if (result == CUDA_SUCCESS)
        note_pinned(range, flags, by_mpi);
    else if (result == CUDA_ERROR_HOST_MEMORY_ALREADY_REGISTERED && share_pin(range, flags, by_mpi, &cause))
        result = CUDA_SUCCESS;
    pthread_mutex_unlock(&lock);

    if (result != CUDA_SUCCESS && cause == CAUSE_UNKNOWN && pin_fallback_allowed(result, range, flags, &cause) &&
        leave_pageable(range, flags, by_mpi))
        return CUDA_SUCCESS;
    return explain(HOOK_REGISTER, result, cause);
}

CUresult register_remove(unregister_function *next, void *start)
{
    CUresult result = CUDA_SUCCESS;
    bool by_mpi = caller_is_mpi();
    pthread_mutex_lock(&lock);
    struct registration *registration = registration_to_undo((uintptr_t)start, by_mpi);
    bool has_own = registration && registration->by_mpi == by_mpi;
    if (!has_own && !by_mpi && registration_undo_lapsed((uintptr_t)start))
        registration = NULL;
    else if (registration && registration->pin.shared)
        result = repin_leave(registration);
    else if (!registration || registration_pinned(registration))
        result = next(start);
    if (registration && result == CUDA_SUCCESS)
        registration_remove(registration);
    pthread_mutex_unlock(&lock);
    return explain(HOOK_UNREGISTER, result, CAUSE_UNKNOWN);
}
