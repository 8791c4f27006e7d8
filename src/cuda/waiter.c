#include "cuda/waiter.h"

#include <string.h>

#include "cuda/cuda_context_state.h"
#include "cuda/driver.h"
#include "cuda/idle.h"
#include "cuda/kernel.h"
#include "cuda/reduce.h"

static const struct kernel moves_kernel = {
#include "wait.ptx.inc"
    , "gpuferry_wait", sizeof(struct wait_argument)};

static const struct kernel reduction_kernel = {
#include "wait_reduce.ptx.inc"
    , "gpuferry_wait_reduce", sizeof(struct wait_argument)};

static const struct {
    const struct kernel *kernel;
    unsigned threads;
} tasks[WAITER_TASKS] = {
    [WAITER_MOVES] = {&moves_kernel, WAITER_THREADS},
    [WAITER_REDUCES] = {&reduction_kernel, WAITER_ELEMENTS_MAX},
};

/* Where this thread has launched the one for a batch, in the call that it is in. */
static _Thread_local struct cuda_context *launched_in;

static enum waiter_answer answer_of(const struct waiter *waiter)
{
    return __atomic_load_n(&waiter->mailbox->answer, __ATOMIC_ACQUIRE);
}

static bool equip(struct waiter *waiter, void *mailbox)
{
    if (driver.cuEventCreate(&waiter->event, CU_EVENT_DISABLE_TIMING) != CUDA_SUCCESS ||
        driver.cuStreamCreateWithPriority(&waiter->stream, CU_STREAM_NON_BLOCKING, STREAM_PRIORITY) != CUDA_SUCCESS)
        return false;
    waiter->mailbox = mailbox;
    return true;
}

static bool queue_kernel(struct cuda_context *cuda, enum waiter_task task)
{
    struct waiter *waiter = &cuda->waiters[task];
    size_t offset = DOORBELL_BYTES + task * sizeof(struct mailbox);
    CUdeviceptr page = doorbell_prepare(cuda, cuda->queued);
    if (!page || (!waiter->mailbox && !equip(waiter, (char *)cuda->doorbell.word + offset)))
        return false;
    *waiter->mailbox = (struct mailbox){0};
    struct wait_argument argument = {page + offset, WAITER_LOOKS};
    struct launch launch = {tasks[task].kernel, 1, tasks[task].threads, &argument};
    CUgraphExec executable = graph_find(cuda, launch);
    return (executable && graph_launch(cuda, executable, waiter->stream)) ||
           kernel_launch_on(cuda, waiter->stream, launch.kernel, 1, launch.threads, &argument) == STATUS_OK;
}

/* The mailbox is the latest one's until that has answered. */
static bool is_free(const struct waiter *waiter)
{
    return !waiter->unavailable && !waiter->waits && !waiter->hired &&
           (!waiter->mailbox || answer_of(waiter) != WAITER_SILENT);
}

static bool is_due(struct cuda_context *cuda, struct waiter *waiter)
{
    spinlock_take(&cuda->lock);
    bool due = is_free(waiter) && waiter->skips == 0;
    waiter->skips -= waiter->skips > 0;
    spinlock_drop(&cuda->lock);
    return due;
}

static bool launch(struct cuda_context *cuda, enum waiter_task task)
{
    struct waiter *waiter = &cuda->waiters[task];
    struct context_scope scope;
    if (!is_due(cuda, waiter) || !cuda_idle_but_for_shim(cuda) || !kernel_ready(cuda, tasks[task].kernel) ||
        cuda_enter(cuda, &scope) != STATUS_OK)
        return false;
    spinlock_take(&cuda->lock);
    /* The answer to an order is not wiped before its batch has seen it. */
    bool launched = is_free(waiter) && !(task == WAITER_MOVES && cuda->batch.first_ticket);
    if (launched) {
        launched = waiter->waits = queue_kernel(cuda, task);
        waiter->unavailable = !launched;
        waiter->hired = launched && task == WAITER_REDUCES;
    }
    spinlock_drop(&cuda->lock);
    context_leave(&scope);
    return launched;
}

