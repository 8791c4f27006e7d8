/*
 * A context can be reset or destroyed at any time between two calls. Its handle may then be reused, and passing it or
 * one of its streams to the driver may crash. So each gpu owns a one-byte allocation, the sentinel, which goes when the
 * context does. Asking for its buffer ID is safe on every driver, and IDs are never reused.
 */
#include "cuda/cuda_context.h"

#include <errno.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>

#include "base/settings.h"
#include "cuda/cuda_context_state.h"
#include "cuda/driver.h"

static struct gpu *_Atomic gpus;
static struct gpu *_Atomic latest;
static pthread_mutex_t creation_lock = PTHREAD_MUTEX_INITIALIZER;

static CUresult find_buffer_id(CUdeviceptr address, unsigned long long *id)
{
    int attribute = CU_POINTER_ATTRIBUTE_BUFFER_ID;
    void *value = id;
    return driver.cuPointerGetAttributes(1, &attribute, &value, address);
}

/* One call of the application's asks many times. */
static _Thread_local struct check {
    unsigned long long visit;
    const struct gpu *gpu;
} checked;

/* Death takes proof, because the registrations of a dead gpu are not undone. */
bool gpu_alive(struct gpu *gpu)
{
    if (atomic_load_explicit(&gpu->dead, memory_order_relaxed))
        return false;
    if (driver_visit && checked.visit == driver_visit && checked.gpu == gpu)
        return true;
    unsigned long long id = 0;
    CUresult result = find_buffer_id(gpu->sentinel, &id);
    if (result != CUDA_SUCCESS && !driver_denies(result))
        return true;
    if (result == CUDA_SUCCESS && id == gpu->sentinel_id) {
        checked = (struct check){driver_visit, gpu};
        return true;
    }
    gpu->dead = true;
    return false;
}

/* Outside the relaxed mode, waiting or allocating would break a graph capture that another thread has under way. */
static void exchange_capture_mode(int *mode)
{
    if (driver.cuThreadExchangeStreamCaptureMode)
        driver.cuThreadExchangeStreamCaptureMode(mode);
}

static enum status enter_context(CUcontext context, struct gpu_scope *scope)
{
    *scope = (struct gpu_scope){.capture_mode = CU_STREAM_CAPTURE_MODE_RELAXED, .saved_errno = errno};
    CUcontext current = NULL;
    enum status status = DRIVER(cuCtxGetCurrent, &current);
    scope->pushed = current != context;
    if (status == STATUS_OK && scope->pushed)
        status = DRIVER(cuCtxPushCurrent, context);
    if (status == STATUS_OK)
        exchange_capture_mode(&scope->capture_mode);
    return status;
}

enum status gpu_enter(struct gpu *gpu, struct gpu_scope *scope)
{
    if (gpu_alive(gpu))
        return enter_context(gpu->context, scope);
    *scope = (struct gpu_scope){0};
    return status_fail(STATUS_DRIVER, "Complete every transfer before the device is reset or its context destroyed.",
                       "the buffer's CUDA context no longer exists");
}

void gpu_leave(struct gpu_scope *scope)
{
    if (scope->queued_on)
        scope->queued_on->queued++;
    exchange_capture_mode(&scope->capture_mode);
    CUcontext popped;
    if (scope->pushed)
        driver.cuCtxPopCurrent(&popped);
    errno = scope->saved_errno;
}

static enum status identify(struct gpu *gpu)
{
    enum status status = DRIVER(cuCtxGetDevice, &gpu->device);
    if (status != STATUS_OK)
        return status;
    int mps = 0;
    gpu->identity.mps =
        driver.cuDeviceGetAttribute(&mps, CU_DEVICE_ATTRIBUTE_MPS_ENABLED, gpu->device) == CUDA_SUCCESS && mps;
    status = DRIVER(cuDeviceTotalMem, &gpu->identity.memory, gpu->device);
    if (status != STATUS_OK)
        return status;
    /* Only the later call tells the instances of a partitioned GPU apart. */
    return driver.cuDeviceGetUuid_v2 ? DRIVER(cuDeviceGetUuid_v2, &gpu->identity.uuid, gpu->device)
                                     : DRIVER(cuDeviceGetUuid, &gpu->identity.uuid, gpu->device);
}

static enum status plant_sentinel(struct gpu *gpu)
{
    void *host = NULL;
    if (driver.cuMemAlloc(&gpu->sentinel, 1) != CUDA_SUCCESS) {
        enum status status = DRIVER(cuMemHostAlloc, &host, 1, 0);
        if (status != STATUS_OK)
            return status;
        gpu->sentinel = (uintptr_t)host;
    }
    enum status status = driver_check("cuPointerGetAttributes", find_buffer_id(gpu->sentinel, &gpu->sentinel_id));
    if (status != STATUS_OK && !host)
        driver.cuMemFree(gpu->sentinel);
    return status;
}

