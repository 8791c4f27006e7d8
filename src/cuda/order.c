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
    const struct gpu *gpu;
    enum order order;
} latest;

static enum status take_event(struct gpu *gpu, CUevent *event)
{
    pthread_mutex_lock(&gpu->lock);
    *event = gpu->spare_count ? gpu->spare_events[--gpu->spare_count] : NULL;
    pthread_mutex_unlock(&gpu->lock);
    return *event ? STATUS_OK : DRIVER(cuEventCreate, event, CU_EVENT_DISABLE_TIMING);
}

static void give_event(struct gpu *gpu, CUevent event)
{
    pthread_mutex_lock(&gpu->lock);
    bool kept = gpu->spare_count < GPU_SPARE_EVENTS;
    if (kept)
        gpu->spare_events[gpu->spare_count++] = event;
    pthread_mutex_unlock(&gpu->lock);
    if (!kept)
        driver.cuEventDestroy(event);
}

static enum status record_event(struct gpu *gpu, CUstream stream, CUevent *event)
{
    enum status status = take_event(gpu, event);
    if (status != STATUS_OK)
        return status;
    status = DRIVER(cuEventRecord, *event, stream);
    if (status != STATUS_OK)
        give_event(gpu, *event);
    return status;
}

static enum status await_event(struct gpu *gpu, CUevent event)
{
    enum status status = DRIVER(cuEventSynchronize, event);
    give_event(gpu, event);
    return status;
}

static enum status follow_streams(struct gpu *gpu, enum order order)
{
    if (settings_get()->sync == SYNC_DEVICE)
        return DRIVER(cuCtxSynchronize);
    if (order == ORDER_QUEUED)
        return DRIVER(cuStreamSynchronize, CU_STREAM_PER_THREAD);
    CUevent event;
    enum status status = record_event(gpu, CU_STREAM_PER_THREAD, &event);
    return status == STATUS_OK ? await_event(gpu, event) : status;
}

static enum status follow_context(struct gpu *gpu, enum order order)
{
    struct gpu_scope scope;
    enum status status = gpu_enter(gpu, &scope);
    if (status != STATUS_OK)
        return status;
    status = follow_streams(gpu, order);
    gpu_leave(&scope);
    return status;
}

/* A kernel in the thread's context can write to managed or peer memory of another, and cudaMemcpy would wait for it. */
static enum status follow_application(struct gpu *gpu, enum order order)
{
    if (settings_get()->sync == SYNC_NONE ||
        (driver_visit && latest.visit == driver_visit && latest.gpu == gpu && latest.order >= order))
        return STATUS_OK;
    enum status status = follow_context(gpu, order);
    struct gpu *own = NULL;
    if (status == STATUS_OK && !gpu_is_current(gpu))
        status = gpu_of_thread(&own);
    if (own)
        status = follow_context(own, ORDER_AWAITED);
    if (status == STATUS_OK)
        latest = (struct following){driver_visit, gpu, order};
    return status;
}

enum status gpu_order(struct gpu *gpu)
{
    return follow_application(gpu, ORDER_QUEUED);
}

enum status gpu_await_application(struct gpu *gpu)
{
    return follow_application(gpu, ORDER_AWAITED);
}

enum status gpu_mark(struct gpu *gpu, CUevent *mark)
{
    struct gpu_scope scope;
    enum status status = gpu_enter(gpu, &scope);
    if (status != STATUS_OK)
        return status;
    status = record_event(gpu, gpu->stream, mark);
    gpu_leave(&scope);
    return status;
}

enum status gpu_mark_wait(struct gpu *gpu, CUevent mark)
{
    struct gpu_scope scope;
    enum status status = gpu_enter(gpu, &scope);
    if (status != STATUS_OK)
        return status;
    status = await_event(gpu, mark);
    gpu_leave(&scope);
    return status;
}
