#include "cuda/waiter_moves.h"

#include <string.h>

#include "cuda/cuda_context_state.h"
#include "cuda/driver.h"
#include "cuda/fence.h"
#include "cuda/idle.h"
#include "cuda/ordered_download.h"
#include "cuda/pin.h"
#include "cuda/submission.h"
#include "cuda/warmup.h"

static const struct kernel kernel = {
#include "wait.ptx.inc"
    , "gpuferry_wait", sizeof(struct wait_argument)};

_Static_assert(MAILBOX_REST + ORDER_WORDS(MOVES_MAX) - ORDER_HEAD <= MAILBOX_WORDS, "any batch fits");
_Static_assert(MAILBOX_FENCE(0) < MAILBOX_HEAD(1), "a watcher needs only its line");
_Static_assert(WAIT_WORKERS(WAITER_THREADS) % WAIT_GROUP_THREADS == 0, "the workers are whole groups");

static _Thread_local struct {
    struct cuda_context *cuda; /* where this thread has launched one that it has yet to send away */
    bool kept;                 /* by the call that it is in */
    bool left_running;         /* by an earlier one, and no call has waited since */
} own;

static struct waiter *waiter_of(struct cuda_context *cuda)
{
    return &cuda->waiters[WAITER_MOVES];
}

static struct mailbox *next_mailbox(const struct waiter *waiter)
{
    return &waiter->mailboxes->pair[waiter->mailbox == waiter->mailboxes->pair];
}

static void set_attended(const struct waiter *waiter, bool attended)
{
    __atomic_store_n(&waiter->mailboxes->attended, attended, __ATOMIC_RELAXED);
}

static bool has_started(const struct waiter *waiter)
{
    return __atomic_load_n(&waiter->mailboxes->started, __ATOMIC_RELAXED);
}

static bool is_waiting(struct waiter *waiter)
{
    if (!waiter->waits || waiter_answer(waiter->mailbox) == WAITER_SILENT)
        return waiter->waits;
    if (!waiter->mailboxes->attended)
        waiter_note_loss(waiter, WAITER_COST_UNATTENDED);
    else if (waiter->served == 0)
        waiter_note_loss(waiter, WAITER_COST_IN_VAIN);
    return waiter->waits = false;
}

/* The hooks may have missed a kernel that keeps it from starting. */
static bool takes_orders(struct waiter *waiter)
{
    return is_waiting(waiter) && (waiter->trusted || has_started(waiter));
}

static uint64_t tiles_of(const struct move *move)
{
    uint64_t tile = (uint64_t)MOVE_DEPTH * WAIT_GROUP_THREADS * move->word;
    return (move->bytes + tile - 1) / tile;
}

/* The CPU can read a source that is pinned memory, if that has the same address for the kernel. */
static void enclose_data(struct cuda_context *cuda, const struct move *move, uint64_t *order)
{
    const unsigned char *data = (const unsigned char *)(uintptr_t)move->from;
    if (move->bytes > ORDER_DATA_MAX || pin_recent_address(cuda, data, move->bytes) != move->from)
        return;
    order[ORDER_MOVES + ORDER_FROM] = ORDER_BLANK;
    for (size_t at = 0; at < move->bytes; at++)
        order[ORDER_DATA + at / ORDER_DATA_PER_WORD] |= UINT64_C(1) << 63 | (uint64_t)data[at]
                                                                                << at % ORDER_DATA_PER_WORD * 8;
}

static void post_heads(struct mailbox *mailbox, const uint64_t *order)
{
    for (size_t watcher = 0; watcher < WATCHERS; watcher++)
        waiter_post(mailbox, MAILBOX_HEAD(watcher), order, ORDER_HEAD);
}

static void tell_watchers(struct mailbox *mailbox, size_t index, uint64_t word)
{
    for (size_t watcher = 0; watcher < WATCHERS; watcher++)
        waiter_post(mailbox, MAILBOX_HEAD(watcher) + index, &word, 1);
}

