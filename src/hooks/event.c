/* A process that opens its own event's handle gets that very event, and only the last of the destroys is real. */
#include "hooks/event.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>

#include "base/report.h"
#include "base/table.h"
#include "cuda/driver.h"
#include "hooks/explain.h"
#include "hooks/live_contexts.h"

struct exported {
    CUevent event;
    CUipcEventHandle handle;
    struct context context; /* current at the export, if any was */
    size_t opens;
    UT_hash_handle hh, by_handle;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct exported *events, *handles;

/* Most programs export no event, and their destroys take no lock. */
static atomic_bool any_exported;

static void forget(struct exported *entry)
{
    HASH_DELETE(hh, events, entry);
    if (entry->by_handle.tbl)
        HASH_DELETE(by_handle, handles, entry);
    free(entry);
}

static void remember(CUevent event, const CUipcEventHandle *handle)
{
    struct exported *entry = calloc(1, sizeof *entry);
    if (!entry)
        return;
    *entry = (struct exported){.event = event, .handle = *handle, .context = context_current()};
    HASH_ADD_PTR(events, event, entry);
    if (!TABLE_ADDED(entry)) {
        free(entry);
        return;
    }
    HASH_ADD(by_handle, handles, handle, sizeof *handle, entry);
    any_exported = true;
}

/* An event that went with its context was never destroyed, and another may have its address by now. */
static bool alive(const struct exported *entry)
{
    CUipcEventHandle again = {0};
    if (entry->context.handle && !context_alive(entry->context))
        return false;
    if (entry->context.id != 0)
        return true;
    struct context_scope scope;
    bool entered = context_enter_alive(entry->context, &scope);
    CUresult result = driver.cuIpcGetEventHandle(&again, entry->event);
    if (entered)
        context_leave(&scope);
    return result == CUDA_SUCCESS && memcmp(&again, &entry->handle, sizeof again) == 0;
}

CUresult event_export(event_export_function *next, CUipcEventHandle *handle, CUevent event)
{
    CUipcEventHandle written = {0};
    CUresult result = next(handle ? &written : NULL, event);
    if (result != CUDA_SUCCESS || !handle)
        return explain(HOOK_EVENT_EXPORT, result, CAUSE_UNKNOWN);

    struct exported *entry;
    pthread_mutex_lock(&lock);
    HASH_FIND_PTR(events, &event, entry);
    bool known = entry && alive(entry);
    if (entry && !known)
        forget(entry);
    if (!known)
        remember(event, &written);
    pthread_mutex_unlock(&lock);
    *handle = written;
    return result;
}

/* The driver crashes when a stream of another context waits for an event that has been exported. */
static bool open_own(CUevent *event, const CUipcEventHandle *handle, enum cause *cause)
{
    CUcontext current = context_current().handle;
    struct exported *entry;
    pthread_mutex_lock(&lock);
    HASH_FIND(by_handle, handles, handle, sizeof *handle, entry);
    bool opened = entry && alive(entry);
    if (opened && current && entry->context.handle && current != entry->context.handle) {
        opened = false;
        *cause = CAUSE_OWN_EVENT_ELSEWHERE;
    }
    if (opened) {
        entry->opens++;
        *event = entry->event;
    }
    pthread_mutex_unlock(&lock);
    return opened;
}

CUresult event_open(event_open_function *next, CUevent *event, const CUipcEventHandle *handle)
{
    enum cause cause = CAUSE_UNKNOWN;
    CUresult result = next(event, *handle);
    if (event && explain_is_refusal(result) && open_own(event, handle, &cause)) {
        report_repair("ipc_own_event");
        return CUDA_SUCCESS;
    }
    struct context_scope scope;
    if (context_enter_only(result, &scope)) {
        result = next(event, *handle);
        context_leave(&scope);
        if (result == CUDA_SUCCESS)
            report_repair("ipc_no_context");
    }
    return explain(HOOK_EVENT_OPEN, result, cause);
}

CUresult event_destroy(event_destroy_function *next, CUevent event)
{
    if (!any_exported)
        return next(event);

    struct exported *entry;
    pthread_mutex_lock(&lock);
    HASH_FIND_PTR(events, &event, entry);
    bool absorbed = entry && entry->opens > 0 && alive(entry);
    if (absorbed)
        entry->opens--;
    else if (entry)
        forget(entry);
    pthread_mutex_unlock(&lock);
    return absorbed ? CUDA_SUCCESS : next(event);
}
