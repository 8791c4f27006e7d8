/*
 * A context can be reset or destroyed at any time between two calls. Its handle may then be reused, and passing it or
 * one of its streams to the driver may crash. So each context owns an allocation of one word, the sentinel, which goes
 * when the context does. Asking for its buffer ID is safe on every driver, and IDs are never reused.
 */
#include "cuda/cuda_context.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>

#include "base/message.h"
#include "cuda/cuda_context_state.h"
#include "cuda/driver.h"

static struct cuda_context *_Atomic contexts;
struct cuda_context *_Atomic cuda_last_given;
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
    const struct cuda_context *cuda;
} checked;

static bool known_alive(const struct cuda_context *cuda)
{
    return driver_visit && checked.visit == driver_visit && checked.cuda == cuda && cuda_in_use();
}

void cuda_doubt_alive(void)
{
    checked.cuda = NULL;
}

/* Death takes proof, because the registrations of a dead context are not undone. */
bool cuda_alive(struct cuda_context *cuda)
{
    if (atomic_load_explicit(&cuda->dead, memory_order_relaxed))
        return false;
    if (known_alive(cuda))
        return true;
    unsigned long long id = 0;
    CUresult result = find_buffer_id(cuda->sentinel, &id);
    if (result != CUDA_SUCCESS && !driver_denies(result))
        return true;
    if (result == CUDA_SUCCESS && id == cuda->sentinel_id) {
        checked = (struct check){driver_visit, cuda};
        return true;
    }
    cuda->dead = true;
    return false;
}

enum status cuda_enter(struct cuda_context *cuda, struct context_scope *scope)
{
    if (cuda_alive(cuda))
        return driver_check("cuCtxPushCurrent", context_enter(cuda->context.handle, scope));
    return status_fail(STATUS_DRIVER, "Complete every transfer before the device is reset or its context destroyed.",
                       "the buffer's CUDA context no longer exists");
}

static bool device_has(int device, int attribute)
{
    int value = 0;
    return driver.cuDeviceGetAttribute(&value, attribute, device) == CUDA_SUCCESS && value;
}

/* Only the later call tells the instances of a partitioned GPU apart. */
enum status cuda_device_uuid(CUdevice device, CUuuid *uuid)
{
    return driver.cuDeviceGetUuid_v2 ? DRIVER(cuDeviceGetUuid_v2, uuid, device) : DRIVER(cuDeviceGetUuid, uuid, device);
}

static enum status identify(struct cuda_context *cuda)
{
    enum status status = DRIVER(cuCtxGetDevice, &cuda->device);
    if (status != STATUS_OK)
        return status;
    cuda->identity.mps = device_has(cuda->device, CU_DEVICE_ATTRIBUTE_MPS_ENABLED);
    cuda->identity.concurrent_managed_access = device_has(cuda->device, CU_DEVICE_ATTRIBUTE_CONCURRENT_MANAGED_ACCESS);
    cuda->time_sliced = !cuda->identity.mps;
    return cuda_device_uuid(cuda->device, &cuda->identity.uuid);
}

static enum status plant_sentinel(struct cuda_context *cuda)
{
    void *host = NULL;
    if (driver.cuMemAlloc(&cuda->sentinel, sizeof(uint32_t)) != CUDA_SUCCESS) {
        enum status status = DRIVER(cuMemHostAlloc, &host, 1, 0);
        if (status != STATUS_OK)
            return status;
        cuda->sentinel = (uintptr_t)host;
    }
    cuda->sentinel_on_device = !host;
    enum status status = driver_check("cuPointerGetAttributes", find_buffer_id(cuda->sentinel, &cuda->sentinel_id));
    if (status != STATUS_OK && !host)
        driver.cuMemFree(cuda->sentinel);
    return status;
}

/*
 * Only at a high priority does a copy within the device start beside a kernel that fills the GPU. A stream takes device
 * memory, so a full GPU may have to do with less. The legacy stream is always there, but waits for too much.
 */
static void create_stream(struct cuda_context *cuda)
{
    if (driver.cuStreamCreateWithPriority(&cuda->stream, CU_STREAM_NON_BLOCKING, STREAM_PRIORITY) == CUDA_SUCCESS ||
        DRIVER(cuStreamCreate, &cuda->stream, CU_STREAM_NON_BLOCKING) == STATUS_OK)
        return;
    cuda->stream = CU_STREAM_LEGACY;
    message_log(LOG_INFO, "copies share the legacy default stream, and do not overlap its work: %s", status_cause());
}

static enum status equip(struct cuda_context *cuda)
{
    enum status status = identify(cuda);
    if (status == STATUS_OK)
        status = plant_sentinel(cuda);
    if (status != STATUS_OK)
        return status;
    struct memory sentinel;
    pointer_describe((const void *)(uintptr_t)cuda->sentinel, &sentinel);
    cuda->owner = sentinel.context ? sentinel.context : cuda->context.handle;
    create_stream(cuda);
    return STATUS_OK;
}

static enum status create(CUcontext context, struct cuda_context **created)
{
    struct cuda_context *cuda = malloc(sizeof *cuda);
    if (!cuda)
        return status_no_memory("the state of a CUDA context");
    *cuda = (struct cuda_context){.next = contexts, .context = context_identify(context)};

    struct context_scope scope;
    enum status status = driver_check("cuCtxPushCurrent", context_enter(context, &scope));
    if (status == STATUS_OK) {
        status = equip(cuda);
        context_leave(&scope);
    }
    if (status != STATUS_OK) {
        free(cuda);
        return status;
    }
    contexts = *created = cuda;
    return STATUS_OK;
}

