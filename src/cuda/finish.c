/*
 * After a kernel, the driver takes over a microsecond to return from a wait. So the stream is asked to write the count
 * of its work to a word of host memory, the doorbell, and the CPU watches that. A longer wait, or one in which the work
 * has failed, ends in the driver. After a copy to or from the host the doorbell is the slower way, by several
 * microseconds when ranks that share a GPU copy at once.
 */
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/clock.h"
#include "cuda/cuda_context.h"
#include "cuda/cuda_context_state.h"
#include "cuda/driver.h"
#include "cuda/pin.h"

#define WATCH_TIME (50 * MICROSECOND)

struct doorbell {
    _Atomic uint32_t *word;
    CUdeviceptr address;
    struct pin pin;
};

/* On some GPUs the CPU may touch managed memory only after the driver has seen a kernel end. */
static bool may_bypass_driver(const struct cuda_context *cuda)
{
    int concurrent = 0;
    return driver.cuStreamWriteValue32_v2 &&
           driver.cuDeviceGetAttribute(&concurrent, CU_DEVICE_ATTRIBUTE_CONCURRENT_MANAGED_ACCESS, cuda->device) ==
               CUDA_SUCCESS &&
           concurrent;
}

static struct doorbell *create_doorbell(struct cuda_context *cuda)
{
    size_t page = (size_t)sysconf(_SC_PAGESIZE);
    struct doorbell *doorbell = may_bypass_driver(cuda) ? calloc(1, sizeof *doorbell) : NULL;
    if (!doorbell)
        return NULL;
    void *word = mmap(NULL, page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (word != MAP_FAILED && pin_ensure(&doorbell->pin, cuda, word, page) &&
        driver.cuMemHostGetDevicePointer(&doorbell->address, word, 0) == CUDA_SUCCESS) {
        doorbell->word = word;
        *doorbell->word = (uint32_t)cuda->finished;
        return doorbell;
    }
    pin_release(&doorbell->pin);
    if (word != MAP_FAILED)
        munmap(word, page);
    free(doorbell);
    return NULL;
}

/* Threads may ring out of order. A higher count still vouches for a lower, and one that is missed only costs time. */
static bool hear_doorbell(struct cuda_context *cuda, uint64_t count)
{
    if (!cuda->doorbell_tried && !atomic_exchange(&cuda->doorbell_tried, true))
        cuda->doorbell = create_doorbell(cuda);
    struct doorbell *doorbell = cuda->doorbell;
    if (!doorbell)
        return false;
    if (driver.cuStreamWriteValue32_v2(cuda->stream, doorbell->address, (uint32_t)count, 0) != CUDA_SUCCESS) {
        cuda->doorbell_refused = true;
        return false;
    }
    for (uint64_t deadline = clock_now() + WATCH_TIME; clock_now() < deadline;)
        if ((int32_t)(atomic_load_explicit(doorbell->word, memory_order_acquire) - (uint32_t)count) >= 0)
            return true;
    return false;
}

static enum status finish(struct cuda_context *cuda)
{
    uint64_t count = cuda->queued;
    if (cuda->finished >= count)
        return STATUS_OK;

    struct cuda_scope scope;
    enum status status = cuda_enter(cuda, &scope);
    if (status != STATUS_OK)
        return status;
    if (cuda->latest_work != WORK_KERNEL || cuda->doorbell_refused || !hear_doorbell(cuda, count))
        status = DRIVER(cuStreamSynchronize, cuda->stream);
    cuda_leave(&scope);
    if (status == STATUS_OK)
        cuda->finished = count;
    return status;
}

/* The memory is reused after a failure too, so unless the context is ruined, no copy may be left in flight. */
enum status cuda_finish(struct cuda_context *cuda)
{
    enum status status = finish(cuda);
    if (status != STATUS_OK)
        finish(cuda);
    return status;
}
