/*
 * Whatever is queued on a blocking stream, even an event, follows earlier work on the legacy stream. The per-thread
 * default stream is blocking, so one event there stands for both. The legacy stream itself is the last resort: an event
 * on it also follows every blocking stream, and breaks a graph capture on any of them.
 *
 * Recording an event is cheap, but being told that one has passed takes the driver over a microsecond. So a fence is
 * asked about only when its transfer is ready to move, and one answer about the newest event serves all before it.
 * The transfers that one call starts share an event.
 */
#include "cuda/fence.h"

#include <sched.h>
#include <stdlib.h>

#include "base/clock.h"
#include "base/report.h"
#include "base/settings.h"
#include "cuda/capture.h"
#include "cuda/cuda_context_state.h"
#include "cuda/driver.h"

struct fence_event {
    struct fence_event *next;
    struct cuda_context *cuda;
    CUevent event;
    uint64_t serial;
    uint64_t recorder;         /* the thread, if it is on its own stream; else 0 */
    unsigned long long visit;  /* of that thread, if this is the first event of a fence_add; else 0 */
    int users;                 /* the fences that end in it; under the context's lock */
    struct fence_limit *limit; /* unless NULL, it counts as passed from `deadline` on */
    uint64_t deadline;
};

_Thread_local struct fence_limit *fence_limit;
atomic_uint fence_limits_reached;

/* The context in which this thread has waited for that work, since it last ran the application's code. */
static _Thread_local struct clearance {
    unsigned long long visit;
    const struct cuda_context *cuda;
} clear;

/* Never 0, and never another thread's, even one that has ended. */
static uint64_t this_thread(void)
{
    static _Atomic uint64_t threads;
    static _Thread_local uint64_t number;
    return number ? number : (number = ++threads);
}

void fence_note_idle(const struct cuda_context *cuda)
{
    clear = (struct clearance){driver_visit, cuda};
}

bool fence_lacks_own_stream(CUresult result)
{
    return result == CUDA_ERROR_OUT_OF_MEMORY || result == CUDA_ERROR_INVALID_HANDLE;
}

static enum status record_on_blocking_stream(struct cuda_context *cuda, CUevent event, CUevent behind)
{
    CUstream stream = cuda->blocking_stream;
    enum status status = stream ? STATUS_OK : DRIVER(cuStreamCreate, &stream, CU_STREAM_DEFAULT);
    if (status == STATUS_OK)
        cuda->blocking_stream = stream;
    if (status == STATUS_OK && behind)
        status = DRIVER(cuStreamWaitEvent, stream, behind, 0);
    return status == STATUS_OK ? DRIVER(cuEventRecord, event, stream) : status;
}

/*
 * The per-thread stream cannot be used while it captures a graph, and cannot be made on a full GPU. A green context
 * has none, and its streams do not follow the legacy one.
 */
static enum status record_default_streams(struct cuda_context *cuda, CUevent event, uint64_t *recorder)
{
    int capturing = 0;
    CUresult result = driver.cuStreamIsCapturing(CU_STREAM_PER_THREAD, &capturing);
    if (result == CUDA_SUCCESS && capturing)
        return record_on_blocking_stream(cuda, event, capture_earlier_work());
    if (result == CUDA_SUCCESS)
        result = driver.cuEventRecord(event, CU_STREAM_PER_THREAD);
    *recorder = result == CUDA_SUCCESS ? this_thread() : 0;
    if (!fence_lacks_own_stream(result))
        return driver_check("cuEventRecord", result);
    if (result == CUDA_ERROR_OUT_OF_MEMORY && record_on_blocking_stream(cuda, event, NULL) == STATUS_OK)
        return STATUS_OK;
    return DRIVER(cuEventRecord, event, CU_STREAM_LEGACY);
}

/* The next four functions are called with the context's lock. */
static enum status take_event(struct cuda_context *cuda, struct fence_event **noted)
{
    if ((*noted = cuda->spare_events)) {
        cuda->spare_events = (*noted)->next;
        cuda->spare_count--;
    } else {
        if (!(*noted = malloc(sizeof **noted)))
            return status_no_memory("a note of the GPU's pending work");
        enum status status = DRIVER(cuEventCreate, &(*noted)->event, CU_EVENT_DISABLE_TIMING);
        if (status != STATUS_OK) {
            free(*noted);
            return status;
        }
    }
    cuda->events_out++;
    return STATUS_OK;
}

