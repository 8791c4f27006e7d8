#include "cuda/waiter.h"

#include "cuda/cuda_context_state.h"
#include "cuda/driver.h"

_Static_assert(DOORBELL_BYTES + WAITER_TASKS * sizeof(struct mailboxes) <= DOORBELL_PAGES * (size_t)4096,
               "they share the smallest pages");

static bool equip(struct waiter *waiter, void *mailboxes)
{
    if (driver.cuEventCreate(&waiter->event, CU_EVENT_DISABLE_TIMING) != CUDA_SUCCESS ||
        driver.cuStreamCreateWithPriority(&waiter->stream, CU_STREAM_NON_BLOCKING, STREAM_PRIORITY) != CUDA_SUCCESS)
        return false;
    waiter->mailboxes = mailboxes;
    return true;
}

static bool has_left(const struct waiter *waiter, enum waiter_task task)
{
    if (task == WAITER_REDUCES)
        return waiter_answer(waiter->mailbox) != WAITER_SILENT;
    return waiter_answer(&waiter->mailboxes->pair[0]) == WAITER_GAVE_UP ||
           waiter_answer(&waiter->mailboxes->pair[1]) == WAITER_GAVE_UP;
}

/* The mailboxes are the latest one's until that has left. */
static bool is_free(const struct waiter *waiter, enum waiter_task task)
{
    return !waiter->unavailable && !waiter->waits && !waiter->hired && (!waiter->mailbox || has_left(waiter, task));
}

bool waiter_is_due(struct cuda_context *cuda, enum waiter_task task)
{
    struct waiter *waiter = &cuda->waiters[task];
    spinlock_take(&cuda->lock);
    bool due = is_free(waiter, task) && waiter->skips == 0;
    waiter->skips -= waiter->skips > 0;
    spinlock_drop(&cuda->lock);
    return due;
}

static bool queue_kernel(struct cuda_context *cuda, enum waiter_task task, const struct kernel *kernel,
                         unsigned threads)
{
    struct waiter *waiter = &cuda->waiters[task];
    size_t offset = DOORBELL_BYTES + task * sizeof *waiter->mailboxes;
    CUdeviceptr page = doorbell_prepare(cuda, cuda->queued);
    if (!page || (!waiter->mailboxes && !equip(waiter, (char *)cuda->doorbell.word + offset)))
        return false;
    *waiter->mailboxes = (struct mailboxes){.attended = true};
    waiter->mailbox = waiter->mailboxes->pair;
    struct wait_argument argument = {page + offset, WAITER_LOOKS};
    CUgraphExec executable = graph_find(cuda, (struct launch){kernel, 1, threads, &argument});
    return (executable && graph_launch(cuda, executable, waiter->stream)) ||
           kernel_launch_on(cuda, waiter->stream, kernel, 1, threads, &argument) == STATUS_OK;
}

bool waiter_start(struct cuda_context *cuda, enum waiter_task task, const struct kernel *kernel, unsigned threads)
{
    struct waiter *waiter = &cuda->waiters[task];
    struct context_scope scope;
    if (!is_free(waiter, task) || cuda_enter(cuda, &scope) != STATUS_OK)
        return false;
    waiter->waits = queue_kernel(cuda, task, kernel, threads);
    waiter->unavailable = !waiter->waits;
    waiter->leaving = false;
    waiter->served = 0;
    context_leave(&scope);
    return waiter->waits;
}

void waiter_post(struct mailbox *mailbox, size_t first, const uint64_t *order, size_t words)
{
    for (size_t i = words; i-- > 0;)
        __atomic_store_n(&mailbox->order[first + i], order && order[i] ? order[i] : ORDER_BLANK, __ATOMIC_RELEASE);
}

void waiter_note_posted(struct waiter *waiter)
{
    waiter->waits = false;
    waiter->deadline = clock_now() + DOORBELL_WATCH;
}

bool waiter_has_answered(struct cuda_context *cuda, const struct waiter *waiter)
{
    struct context_scope scope;
    if (waiter_answer(waiter->mailbox) != WAITER_SILENT)
        return true;
    if (clock_now() < waiter->deadline)
        return false;
    if (cuda_enter(cuda, &scope) != STATUS_OK)
        return true;
    CUresult result = driver.cuStreamQuery(waiter->stream);
    context_leave(&scope);
    return result != CUDA_ERROR_NOT_READY;
}

void waiter_await_end(struct cuda_context *cuda, const struct waiter *waiter)
{
    for (int questions = 0; questions < WAITER_QUESTIONS;) {
        questions += clock_now() >= waiter->deadline;
        if (waiter_has_answered(cuda, waiter))
            return;
    }
}

void waiter_await_answer(const struct waiter *waiter)
{
    uint64_t end = clock_now() + WAITER_PATIENCE;
    while (waiter_answer(waiter->mailbox) == WAITER_SILENT && clock_now() < end)
        sched_yield();
}

void waiter_note_served(struct waiter *waiter)
{
    waiter->served++;
    waiter->debt -= waiter->debt > 0;
}

void waiter_note_loss(struct waiter *waiter, unsigned cost)
{
    waiter->skips = waiter->debt;
    waiter->debt = waiter->debt + cost < WAITER_SKIPS_MAX ? waiter->debt + cost : WAITER_SKIPS_MAX;
}
