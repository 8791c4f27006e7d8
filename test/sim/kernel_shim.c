/* The shim's kernels. */
#include <stdalign.h>
#include <stdatomic.h>

#include "sim/call.h"
#include "sim/kernel.h"

/* A misaligned access faults as a stray one does. */
static void *aligned_memory(unsigned long long address, size_t alignment, size_t bytes, bool writes)
{
    return sim_kernel_access(address % alignment ? 0 : address, bytes, writes);
}

#define IS_CONST(type) __builtin_types_compatible_p(__typeof__(type) *, const __typeof__(type) *)
#define KERNEL_MEMORY(type, address, count)                                                                            \
    ((type *)aligned_memory(address, alignof(type), (count) * sizeof(type), !IS_CONST(type)))

#include "cuda/kernels/changes.h"
#include "cuda/kernels/compare.h"
#include "cuda/kernels/digest.h"
#include "cuda/kernels/move.h"
#include "cuda/kernels/pack.h"
#include "cuda/kernels/wait.h"
#include "cuda/kernels/wait_reduce.h"

/* Fewer threads than a GPU runs, for speed, but enough to go round the loop out of order. */
enum { THREADS = 3 };

static void ring(const struct ring *ring)
{
    /* A counter that does not start at 0 rings too early. */
    if (ring->doorbell && *KERNEL_MEMORY(const uint32_t, ring->ended, 1) != 0)
        sim_kernel_memory(0, 1);
    if (ring->doorbell)
        *KERNEL_MEMORY(_Atomic uint32_t, ring->doorbell, 1) = ring->count;
}

static void move(const void *list, const struct sim_launch *launch)
{
    for (unsigned block = launch->grid[0]; block-- > 0;)
        for (unsigned lane = 0; lane < launch->block[0]; lane++)
            move_thread(list, block, launch->grid[0], lane, launch->block[0]);
    ring(&((const struct move_list *)list)->ring);
}

static void pack(const void *by_value, const struct sim_launch *launch)
{
    const struct pack_argument *argument = by_value;
    for (unsigned block = launch->grid[0]; block-- > 0;)
        for (unsigned lane = 0; lane < launch->block[0]; lane++)
            pack_thread(argument, block, launch->grid[0], lane, launch->block[0]);
    ring(&argument->list.ring);
}

static bool has_order(uint64_t address, size_t first, uint64_t *order, size_t words)
{
    const struct mailbox *mailbox = KERNEL_MEMORY(const struct mailbox, address, 1);
    bool ordered = true;
    for (size_t i = 0; i < words; i++)
        ordered &= (order[i] = __atomic_load_n(&mailbox->order[first + i], __ATOMIC_ACQUIRE)) != 0;
    return ordered;
}

static void answer(uint64_t address, bool done)
{
    __atomic_store_n(&KERNEL_MEMORY(struct mailbox, address, 1)->answer, done ? WAITER_DONE : WAITER_GAVE_UP,
                     __ATOMIC_RELEASE);
}

struct waiting {
    unsigned looks, turn;
    bool started, awaits_fence;
    uint64_t order[MAILBOX_WORDS];
    download_word sent[DOWNLOAD_WORDS_MAX];
};

static bool download_pass(struct waiting *waiting, bool again, unsigned lanes)
{
    bool wrote = false;
    for (unsigned lane = 0; lane < lanes; lane++)
        wrote |= download_thread(waiting->order, waiting->sent, again, lane, lanes);
    return wrote;
}

/* Gives its answer, if it has come to one. Any watcher may be the first to see a word. */
static enum waiter_answer look(struct waiting *waiting, uint64_t mailbox, unsigned lanes)
{
    uint64_t *order = waiting->order, word;
    size_t watcher = (size_t)(counters[SIMCUDA_WAITER_DOWNLOADS] + counters[SIMCUDA_WAITER_COPIES]) % WATCHERS;
    if (waiting->awaits_fence) {
        if (!has_order(mailbox, MAILBOX_FENCE((watcher + 1) % WATCHERS), &word, 1))
            return WAITER_SILENT;
        if (word != ORDER_FENCE_PASSED)
            return WAITER_GAVE_UP;
        counters[SIMCUDA_WAITER_CORRECTIONS] += download_pass(waiting, true, lanes);
        counters[SIMCUDA_WAITER_DOWNLOADS]++;
        return WAITER_DONE;
    }
    if (!has_order(mailbox, MAILBOX_HEAD(watcher), order, ORDER_HEAD))
        return WAITER_SILENT;
    if (order[ORDER_KIND] == ORDER_BLANK)
        return WAITER_GAVE_UP;
    if ((waiting->awaits_fence = order[ORDER_KIND] == ORDER_DOWNLOAD)) {
        download_pass(waiting, false, lanes);
        waiting->looks = 0;
        return WAITER_SILENT;
    }
    if (order_words(order) > ORDER_HEAD &&
        !has_order(mailbox, MAILBOX_REST, order + ORDER_HEAD, order_words(order) - ORDER_HEAD))
        return WAITER_SILENT;
    for (unsigned lane = 0; lane < lanes; lane++)
        wait_thread(order, lane, lanes);
    counters[SIMCUDA_WAITER_COPIES]++;
    counters[SIMCUDA_WAITER_ENCLOSED] += order_has_data(order);
    return WAITER_DONE;
}