static void give_event(struct fence_event *noted, bool alive)
{
    struct cuda_context *cuda = noted->cuda;
    cuda->events_out--;
    if (cuda->newest == noted)
        cuda->newest = NULL;
    if (alive && cuda->spare_count < FENCE_EVENTS) {
        noted->next = cuda->spare_events;
        cuda->spare_events = noted;
        cuda->spare_count++;
        return;
    }
    if (alive)
        driver.cuEventDestroy(noted->event);
    free(noted);
}

static enum status record(struct fence *fence, struct cuda_context *cuda, bool every_stream, unsigned long long visit)
{
    struct fence_event *noted;
    enum status status = take_event(cuda, &noted);
    if (status != STATUS_OK)
        return status;
    *noted = (struct fence_event){
        .next = fence->events, .cuda = cuda, .event = noted->event, .visit = fence->events ? 0 : visit, .users = 1};
    status = every_stream ? driver_check("cuCtxRecordEvent", capture_record_context(cuda->context.handle, noted->event))
                          : record_default_streams(cuda, noted->event, &noted->recorder);
    if (status != STATUS_OK) {
        give_event(noted, true);
        return status;
    }
    noted->serial = ++cuda->recorded;
    if (!noted->recorder || noted->recorder != cuda->recorder)
        cuda->run_start = noted->serial;
    cuda->recorder = noted->recorder;
    fence->events = cuda->newest = noted;
    return STATUS_OK;
}

static void note_passed(struct cuda_context *cuda, uint64_t serial)
{
    if (serial > cuda->run_passed)
        atomic_store_explicit(&cuda->run_passed, serial, memory_order_release);
}

static bool is_of_this_visit(const struct fence_event *noted)
{
    return noted->visit && noted->visit == driver_visit && noted->recorder == this_thread();
}

static bool share_newest(struct fence *fence, struct cuda_context *cuda)
{
    spinlock_take(&cuda->lock);
    bool shares = !fence->events && cuda->newest && is_of_this_visit(cuda->newest);
    if (shares)
        (fence->events = cuda->newest)->users++;
    spinlock_drop(&cuda->lock);
    return shares;
}

struct findings {
    bool crowded; /* too many events are out */
    bool current; /* the context is the thread's */
};

/* Where the driver cannot record every stream, they are waited for. */
static enum status add_context(struct fence *fence, struct cuda_context *cuda, bool every_stream,
                               unsigned long long visit, struct findings *found)
{
    struct context_scope scope;
    enum status status = cuda_enter(cuda, &scope);
    if (status != STATUS_OK)
        return status;
    bool recordable = !every_stream || driver.cuCtxRecordEvent;
    spinlock_take(&cuda->lock);
    status = recordable ? record(fence, cuda, every_stream, visit) : STATUS_OK;
    found->crowded |= cuda->events_out >= FENCE_EVENTS;
    found->current = !scope.pushed;
    spinlock_drop(&cuda->lock);
    if (every_stream && (!recordable || status != STATUS_OK))
        status = DRIVER(cuCtxSynchronize);
    context_leave(&scope);
    return status;
}

/* A kernel in the thread's context can write to managed or peer memory of another. */
static enum status add_work(struct fence *fence, struct cuda_context *cuda, int sync)
{
    struct findings found = {0};
    if (sync == SYNC_NONE || (driver_visit && clear.visit == driver_visit && clear.cuda == cuda))
        return STATUS_OK;
    static _Thread_local unsigned long long latest_visit;
    bool shares = latest_visit == driver_visit && share_newest(fence, cuda);
    latest_visit = driver_visit;
    enum status status = shares ? STATUS_OK : add_context(fence, cuda, sync == SYNC_DEVICE, driver_visit, &found);
    struct cuda_context *own = NULL;
    if (status == STATUS_OK && !found.current && !cuda_is_current(cuda))
        status = cuda_of_thread(&own);
    if (own)
        status = add_context(fence, own, sync == SYNC_DEVICE, 0, &found);
    if (status == STATUS_OK && found.crowded)
        fence_passed(fence, &status);
    return status;
}