/* It looks at the next mailbox only once it has read this order, so that one can be emptied first. */
static void give_order(struct cuda_context *cuda, bool download, const struct move *moves, uint32_t count)
{
    struct waiter *waiter = waiter_of(cuda);
    uint64_t order[ORDER_WORDS(MOVES_MAX)], *fields = order + ORDER_MOVES, tiles = 0;
    memset(order, 0, ORDER_HEAD * sizeof *order);
    order[ORDER_KIND] = ORDER_DOWNLOAD + (download ? 0 : count);
    for (const struct move *move = moves; move < moves + count; move++, fields += ORDER_FIELDS) {
        fields[ORDER_TO] = move->to;
        fields[ORDER_FROM] = move->from;
        tiles += tiles_of(move);
        fields[ORDER_SIZE] = move->bytes << 32 | tiles << 16 | move->word;
    }
    if (!download && count == 1)
        enclose_data(cuda, moves, order);
    *next_mailbox(waiter) = (struct mailbox){0};
    if (ORDER_WORDS(count) > ORDER_HEAD)
        waiter_post(waiter->mailbox, MAILBOX_REST, order + ORDER_HEAD, ORDER_WORDS(count) - ORDER_HEAD);
    post_heads(waiter->mailbox, order);
    waiter_note_posted(waiter);
    waiter->hired = true;
}

/* True if it has been of no use. */
static bool send_away(struct waiter *waiter)
{
    if (waiter->hired && !waiter->leaving) {
        post_heads(next_mailbox(waiter), NULL);
        waiter->leaving = true;
    }
    if (!is_waiting(waiter))
        return false;
    post_heads(waiter->mailbox, NULL);
    waiter_note_posted(waiter);
    if (waiter->served == 0)
        waiter_note_loss(waiter, WAITER_COST_IN_VAIN);
    return waiter->served == 0;
}

/* It may have read the order already. Either way it then leaves. */
static void withdraw_order(struct waiter *waiter)
{
    send_away(waiter);
    tell_watchers(waiter->mailbox, ORDER_KIND, ORDER_BLANK);
    atomic_thread_fence(memory_order_seq_cst);
}

static enum waiter_answer collect(struct waiter *waiter, enum waiter_answer answer)
{
    waiter->hired = false;
    if (answer != WAITER_DONE) {
        waiter_note_loss(waiter, WAITER_COST_IN_VAIN);
        return WAITER_GAVE_UP;
    }
    waiter_note_served(waiter);
    waiter->mailbox = next_mailbox(waiter);
    waiter->waits = !waiter->leaving;
    if (waiter->served == WAITER_ORDERS_MAX) {
        send_away(waiter);
        waiter->skips++;
    }
    return WAITER_DONE;
}

/* One that another rank kept from starting would hold up the application's next wait for the whole GPU. */
static bool may_launch(struct cuda_context *cuda)
{
    return cuda_exclusive(cuda) && cuda->finished == cuda->queued;
}

static void launch(struct cuda_context *cuda, bool trusted, uint64_t submissions)
{
    struct waiter *waiter = waiter_of(cuda);
    spinlock_take(&cuda->lock);
    if (waiter_start(cuda, WAITER_MOVES, &kernel, WAITER_THREADS)) {
        waiter->trusted = trusted;
        waiter->submissions = submissions;
        waiter->skips += ++waiter->launches % WAITER_LAUNCHES_MAX == 0;
        own.cuda = cuda;
    }
    spinlock_drop(&cuda->lock);
}

/* The thread that launched the last one may never look at it again. */
static bool is_due(struct cuda_context *cuda)
{
    spinlock_take(&cuda->lock);
    bool waiting = is_waiting(waiter_of(cuda));
    spinlock_drop(&cuda->lock);
    return !waiting && waiter_is_due(cuda, WAITER_MOVES);
}

bool waiter_is_wanted(struct cuda_context *cuda)
{
    waiter_attend();
    return waiter_of(cuda)->wanted && !own.cuda && may_launch(cuda);
}

