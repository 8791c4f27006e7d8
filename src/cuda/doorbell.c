#include "cuda/doorbell.h"

#include <sys/mman.h>
#include <unistd.h>

#include "cuda/cuda_context_state.h"
#include "cuda/driver.h"

enum { FLAG = 1 }; /* its index among the words */

/* On some GPUs the CPU may touch managed memory only after the driver has seen a kernel end. */
static bool may_bypass_driver(const struct cuda_context *cuda)
{
    return driver.cuStreamWriteValue32_v2 && cuda->identity.concurrent_managed_access;
}

static bool install(struct cuda_context *cuda, struct doorbell *doorbell)
{
    size_t bytes = DOORBELL_PAGES * (size_t)sysconf(_SC_PAGESIZE);
    void *word = may_bypass_driver(cuda) ? mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0)
                                         : MAP_FAILED;
    if (word == MAP_FAILED)
        return false;
    if (!pin_ensure(&doorbell->pin, cuda, word, bytes)) {
        munmap(word, bytes);
        return false;
    }
    doorbell->word = word;
    doorbell->address = pin_address(cuda, word);
    return doorbell->address != 0;
}

/* The word holds only half of a count, so after a long silence, or many graphs, it is first brought near enough to be
 * compared. */
CUdeviceptr doorbell_prepare(struct cuda_context *cuda, uint64_t count)
{
    struct doorbell *doorbell = &cuda->doorbell;
    if (!doorbell->word && !doorbell->unavailable && !install(cuda, doorbell))
        doorbell->unavailable = true;
    if (!doorbell->word || doorbell->unavailable)
        return 0;
    if (count - doorbell->count > INT32_MAX / 2 || (uint32_t)count - *doorbell->word > INT32_MAX / 2)
        *doorbell->word = (uint32_t)cuda->finished;
    return doorbell->address;
}

void doorbell_expect(struct cuda_context *cuda, uint64_t count)
{
    atomic_store_explicit(&cuda->doorbell.deadline, clock_now() + DOORBELL_WATCH, memory_order_relaxed);
    atomic_store_explicit(&cuda->doorbell.count, count, memory_order_release);
}

CUdeviceptr doorbell_flag_address(const struct cuda_context *cuda)
{
    const struct doorbell *doorbell = &cuda->doorbell;
    return doorbell->word[FLAG] ? 0 : doorbell->address + FLAG * sizeof *doorbell->word;
}

void doorbell_set_flag(struct cuda_context *cuda, bool set)
{
    atomic_store_explicit(&cuda->doorbell.word[FLAG], set, memory_order_release);
}

void doorbell_expect_flag(struct cuda_context *cuda, uint64_t count)
{
    atomic_store_explicit(&cuda->doorbell.flagged, count, memory_order_release);
    doorbell_expect(cuda, count);
}

static void queue_write(struct cuda_context *cuda, uint64_t count)
{
    CUdeviceptr address = doorbell_prepare(cuda, count);
    if (address && driver.cuStreamWriteValue32_v2(cuda->stream, address, (uint32_t)count, 0) == CUDA_SUCCESS)
        doorbell_expect(cuda, count);
    else
        cuda->doorbell.unavailable = true;
}

enum doorbell_answer doorbell_ask(struct cuda_context *cuda, uint64_t ticket)
{
    struct doorbell *doorbell = &cuda->doorbell;
    struct context_scope scope;
    if (doorbell->count < ticket && cuda->marked < ticket && cuda->kernel_last && !doorbell->unavailable &&
        cuda_enter(cuda, &scope) == STATUS_OK) {
        spinlock_take(&cuda->lock);
        uint64_t count = batch_launch(cuda);
        if (doorbell->count < ticket && !doorbell->unavailable)
            queue_write(cuda, count);
        spinlock_drop(&cuda->lock);
        context_leave(&scope);
    }
    if (doorbell->count < ticket)
        return DOORBELL_ASK_DRIVER;
    if ((int32_t)(*doorbell->word - (uint32_t)ticket) >= 0 || (doorbell->flagged >= ticket && !doorbell->word[FLAG]))
        return DOORBELL_RUNG;
    return clock_now() < doorbell->deadline ? DOORBELL_NOT_YET : DOORBELL_ASK_DRIVER;
}