bool fence_can_follow_every_stream(void)
{
    return settings_get()->hooks && driver.cuCtxRecordEvent;
}

uint64_t fence_limit_deadline(const struct fence_limit *limit)
{
    return clock_now() + (limit->reached ? CHECK_PATIENCE_AFTERWARDS : CHECK_PATIENCE);
}

void fence_limit_reach(struct fence_limit *limit)
{
    if (!atomic_exchange(&limit->reached, true))
        fence_limits_reached++;
}

bool fence_add_every_stream(struct fence *fence, struct cuda_context *cuda)
{
    struct context_scope scope;
    if (capture_is_open() || cuda_enter(cuda, &scope) != STATUS_OK)
        return false;
    spinlock_take(&cuda->lock);
    bool recorded = record(fence, cuda, true, 0) == STATUS_OK;
    spinlock_drop(&cuda->lock);
    context_leave(&scope);
    return recorded;
}

/* The transfer does not depend on this, so a failure is none of its own. */
static void add_within_limit(struct fence *fence, struct cuda_context *cuda)
{
    if (!fence_add_every_stream(fence, cuda))
        return;
    fence->events->limit = fence_limit;
    fence->events->deadline = fence_limit_deadline(fence_limit);
}

static __attribute__((cold)) void add_other_streams(struct fence *fence, struct cuda_context *cuda)
{
    struct cuda_context *own = NULL;
    if (!fence_limit || !fence_can_follow_every_stream())
        return;
    add_within_limit(fence, cuda);
    if (cuda_of_context(cuda_live_context(), &own) == STATUS_OK && own && own != cuda)
        add_within_limit(fence, own);
}

enum status fence_add(struct fence *fence, struct cuda_context *cuda)
{
    const struct settings *settings = settings_get();
    enum status status = add_work(fence, cuda, settings->sync);
    if (settings->check && settings->sync != SYNC_DEVICE && status == STATUS_OK)
        add_other_streams(fence, cuda);
    return status;
}

enum status fence_add_default_streams(struct fence *fence, struct cuda_context *cuda)
{
    return add_context(fence, cuda, false, 0, &(struct findings){0});
}

static void remove_first(struct fence *fence, bool passed)
{
    struct fence_event *first = fence->events;
    struct cuda_context *cuda = first->cuda;
    bool alive = cuda_alive(cuda);
    if (passed && is_of_this_visit(first))
        fence_note_idle(cuda);
    if (fence->account)
        report_caught_up(fence->account);
    fence->events = first->next;
    spinlock_take(&cuda->lock);
    note_passed(cuda, passed ? first->serial : 0);
    if (--first->users == 0)
        give_event(first, alive);
    spinlock_drop(&cuda->lock);
}

/* Whether a later event of its run is known to have passed. A new run starts before any of its events can. */
static bool known_to_have_passed(const struct fence_event *noted)
{
    return noted->serial <= noted->cuda->run_passed && noted->serial >= noted->cuda->run_start;
}

static bool passes_with_the_newest(const struct fence_event *noted)
{
    struct cuda_context *cuda = noted->cuda;
    spinlock_take(&cuda->lock);
    if (noted->serial >= cuda->run_start && cuda->newest && cuda->newest != noted &&
        driver.cuEventQuery(cuda->newest->event) == CUDA_SUCCESS)
        note_passed(cuda, cuda->recorded);
    spinlock_drop(&cuda->lock);
    return known_to_have_passed(noted);
}

/* Only work that the driver has called unfinished is charged, and not the time that it takes to answer. */
static CUresult ask_and_charge(CUresult (*ask)(CUevent), CUevent event, struct account *account)
{
    CUresult result = driver.cuEventQuery(event);
    if (result != CUDA_ERROR_NOT_READY)
        return result;
    uint64_t from = report_start();
    if (ask != driver.cuEventQuery)
        result = ask(event);
    report_behind(account, from);
    return result;
}

