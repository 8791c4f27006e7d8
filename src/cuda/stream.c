/*
 * Work is counted, and a ticket is a count. A ring of events marks some of the counts. They pass in order, so only the
 * oldest is ever queried, however many transfers are waiting. A ticket gets its mark when it is first asked about, so
 * copies that are queued together share one.
 */
#include "cuda/stream.h"

#include "cuda/cuda_context_state.h"
#include "cuda/driver.h"

enum status stream_enter(struct cuda_context *cuda, struct context_scope *scope, CUstream *stream)
{
    *stream = cuda->stream;
    return cuda_enter(cuda, scope);
}

void stream_leave(struct cuda_context *cuda, struct context_scope *scope, bool kernel)
{
    atomic_store_explicit(&cuda->kernel_last, kernel, memory_order_relaxed);
    cuda->queued++;
    context_leave(scope);
}

static uint64_t raise_to(_Atomic uint64_t *count, uint64_t ticket)
{
    uint64_t known = *count;
    while (known < ticket && !atomic_compare_exchange_weak(count, &known, ticket))
        continue;
    return ticket;
}

void stream_note_finished(struct cuda_context *cuda, uint64_t ticket)
{
    raise_to(&cuda->finished, ticket);
}

static enum doorbell_answer listen(struct cuda_context *cuda, uint64_t ticket)
{
    if (cuda->finished >= ticket)
        return DOORBELL_RUNG;
    if (!batch_flush(cuda, ticket, false))
        return DOORBELL_NOT_YET;
    if (cuda->finished >= ticket)
        return DOORBELL_RUNG;
    enum doorbell_answer answer = doorbell_ask(cuda, ticket);
    if (answer == DOORBELL_RUNG)
        stream_note_finished(cuda, ticket);
    return answer;
}

static struct mark *mark_at(struct cuda_context *cuda, unsigned index)
{
    return &cuda->marks[(cuda->first_mark + index) % STREAM_MARKS];
}

/* False if the driver refuses. Each place in the ring keeps its event. When it is full, the newest mark moves on. */
static bool place_mark(struct cuda_context *cuda, uint64_t ticket)
{
    if (cuda->marked >= ticket)
        return true;
    for (; cuda->mark_count && mark_at(cuda, 0)->ticket <= cuda->finished; cuda->mark_count--)
        cuda->first_mark++;
    unsigned index = cuda->mark_count < STREAM_MARKS ? cuda->mark_count : STREAM_MARKS - 1;
    struct mark *mark = mark_at(cuda, index);
    uint64_t covered = batch_launch(cuda);
    if ((!mark->event && driver.cuEventCreate(&mark->event, CU_EVENT_DISABLE_TIMING) != CUDA_SUCCESS) ||
        driver.cuEventRecord(mark->event, cuda->stream) != CUDA_SUCCESS)
        return false;
    cuda->marked = mark->ticket = covered;
    cuda->mark_count = index + 1;
    return true;
}

static void mark_if_unfinished(struct cuda_context *cuda, uint64_t ticket)
{
    struct context_scope scope;
    if (cuda->finished >= ticket || cuda->marked >= ticket || cuda_enter(cuda, &scope) != STATUS_OK)
        return;
    spinlock_take(&cuda->lock);
    place_mark(cuda, ticket);
    spinlock_drop(&cuda->lock);
    context_leave(&scope);
}

uint64_t stream_ticket(struct cuda_context *cuda)
{
    return raise_to(&cuda->issued, cuda->queued);
}

uint64_t stream_mark(struct cuda_context *cuda)
{
    uint64_t ticket = cuda->queued;
    listen(cuda, ticket);
    mark_if_unfinished(cuda, ticket);
    return ticket;
}

void stream_hand_over(void)
{
    for (struct cuda_context *cuda = cuda_first(); cuda; cuda = cuda->next) {
        uint64_t ticket = cuda->issued;
        batch_flush(cuda, ticket, true);
        if (!cuda->dead)
            mark_if_unfinished(cuda, ticket);
    }
}

static CUresult pass_marks(struct cuda_context *cuda, uint64_t ticket)
{
    while (cuda->finished < ticket) {
        if (!place_mark(cuda, ticket))
            return CUDA_ERROR_UNKNOWN;
        const struct mark *oldest = mark_at(cuda, 0);
        CUresult result = oldest->ticket <= cuda->finished ? CUDA_SUCCESS : driver.cuEventQuery(oldest->event);
        if (result != CUDA_SUCCESS)
            return result;
        stream_note_finished(cuda, oldest->ticket);
        cuda->first_mark++;
        cuda->mark_count--;
    }
    return CUDA_SUCCESS;
}

/* Where events fail, waiting for the stream still tells, and gives the cause if the context is ruined. */
bool stream_reached(struct cuda_context *cuda, uint64_t ticket, enum status *status)
{
    enum doorbell_answer answer = batch_lingers(cuda, ticket) ? DOORBELL_NOT_YET : listen(cuda, ticket);
    if (answer == DOORBELL_NOT_YET)
        return false;
    CUresult result = answer == DOORBELL_RUNG ? CUDA_SUCCESS : CUDA_ERROR_UNKNOWN;
    struct context_scope scope;
    if (result != CUDA_SUCCESS && cuda_enter(cuda, &scope) == STATUS_OK) {
        spinlock_take(&cuda->lock);
        result = pass_marks(cuda, ticket);
        spinlock_drop(&cuda->lock);
        context_leave(&scope);
    }
    if (result == CUDA_ERROR_NOT_READY)
        return false;
    *status = result == CUDA_SUCCESS ? STATUS_OK : stream_finish(cuda);
    return true;
}

static enum status finish(struct cuda_context *cuda)
{
    uint64_t ticket = cuda->queued;
    enum doorbell_answer answer;
    while ((answer = listen(cuda, ticket)) == DOORBELL_NOT_YET)
        continue;
    if (answer == DOORBELL_RUNG)
        return STATUS_OK;

    struct context_scope scope;
    enum status status = cuda_enter(cuda, &scope);
    if (status != STATUS_OK)
        return status;
    status = DRIVER(cuStreamSynchronize, cuda->stream);
    context_leave(&scope);
    if (status == STATUS_OK)
        stream_note_finished(cuda, ticket);
    return status;
}

/* The memory is reused after a failure too, so unless the context is ruined, no copy may be left in flight. */
enum status stream_finish(struct cuda_context *cuda)
{
    enum status status = finish(cuda);
    if (status != STATUS_OK)
        finish(cuda);
    return status;
}