/* The words that are 0 are left blank. */
static void post(struct waiter *waiter, const uint64_t order[MAILBOX_WORDS])
{
    for (int i = 0; i < MAILBOX_WORDS; i++)
        __atomic_store_n(&waiter->mailbox->order[i], order[i] ? order[i] : ORDER_BLANK, __ATOMIC_RELEASE);
    waiter->waits = false;
    waiter->deadline = clock_now() + DOORBELL_WATCH;
}

static void note_miss(struct waiter *waiter)
{
    waiter->skips = waiter->penalty;
    waiter->penalty = waiter->penalty < WAITER_SKIPS_MAX / 2 ? 2 * waiter->penalty + 1 : WAITER_SKIPS_MAX;
}

static enum waiter_answer note_outcome(struct waiter *waiter, bool done)
{
    if (done)
        waiter->penalty = 0;
    else
        note_miss(waiter);
    return done ? WAITER_DONE : WAITER_GAVE_UP;
}

static void send_away(struct waiter *waiter)
{
    if (!waiter->waits)
        return;
    post(waiter, (uint64_t[MAILBOX_WORDS]){0});
    note_miss(waiter);
}

/* Whether there is no point in watching the mailbox any longer. The driver tells of a failure. */
static bool has_ended(struct cuda_context *cuda, const struct waiter *waiter)
{
    struct context_scope scope;
    if (answer_of(waiter) != WAITER_SILENT)
        return true;
    if (clock_now() < waiter->deadline)
        return false;
    if (cuda_enter(cuda, &scope) != STATUS_OK)
        return true;
    CUresult result = driver.cuStreamQuery(waiter->stream);
    context_leave(&scope);
    return result != CUDA_ERROR_NOT_READY;
}

/* One that another process keeps from starting is not waited for. It ends as soon as it does start. */
static void dismiss(struct cuda_context *cuda, struct waiter *waiter)
{
    spinlock_take(&cuda->lock);
    bool waited = waiter->waits;
    send_away(waiter);
    for (int questions = 0; waited && questions < WAITER_QUESTIONS;) {
        questions += clock_now() >= waiter->deadline;
        waited = !has_ended(cuda, waiter);
    }
    waiter->hired = false;
    spinlock_drop(&cuda->lock);
}

static void erase_order(const struct waiter *waiter)
{
    __atomic_store_n(&waiter->mailbox->order[0], 0, __ATOMIC_SEQ_CST);
}

/* One that had read its order before that was erased is running, and answers at once unless its context is ruined. */
static void await_answer(const struct waiter *waiter)
{
    for (uint64_t end = clock_now() + WAITER_PATIENCE; answer_of(waiter) == WAITER_SILENT && clock_now() < end;)
        sched_yield();
}

/* One that another process kept from starting would outlive the call, and hold up the application's next wait. */
bool waiter_is_wanted(struct cuda_context *cuda)
{
    return cuda->waiters[WAITER_MOVES].wanted && !launched_in && cuda_exclusive(cuda) && cuda->finished == cuda->queued;
}

void waiter_launch(struct cuda_context *cuda)
{
    if (launch(cuda, WAITER_MOVES))
        launched_in = cuda;
}

void waiter_dismiss(void)
{
    struct cuda_context *cuda = launched_in;
    launched_in = NULL;
    if (cuda)
        dismiss(cuda, &cuda->waiters[WAITER_MOVES]);
}