/* A green context's sentinel outlives it, so there the ID must tell a reused handle. */
static bool is_context(const struct cuda_context *cuda, CUcontext context)
{
    return cuda->context.handle == context &&
           (cuda->owner == context || cuda->context.id == context_identify(context).id);
}

/* With `context` NULL, any context on the device will do. */
static struct cuda_context *find(CUcontext context, int device)
{
    for (struct cuda_context *cuda = contexts; cuda; cuda = cuda->next)
        if ((context ? is_context(cuda, context) : cuda->device == device) && cuda_alive(cuda))
            return cuda;
    return NULL;
}

/* A context that was reset still tells its device, but not its ID or its version. */
CUcontext cuda_live_context(void)
{
    CUcontext context = driver_loaded() ? context_current().handle : NULL;
    unsigned long long id;
    unsigned version;
    if (!context)
        return NULL;
    CUresult result =
        driver.cuCtxGetId ? driver.cuCtxGetId(context, &id) : driver.cuCtxGetApiVersion(context, &version);
    return result == CUDA_SUCCESS ? context : NULL;
}

/* The context in which the application most likely works on `device`, or NULL. It activates none. */
static CUcontext likely_context(int device)
{
    CUcontext context = cuda_live_context();
    CUdevice current = -1;
    if (context && driver.cuCtxGetDevice(&current) == CUDA_SUCCESS && current == device)
        return context;
    return context_primary(device);
}

/* The last resort. Holding on to the primary context instead would keep the application from ending or setting it. */
static enum status create_private_context(int device, CUcontext *context)
{
    enum status status = DRIVER(cuCtxCreate, context, 0, device);
    return status == STATUS_OK ? DRIVER(cuCtxPopCurrent, context) : status;
}

static enum status find_or_create(CUcontext context, int device, struct cuda_context **cuda)
{
    *cuda = find(context, device);
    if (*cuda)
        return STATUS_OK;

    enum status status = STATUS_OK;
    pthread_mutex_lock(&creation_lock);
    *cuda = find(context, device);
    if (!*cuda && !context)
        status = create_private_context(device, &context);
    if (!*cuda && status == STATUS_OK)
        status = create(context, cuda);
    pthread_mutex_unlock(&creation_lock);
    return status;
}

/* An allocation that was seen in a context, and is still there, shows that the context is alive without a query. */
static bool is_witness(const struct cuda_context *cuda, const struct memory *memory)
{
    if (!cuda || memory->context != cuda->context.handle || cuda->witnesses[memory->id % WITNESSES] != memory->id + 1)
        return false;
    checked = (struct check){driver_visit, cuda};
    return true;
}

enum status cuda_for(const struct memory *memory, struct cuda_context **cuda)
{
    if (memory->kind == MEMORY_UNKNOWN)
        return memory_check(memory);
    if (is_witness(*cuda = atomic_load_explicit(&cuda_last_given, memory_order_acquire), memory))
        return STATUS_OK;
    CUcontext context = memory->context ? memory->context : likely_context(memory->device);
    enum status status = find_or_create(context, memory->device, cuda);
    if (status == STATUS_OK && (*cuda)->owner != (*cuda)->context.handle)
        status = find_or_create((*cuda)->owner, memory->device, cuda);
    /* A context whose query has failed passes for alive, but may be a dead one with the same handle. */
    if (status == STATUS_OK && known_alive(*cuda) && (memory->kind == MEMORY_DEVICE || memory->kind == MEMORY_MANAGED))
        atomic_store_explicit(&(*cuda)->witnesses[memory->id % WITNESSES], memory->id + 1, memory_order_relaxed);
    if (status == STATUS_OK && *cuda != atomic_load_explicit(&cuda_last_given, memory_order_relaxed))
        atomic_store_explicit(&cuda_last_given, *cuda, memory_order_release);
    return status;
}

enum status cuda_of_context(CUcontext context, struct cuda_context **cuda)
{
    *cuda = NULL;
    enum status status = context ? find_or_create(context, 0, cuda) : STATUS_OK;
    if (status == STATUS_OK && *cuda && (*cuda)->owner != context)
        status = find_or_create((*cuda)->owner, 0, cuda);
    return status;
}

enum status cuda_of_thread(struct cuda_context **cuda)
{
    CUcontext context = cuda_live_context();
    *cuda = NULL;
    return context ? find_or_create(context, 0, cuda) : STATUS_OK;
}

bool cuda_is_current(const struct cuda_context *cuda)
{
    CUcontext context = NULL;
    return driver.cuCtxGetCurrent(&context) == CUDA_SUCCESS && context == cuda->context.handle;
}

struct cuda_context *cuda_latest(void)
{
    struct cuda_context *cuda = atomic_load_explicit(&cuda_last_given, memory_order_acquire);
    return cuda && cuda_alive(cuda) ? cuda : NULL;
}

const struct cuda_identity *cuda_identity(const struct cuda_context *cuda)
{
    return &cuda->identity;
}

bool cuda_time_sliced(const struct cuda_context *cuda)
{
    return atomic_load_explicit(&cuda->time_sliced, memory_order_relaxed);
}

void cuda_set_time_sliced(struct cuda_context *cuda, bool time_sliced)
{
    atomic_store_explicit(&cuda->time_sliced, time_sliced, memory_order_relaxed);
}

bool cuda_exclusive(const struct cuda_context *cuda)
{
    return atomic_load_explicit(&cuda->exclusive, memory_order_relaxed);
}

void cuda_set_exclusive(struct cuda_context *cuda, bool exclusive)
{
    atomic_store_explicit(&cuda->exclusive, exclusive, memory_order_relaxed);
}

struct cuda_context *cuda_first(void)
{
    return contexts;
}