void waiter_launch(struct cuda_context *cuda)
{
    uint64_t submissions = submissions_ended();
    if (is_due(cuda) && cuda_idle_but_for_shim(cuda) && kernel_ready(cuda, &kernel))
        launch(cuda, true, submissions);
}

/* A count of 0 may mean that the hooks see nothing. */
bool waiter_found_room(struct cuda_context *cuda)
{
    struct waiter *waiter = waiter_of(cuda);
    if (own.cuda != cuda)
        return false;
    spinlock_take(&cuda->lock);
    bool found =
        is_waiting(waiter) && has_started(waiter) && waiter->submissions && waiter->submissions == submissions_begun();
    spinlock_drop(&cuda->lock);
    return found;
}

/*
 * Even one that is not done may be writing, so its answer comes before any other use of the memory. The data has mostly
 * come before that, and is fetched meanwhile for the MPI.
 */
static bool finish_download(struct cuda_context *cuda, const char *to, size_t bytes)
{
    struct waiter *waiter = waiter_of(cuda);
    warmup_fetch_one();
    for (size_t at = 0; !waiter_has_answered(cuda, waiter);)
        for (int line = 0; line < WAITER_PREFETCHES; line++, at = at + CPU_LINE < bytes ? at + CPU_LINE : 0)
            __builtin_prefetch(to + at);
    spinlock_take(&cuda->lock);
    if (waiter_answer(waiter->mailbox) == WAITER_SILENT) {
        withdraw_order(waiter);
        waiter_await_answer(waiter);
    }
    bool done = collect(waiter, waiter_answer(waiter->mailbox)) == WAITER_DONE;
    spinlock_drop(&cuda->lock);
    return done;
}

bool waiter_is_ready(struct cuda_context *cuda)
{
    if (!cuda || own.cuda != cuda)
        return false;
    spinlock_take(&cuda->lock);
    bool ready = takes_orders(waiter_of(cuda));
    spinlock_drop(&cuda->lock);
    return ready;
}

/*
 * A kernel would move managed pages, and fault at a hole in virtual memory. Memory from a pool or a graph may not be
 * there until the fence has passed.
 */
static bool download_by_order(struct cuda_context *cuda, void *to, const struct memory *memory, const void *from,
                              size_t bytes)
{
    struct waiter *waiter = waiter_of(cuda);
    struct move move = {.from = (uintptr_t)from, .bytes = bytes};
    if (!waiter_is_ready(cuda) || memory->kind == MEMORY_MANAGED || !memory_holds(memory, move.from, bytes) ||
        pointer_is_virtual(memory, move.from) || !(move.to = kernel_address(cuda, to, bytes)))
        return false;
    move.word = move_word_for(&move);
    bool early = memory->kind == MEMORY_DEVICE && bytes <= DOWNLOAD_WORDS_MAX * sizeof(download_word) &&
                 (move.to | move.from | bytes) % sizeof(download_word) == 0;
    if (!early && (tiles_of(&move) > WAITER_TILES_MAX || !fence_passes_soon(cuda)))
        return false;
    spinlock_take(&cuda->lock);
    bool ordered = takes_orders(waiter);
    if (ordered)
        give_order(cuda, early, &move, 1);
    spinlock_drop(&cuda->lock);
    if (!ordered)
        return false;
    bool passed = !early || fence_passes_soon(cuda);
    if (early)
        tell_watchers(waiter->mailbox, MAILBOX_FENCE(0), passed ? ORDER_FENCE_PASSED : ORDER_BLANK);
    if (passed)
        fence_note_download(cuda);
    return finish_download(cuda, to, bytes);
}

/* Asking the driver takes time, so a GPU that stays busy is asked less and less often. */
static bool seems_idle(struct cuda_context *cuda)
{
    struct waiter *waiter = waiter_of(cuda);
    bool idle = submissions_left_no_kernel() || cuda_idle_but_for_shim(cuda);
    spinlock_take(&cuda->lock);
    waiter->skips += idle ? 0 : waiter->refusals;
    waiter->refusals = idle ? 0 : waiter->refusals + (waiter->refusals < WAITER_BUSY_SKIPS_MAX);
    spinlock_drop(&cuda->lock);
    return idle;
}