bool waiter_order(struct cuda_context *cuda, const struct move_list *list)
{
    struct waiter *waiter = &cuda->waiters[WAITER_MOVES];
    bool suits = list && list->count <= ORDER_MOVES && list->moves[list->count - 1].tiles_end <= WAITER_TILES_MAX;
    atomic_store_explicit(&waiter->wanted, suits, memory_order_relaxed);
    if (!suits || !waiter->waits || answer_of(waiter) != WAITER_SILENT) {
        send_away(waiter);
        return false;
    }
    uint64_t order[MAILBOX_WORDS] = {0}, *fields = order;
    for (const struct move *move = list->moves; move < list->moves + list->count; move++, fields += ORDER_FIELDS) {
        fields[ORDER_TO] = move->to;
        fields[ORDER_FROM] = move->from;
        fields[ORDER_SIZE] = move->bytes << 32 | move->word;
    }
    post(waiter, order);
    return true;
}

static bool put_stream_behind(struct cuda_context *cuda, const struct waiter *waiter)
{
    struct context_scope scope;
    if (cuda_enter(cuda, &scope) != STATUS_OK)
        return false;
    bool behind = driver.cuEventRecord(waiter->event, waiter->stream) == CUDA_SUCCESS &&
                  driver.cuStreamWaitEvent(cuda->stream, waiter->event, 0) == CUDA_SUCCESS;
    context_leave(&scope);
    return behind;
}

/* It may have read the order already, so the same copies must not be reported done before it has ended. */
enum waiter_answer waiter_ask(struct cuda_context *cuda, bool now)
{
    struct waiter *waiter = &cuda->waiters[WAITER_MOVES];
    if (!now && !has_ended(cuda, waiter))
        return WAITER_SILENT;
    enum waiter_answer answer = answer_of(waiter);
    if (answer == WAITER_SILENT) {
        erase_order(waiter);
        if (!put_stream_behind(cuda, waiter))
            await_answer(waiter);
    }
    return note_outcome(waiter, answer == WAITER_DONE);
}

bool waiter_hire(struct cuda_context *cuda)
{
    return launch(cuda, WAITER_REDUCES);
}

void waiter_discharge(struct cuda_context *cuda)
{
    dismiss(cuda, &cuda->waiters[WAITER_REDUCES]);
}

void waiter_order_reduction(struct cuda_context *cuda, struct reduce_argument *argument)
{
    const struct reduction *how = &argument->reduction;
    reduce_set_grain(argument);
    uint64_t order[MAILBOX_WORDS] = {
        [ORDER_HOW] = HOW_PUT(HOW_WIDTH, how->width) | HOW_PUT(HOW_EXTRA, how->extra) | HOW_PUT(HOW_OP, how->op) |
                      HOW_PUT(HOW_NUMBER, how->number) | HOW_PUT(HOW_GRAIN, argument->grain) |
                      HOW_PUT(HOW_SOURCES, argument->source_count) | HOW_PUT(HOW_TARGETS, argument->target_count),
        [ORDER_COUNT] = argument->count + ORDER_BLANK};
    memcpy(order + ORDER_SOURCES, argument->sources, ORDER_WAYS * sizeof *order);
    memcpy(order + ORDER_TARGETS, argument->targets, ORDER_WAYS * sizeof *order);
    spinlock_take(&cuda->lock);
    post(&cuda->waiters[WAITER_REDUCES], order);
    spinlock_drop(&cuda->lock);
}

/* Unlike a copy, a reduction in place cannot be made twice. So it is the answer after a failure that counts. */
enum waiter_answer waiter_ask_about_reduction(struct cuda_context *cuda)
{
    struct waiter *waiter = &cuda->waiters[WAITER_REDUCES];
    if (!has_ended(cuda, waiter))
        return WAITER_SILENT;
    if (answer_of(waiter) == WAITER_SILENT) {
        erase_order(waiter);
        await_answer(waiter);
    }
    spinlock_take(&cuda->lock);
    enum waiter_answer answer = note_outcome(waiter, answer_of(waiter) == WAITER_DONE);
    waiter->hired = false;
    spinlock_drop(&cuda->lock);
    return answer;
}