static enum status equip(struct gpu *gpu)
{
    enum status status = identify(gpu);
    if (status == STATUS_OK)
        status = DRIVER(cuStreamCreate, &gpu->stream,
                        settings_get()->sync == SYNC_NONE ? CU_STREAM_NON_BLOCKING : CU_STREAM_DEFAULT);
    if (status != STATUS_OK)
        return status;
    status = plant_sentinel(gpu);
    if (status != STATUS_OK)
        driver.cuStreamDestroy(gpu->stream);
    return status;
}

static enum status create(CUcontext context, struct gpu **created)
{
    struct gpu *gpu = malloc(sizeof *gpu);
    if (!gpu)
        return status_no_memory("the state of a CUDA context");
    *gpu = (struct gpu){.next = gpus, .context = context, .lock = PTHREAD_MUTEX_INITIALIZER};

    struct gpu_scope scope;
    enum status status = enter_context(context, &scope);
    if (status == STATUS_OK) {
        status = equip(gpu);
        gpu_leave(&scope);
    }
    if (status != STATUS_OK) {
        free(gpu);
        return status;
    }
    gpus = *created = gpu;
    return STATUS_OK;
}

/* With `context` NULL, any context on the device will do. */
static struct gpu *find(CUcontext context, int device)
{
    for (struct gpu *gpu = gpus; gpu; gpu = gpu->next)
        if ((context ? gpu->context == context : gpu->device == device) && gpu_alive(gpu))
            return gpu;
    return NULL;
}

/* A context stays current after a reset, and still tells its device. */
static CUcontext live_current_context(void)
{
    CUcontext context = NULL;
    if (driver.cuCtxGetCurrent(&context) != CUDA_SUCCESS || !context)
        return NULL;
    unsigned long long id;
    unsigned version;
    CUresult result =
        driver.cuCtxGetId ? driver.cuCtxGetId(context, &id) : driver.cuCtxGetApiVersion(context, &version);
    return result == CUDA_SUCCESS ? context : NULL;
}

/* The context in which the application most likely works on `device`, or NULL. It activates none. */
static CUcontext likely_context(int device)
{
    CUcontext context = live_current_context();
    CUdevice current = -1;
    if (context && driver.cuCtxGetDevice(&current) == CUDA_SUCCESS && current == device)
        return context;

    unsigned flags = 0;
    int active = 0;
    if (driver.cuDevicePrimaryCtxGetState(device, &flags, &active) != CUDA_SUCCESS || !active ||
        driver.cuDevicePrimaryCtxRetain(&context, device) != CUDA_SUCCESS)
        return NULL;
    driver.cuDevicePrimaryCtxRelease(device);
    return context;
}

/* The last resort. Holding on to the primary context instead would keep the application from ending or setting it. */
static enum status create_private_context(int device, CUcontext *context)
{
    enum status status = DRIVER(cuCtxCreate, context, 0, device);
    return status == STATUS_OK ? DRIVER(cuCtxPopCurrent, context) : status;
}

static enum status find_or_create(CUcontext context, int device, struct gpu **gpu)
{
    *gpu = find(context, device);
    if (*gpu)
        return STATUS_OK;

    enum status status = STATUS_OK;
    pthread_mutex_lock(&creation_lock);
    *gpu = find(context, device);
    if (!*gpu && !context)
        status = create_private_context(device, &context);
    if (!*gpu && status == STATUS_OK)
        status = create(context, gpu);
    pthread_mutex_unlock(&creation_lock);
    return status;
}

enum status gpu_for(const struct memory *memory, struct gpu **gpu)
{
    if (memory->kind == MEMORY_UNKNOWN)
        return memory_check(memory);
    CUcontext context = memory->context ? memory->context : likely_context(memory->device);
    enum status status = find_or_create(context, memory->device, gpu);
    if (status == STATUS_OK && *gpu != atomic_load_explicit(&latest, memory_order_relaxed))
        atomic_store_explicit(&latest, *gpu, memory_order_release);
    return status;
}

enum status gpu_of_thread(struct gpu **gpu)
{
    CUcontext context = driver_loaded() ? live_current_context() : NULL;
    *gpu = NULL;
    return context ? find_or_create(context, 0, gpu) : STATUS_OK;
}

bool gpu_is_current(const struct gpu *gpu)
{
    CUcontext context = NULL;
    return driver.cuCtxGetCurrent(&context) == CUDA_SUCCESS && context == gpu->context;
}

struct gpu *gpu_latest(void)
{
    struct gpu *gpu = atomic_load_explicit(&latest, memory_order_acquire);
    return gpu && gpu_alive(gpu) ? gpu : NULL;
}

const struct gpu_identity *gpu_identity(const struct gpu *gpu)
{
    return &gpu->identity;
}

CUstream gpu_stream(struct gpu *gpu, struct gpu_scope *scope, enum gpu_work work)
{
    scope->queued_on = gpu;
    atomic_store_explicit(&gpu->latest_work, work, memory_order_relaxed);
    return gpu->stream;
}
