/*
 * The legacy stream itself is never touched: waiting for it also waits for every blocking stream, and breaks a graph
 * capture on any of them. But whatever is queued on a blocking stream, even an event, follows earlier legacy work.
 * The shim's stream and the per-thread default stream are both blocking.
 */
#include "base/settings.h"
#include "cuda/cuda_context.h"
#include "cuda/cuda_context_state.h"
#include "cuda/driver.h"

enum order { ORDER_QUEUED, ORDER_AWAITED };

/* Each of these steps takes over a microsecond, which is worth saving in a call that moves many buffers. */
static _Thread_local struct following {
    unsigned long long visit;
    const struct cuda_context *cuda;
    enum order order;
} latest;

static enum status take_event(struct cuda_context *cuda, CUevent *event)
{
    pthread_mutex_lock(&cuda->lock);
    *event = cuda->spare_count ? cuda->spare_events[--cuda->spare_count] : NULL;
    pthread_mutex_unlock(&cuda->lock);
    return *event ? STATUS_OK : DRIVER(cuEventCreate, event, CU_EVENT_DISABLE_TIMING);
}

static void give_event(struct cuda_context *cuda, CUevent event)
{
    pthread_mutex_lock(&cuda->lock);
    bool kept = cuda->spare_count < GPU_SPARE_EVENTS;
    if (kept)
        cuda->spare_events[cuda->spare_count++] = event;
    pthread_mutex_unlock(&cuda->lock);
    if (!kept)
        driver.cuEventDestroy(event);
}

static enum status record_event(struct cuda_context *cuda, CUstream stream, CUevent *event)
{
    enum status status = take_event(cuda, event);
    if (status != STATUS_OK)
        return status;
    status = DRIVER(cuEventRecord, *event, stream);
    if (status != STATUS_OK)
        give_event(cuda, *event);
    return status;
}

static enum status await_event(struct cuda_context *cuda, CUevent event)
{
    enum status status = DRIVER(cuEventSynchronize, event);
    give_event(cuda, event);
    return status;
}

static enum status follow_streams(struct cuda_context *cuda, enum order order)
{
    if (settings_get()->sync == SYNC_DEVICE)
        return DRIVER(cuCtxSynchronize);
    if (order == ORDER_QUEUED)
        return DRIVER(cuStreamSynchronize, CU_STREAM_PER_THREAD);
    CUevent event;
    enum status status = record_event(cuda, CU_STREAM_PER_THREAD, &event);
    return status == STATUS_OK ? await_event(cuda, event) : status;
}

static enum status follow_context(struct cuda_context *cuda, enum order order)
{
    struct cuda_scope scope;
    enum status status = cuda_enter(cuda, &scope);
    if (status != STATUS_OK)
        return status;
    status = follow_streams(cuda, order);
    cuda_leave(&scope);
    return status;
}

/* A kernel in the thread's context can write to managed or peer memory of another, and cudaMemcpy would wait for it. */
static enum status follow_application(struct cuda_context *cuda, enum order order)
{
    if (settings_get()->sync == SYNC_NONE ||
        (driver_visit && latest.visit == driver_visit && latest.cuda == cuda && latest.order >= order))
        return STATUS_OK;
    enum status status = follow_context(cuda, order);
    struct cuda_context *own = NULL;
    if (status == STATUS_OK && !cuda_is_current(cuda))
        status = cuda_of_thread(&own);
    if (own)
        status = follow_context(own, ORDER_AWAITED);
    if (status == STATUS_OK)
        latest = (struct following){driver_visit, cuda, order};
    return status;
}

enum status cuda_order(struct cuda_context *cuda)
{
    return follow_application(cuda, ORDER_QUEUED);
}

enum status cuda_await_application(struct cuda_context *cuda)
{
    return follow_application(cuda, ORDER_AWAITED);
}

enum status cuda_mark(struct cuda_context *cuda, CUevent *mark)
{
    struct cuda_scope scope;
    enum status status = cuda_enter(cuda, &scope);
    if (status != STATUS_OK)
        return status;
    status = record_event(cuda, cuda->stream, mark);
    cuda_leave(&scope);
    return status;
}

enum status cuda_mark_wait(struct cuda_context *cuda, CUevent mark)
{
    struct cuda_scope scope;
    enum status status = cuda_enter(cuda, &scope);
    if (status != STATUS_OK)
        return status;
    status = await_event(cuda, mark);
    cuda_leave(&scope);
    return status;
}