static CUresult ask_within_limit(const struct fence_event *noted)
{
    CUresult result = driver.cuEventQuery(noted->event);
    if (result != CUDA_ERROR_NOT_READY || clock_now() < noted->deadline)
        return result;
    fence_limit_reach(noted->limit);
    return CUDA_SUCCESS;
}

/* `ask` is cuEventQuery or cuEventSynchronize. An event that fails stays, so that the fence never passes. The work of
 * a context that has ended is over. */
static bool pass(struct fence *fence, CUresult (*ask)(CUevent), const char *call, enum status *status)
{
    *status = STATUS_OK;
    while (fence->events && *status == STATUS_OK) {
        const struct fence_event *first = fence->events;
        if (known_to_have_passed(first) || !cuda_alive(first->cuda)) {
            remove_first(fence, false);
            continue;
        }
        struct context_scope scope;
        /* A green context may have been destroyed unseen, but its events are the primary context's. */
        if ((*status = driver_check("cuCtxPushCurrent", context_enter(first->cuda->owner, &scope))) != STATUS_OK)
            break;
        CUresult result = passes_with_the_newest(first) ? CUDA_SUCCESS
                          : first->limit                ? ask_within_limit(first)
                          : fence->account              ? ask_and_charge(ask, first->event, fence->account)
                                                        : ask(first->event);
        if (result == CUDA_SUCCESS)
            remove_first(fence, true);
        context_leave(&scope);
        if (result == CUDA_ERROR_NOT_READY)
            return false;
        *status = driver_check(call, result);
    }
    return true;
}

bool fence_passed(struct fence *fence, enum status *status)
{
    return pass(fence, driver.cuEventQuery, "cuEventQuery", status);
}

enum status fence_wait(struct fence *fence)
{
    enum status status;
    while (!pass(fence, driver.cuEventSynchronize, "cuEventSynchronize", &status))
        continue;
    return status;
}

enum status fence_await_for(struct cuda_context *cuda, struct account *account)
{
    struct fence fence = {.account = account};
    enum status status = fence_add(&fence, cuda);
    if (status == STATUS_OK && (status = fence_wait(&fence)) == STATUS_OK)
        fence_note_idle(cuda);
    fence_clear(&fence);
    return status;
}

/* The events that the thread has recorded on its own stream have passed too. */
void fence_note_download(struct cuda_context *cuda)
{
    fence_note_idle(cuda);
    spinlock_take(&cuda->lock);
    if (cuda->recorder == this_thread())
        note_passed(cuda, cuda->recorded);
    spinlock_drop(&cuda->lock);
}

/* Whatever goes wrong here is left for the copy to find. */
bool fence_passes_soon(struct cuda_context *cuda)
{
    CUevent event = atomic_exchange(&cuda->idle_event, NULL);
    if (!event && driver.cuEventCreate(&event, CU_EVENT_DISABLE_TIMING) != CUDA_SUCCESS)
        return false;
    CUresult result = driver.cuEventRecord(event, CU_STREAM_PER_THREAD);
    int questions = result == CUDA_SUCCESS ? WAITER_FENCE_QUESTIONS : 0;
    while (questions-- > 0 && (result = driver.cuEventQuery(event)) == CUDA_ERROR_NOT_READY)
        continue;
    if ((event = atomic_exchange(&cuda->idle_event, event)))
        driver.cuEventDestroy(event);
    return result == CUDA_SUCCESS;
}

void fence_clear(struct fence *fence)
{
    while (fence->events)
        remove_first(fence, false);
}

bool fence_passes_by(struct fence *fence, uint64_t deadline)
{
    enum status status;
    while (!fence_passed(fence, &status)) {
        if (!deadline || clock_now() >= deadline)
            return false;
        sched_yield();
    }
    return status == STATUS_OK;
}

bool fence_default_streams_idle(struct cuda_context *cuda, uint64_t deadline)
{
    struct fence fence = {0};
    bool idle = fence_add_default_streams(&fence, cuda) == STATUS_OK && fence_passes_by(&fence, deadline);
    fence_clear(&fence);
    return idle;
}