static atomic_bool cores_taken;

void simcuda_take_cores(bool taken)
{
    cores_taken = taken;
}

/* A call of the driver is quicker than a look over the bus, so it gets twice as many. */
static bool await_moves(const void *by_value, const struct sim_launch *launch, void *state)
{
    const struct wait_argument *argument = by_value;
    struct waiting *waiting = state;
    if (!(waiting->started |= !cores_taken))
        return false;
    struct mailboxes *mailboxes = KERNEL_MEMORY(struct mailboxes, argument->mailbox, 1);
    __atomic_store_n(&mailboxes->started, 1, __ATOMIC_RELAXED);
    uint64_t mailbox = argument->mailbox + waiting->turn * sizeof(struct mailbox);
    enum waiter_answer result = look(waiting, mailbox, WAIT_WORKERS(launch->block[0]));
    uint64_t round = 2 * argument->looks;
    bool attended = __atomic_load_n(&mailboxes->attended, __ATOMIC_RELAXED) && !waiting->awaits_fence;
    if (result == WAITER_SILENT &&
        (++waiting->looks % round != 0 || (attended && waiting->looks < MAILBOX_ROUNDS * round)))
        return false;
    answer(mailbox, result == WAITER_DONE);
    waiting->turn ^= 1;
    waiting->looks = 0;
    waiting->awaits_fence = false;
    return result != WAITER_DONE;
}

/* It has one look. So it finds its order if it runs as late as it can, and gives up if it runs at once. */
static void await_reduction(const void *by_value, const struct sim_launch *launch)
{
    uint64_t mailbox = ((const struct wait_argument *)by_value)->mailbox, order[MAILBOX_WORDS];
    struct reduce_argument argument = {0};
    bool ordered = has_order(mailbox, 0, order, ORDER_REDUCTION_WORDS);
    for (unsigned lane = 0; ordered && lane < launch->block[0]; lane++)
        wait_reduce_read(order, &argument, lane);
    for (unsigned thread = 0; ordered && thread < THREADS; thread++)
        reduce_thread(&argument, thread, THREADS);
    counters[SIMCUDA_WAITER_REDUCTIONS] += argument.count > 0;
    answer(mailbox, ordered);
}

static void reduce(const void *argument, const struct sim_launch *launch)
{
    (void)launch;
    for (unsigned thread = 0; thread < THREADS; thread++)
        reduce_thread(argument, thread, THREADS);
    ring(&((const struct reduce_argument *)argument)->ring);
}

static void changes(const void *argument, const struct sim_launch *launch)
{
    (void)launch;
    for (unsigned thread = THREADS; thread-- > 0;)
        changes_thread(argument, thread, THREADS);
    ring(&((const struct changes_argument *)argument)->ring);
}

static void compare(const void *argument, const struct sim_launch *launch)
{
    (void)launch;
    for (unsigned thread = THREADS; thread-- > 0;)
        compare_thread(argument, thread, THREADS);
    ring(&((const struct compare_argument *)argument)->ring);
}

static void digest(const void *argument, const struct sim_launch *launch)
{
    (void)launch;
    for (unsigned thread = THREADS; thread-- > 0;)
        digest_thread(argument, thread, THREADS);
    ring(&((const struct digest_argument *)argument)->ring);
}

__attribute__((constructor)) static void register_kernels(void)
{
    sim_kernel_register("gpuferry_move", sizeof(struct move_list), move);
    sim_kernel_register_resident("gpuferry_wait", sizeof(struct wait_argument), sizeof(struct waiting), await_moves);
    sim_kernel_register("gpuferry_wait_reduce", sizeof(struct wait_argument), await_reduction);
    sim_kernel_register("gpuferry_pack", sizeof(struct pack_argument), pack);
    sim_kernel_register("gpuferry_reduce", sizeof(struct reduce_argument), reduce);
    sim_kernel_register("gpuferry_changes", sizeof(struct changes_argument), changes);
    sim_kernel_register("gpuferry_compare", sizeof(struct compare_argument), compare);
    sim_kernel_register("gpuferry_digest", sizeof(struct digest_argument), digest);
}
