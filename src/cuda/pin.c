#include "cuda/pin.h"

#include <pthread.h>
#include <sys/mman.h>

#include "base/assertion.h"
#include "base/clock.h"
#include "base/message.h"
#include "base/settings.h"
#include "base/tuning.h"
#include "cuda/driver.h"
#include "cuda/idle.h"

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static size_t pinned_bytes;

/* A refusal is slow and likely to recur, so for a while the total at which it came stands in for the cap. */
static struct {
    size_t ceiling;
    uint64_t until;
    uint64_t pause;
} refusal;

/* The ranges that this thread has used last. They count only while none has been unpinned since. */
static atomic_ullong unpinnings;
static _Thread_local struct {
    unsigned long long unpinnings;
    unsigned next;
    struct recent_pin {
        struct pin pin;
        CUdeviceptr address; /* 0 until it is asked for */
    } pins[PINS_REMEMBERED];
} recent;

static struct recent_pin *find_recent(const void *start, size_t bytes)
{
    unsigned long long count = unpinnings;
    if (recent.unpinnings != count)
        recent = (__typeof__(recent)){.unpinnings = count};
    for (struct recent_pin *known = recent.pins; known < recent.pins + PINS_REMEMBERED; known++) {
        size_t offset = (uintptr_t)start - (uintptr_t)known->pin.start;
        if (offset < known->pin.bytes && bytes <= known->pin.bytes - offset)
            return known;
    }
    return NULL;
}

static bool remember(const struct pin *pin)
{
    if (!find_recent(pin->start, pin->bytes))
        recent.pins[recent.next++ % PINS_REMEMBERED] = (struct recent_pin){*pin, 0};
    return true;
}

uint64_t pin_recent_address(struct cuda_context *cuda, const void *start, size_t bytes)
{
    struct recent_pin *known = find_recent(start, bytes);
    if (!known || known->pin.cuda != cuda || !cuda_alive(cuda))
        return 0;
    if (!known->address)
        known->address = pin_address(cuda, known->pin.start);
    return known->address ? known->address + ((uintptr_t)start - (uintptr_t)known->pin.start) : 0;
}

uint64_t pin_address(struct cuda_context *cuda, const void *host)
{
    struct context_scope scope;
    CUdeviceptr address = 0;
    if (cuda_enter(cuda, &scope) != STATUS_OK)
        return 0;
    CUresult result = driver.cuMemHostGetDevicePointer(&address, (void *)host, 0);
    context_leave(&scope);
    return result == CUDA_SUCCESS ? address : 0;
}

static size_t room(void)
{
    size_t cap = settings_get()->pinned_max;
    if (refusal.pause && refusal.ceiling < cap && clock_coarse() < refusal.until)
        cap = refusal.ceiling;
    return cap > pinned_bytes ? cap - pinned_bytes : 0;
}

size_t pin_room(void)
{
    pthread_mutex_lock(&lock);
    size_t bytes = room();
    pthread_mutex_unlock(&lock);
    return bytes;
}

bool pin_passes_cap(size_t bytes)
{
    pthread_mutex_lock(&lock);
    bool passes = pinned_bytes + bytes > settings_get()->pinned_max;
    pthread_mutex_unlock(&lock);
    return passes;
}

static bool reserve(size_t bytes)
{
    pthread_mutex_lock(&lock);
    bool fits = bytes <= room();
    if (fits)
        pinned_bytes += bytes;
    pthread_mutex_unlock(&lock);
    return fits;
}

static void unreserve(size_t bytes)
{
    pthread_mutex_lock(&lock);
    pinned_bytes -= bytes;
    pthread_mutex_unlock(&lock);
}

static void note_refusal(size_t bytes, CUresult result)
{
    pthread_mutex_lock(&lock);
    bool first = refusal.pause == 0;
    if (refusal.pause < PIN_PAUSE_MAX)
        refusal.pause = first ? PIN_PAUSE_MIN : 2 * refusal.pause;
    refusal.until = clock_coarse() + refusal.pause;
    refusal.ceiling = pinned_bytes + bytes / 2;
    pthread_mutex_unlock(&lock);
    if (first)
        message_log(LOG_INFO, "cannot pin %zu KiB more (%s); some copies will go through pageable memory", bytes >> 10,
                    driver_error_name(result));
}

static CUresult register_range(struct cuda_context *cuda, void *start, size_t bytes)
{
    struct context_scope scope;
    if (cuda_enter(cuda, &scope) != STATUS_OK)
        return CUDA_ERROR_CONTEXT_IS_DESTROYED;
    /* Before Linux 5.9, a write after a fork would move this process to a new page and leave the GPU on the old. */
    madvise(start, bytes, MADV_DONTFORK);
    CUresult result =
        driver.cuMemHostRegister(start, bytes, CU_MEMHOSTREGISTER_PORTABLE | CU_MEMHOSTREGISTER_DEVICEMAP);
    context_leave(&scope);
    return result;
}

static void forget(struct pin *pin)
{
    if (pin->cuda) {
        unpinnings++;
        unreserve(pin->bytes);
    }
    *pin = (struct pin){0};
}

bool pin_ensure(struct pin *pin, struct cuda_context *cuda, void *start, size_t bytes)
{
    ASSERT(!pin->cuda || (pin->start == start && pin->bytes == bytes));
    if (pin->cuda && cuda_alive(pin->cuda))
        return remember(pin);
    forget(pin);
    if (!cuda || !reserve(bytes))
        return false;

    CUresult result = register_range(cuda, start, bytes);
    if (result == CUDA_SUCCESS) {
        *pin = (struct pin){cuda, start, bytes};
        return remember(pin);
    }
    unreserve(bytes);
    if (result != CUDA_ERROR_CONTEXT_IS_DESTROYED)
        note_refusal(bytes, result);
    return false;
}

static bool unregister_range(const struct pin *pin)
{
    struct context_scope scope;
    bool entered = cuda_enter(pin->cuda, &scope) == STATUS_OK;
    if (!entered && !cuda_alive(pin->cuda))
        return true;
    CUresult result = driver.cuMemHostUnregister(pin->start);
    if (entered)
        context_leave(&scope);
    return result == CUDA_SUCCESS || result == CUDA_ERROR_HOST_MEMORY_NOT_REGISTERED;
}

enum pin_release pin_release(struct pin *pin)
{
    bool registered = pin->cuda && cuda_alive(pin->cuda);
    if (registered && !cuda_pause(NULL))
        return PIN_BUSY;
    bool released = !registered || unregister_range(pin);
    if (registered)
        cuda_resume();
    forget(pin);
    return released ? PIN_RELEASED : PIN_STUCK;
}