/* A kernel would bar the CPU from all managed memory on a GPU that has no concurrent access to it. */
static bool is_worth_launching(struct cuda_context *cuda)
{
    return (!own.cuda || own.cuda == cuda) && may_launch(cuda) && cuda->identity.concurrent_managed_access &&
           cuda_sees_every_stream() && is_due(cuda) && seems_idle(cuda) && batch_has_copies_kernel(cuda) &&
           kernel_ready(cuda, &kernel);
}

/* The launch takes no longer than the copy. */
static bool download_by_copy(struct cuda_context *cuda, void *to, const struct memory *memory, const void *from,
                             size_t bytes, bool followed, enum status *status)
{
    uint64_t submissions = submissions_ended();
    bool launches = followed && is_worth_launching(cuda);
    size_t watched = ordered_download_watch(cuda, to, memory, bytes);
    if (!ordered_download_begin(to, from, bytes, status))
        return false;
    if (*status == STATUS_OK && launches)
        launch(cuda, false, submissions);
    if (*status == STATUS_OK)
        *status = ordered_download_end(cuda, to, watched);
    return true;
}

bool waiter_download(struct cuda_context *cuda, void *to, const struct memory *memory, const void *from, size_t bytes,
                     bool followed, enum status *status)
{
    struct context_scope scope;
    *status = STATUS_OK;
    if (cuda_enter(cuda, &scope) != STATUS_OK)
        return false;
    bool done =
        ordered_download_is_possible(&scope) && (download_by_order(cuda, to, memory, from, bytes) ||
                                                 download_by_copy(cuda, to, memory, from, bytes, followed, status));
    context_leave(&scope);
    return done;
}

void waiter_keep(void)
{
    own.kept = own.cuda != NULL;
}

void waiter_attend(void)
{
    if (!own.left_running)
        return;
    struct cuda_context *cuda = own.cuda;
    own.left_running = false;
    spinlock_take(&cuda->lock);
    if (is_waiting(waiter_of(cuda)))
        set_attended(waiter_of(cuda), true);
    else
        own.cuda = NULL;
    spinlock_drop(&cuda->lock);
}

void waiter_end_call(void)
{
    struct cuda_context *cuda = own.cuda;
    bool kept = own.kept;
    own.kept = false;
    if (!cuda)
        return;
    struct waiter *waiter = waiter_of(cuda);
    spinlock_take(&cuda->lock);
    own.left_running = kept && is_waiting(waiter);
    if (own.left_running)
        set_attended(waiter, false);
    else if (send_away(waiter))
        waiter_await_end(cuda, waiter);
    spinlock_drop(&cuda->lock);
    own.cuda = own.left_running ? cuda : NULL;
}

bool waiter_order(struct cuda_context *cuda, const struct move_list *list)
{
    struct waiter *waiter = waiter_of(cuda);
    uint64_t tiles = 0;
    for (uint32_t i = 0; list && i < list->count; i++)
        tiles += tiles_of(&list->moves[i]);
    bool suits = list && tiles <= WAITER_TILES_MAX;
    atomic_store_explicit(&waiter->wanted, suits, memory_order_relaxed);
    if (!suits || !takes_orders(waiter)) {
        send_away(waiter);
        return false;
    }
    give_order(cuda, false, list->moves, list->count);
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

/* The same copies must not be reported done while it may be making them. One that is running answers very soon. */
enum waiter_answer waiter_ask(struct cuda_context *cuda, bool now)
{
    struct waiter *waiter = waiter_of(cuda);
    if (!now && !waiter_has_answered(cuda, waiter))
        return WAITER_SILENT;
    enum waiter_answer answer;
    while ((answer = waiter_answer(waiter->mailbox)) == WAITER_SILENT && clock_now() < waiter->deadline)
        continue;
    if (answer == WAITER_SILENT) {
        withdraw_order(waiter);
        if (!put_stream_behind(cuda, waiter))
            waiter_await_answer(waiter);
    }
    return collect(waiter, answer);
}
