/* The shim's kernels. */
#include <stdalign.h>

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

/* A waiter has one look. So it finds its order if it runs as late as it can, and gives up if it runs at once. */
static void await_order(const struct wait_argument *argument, int words, unsigned lanes,
                        void (*obey)(const uint64_t *order, unsigned lanes))
{
    struct mailbox *mailbox = KERNEL_MEMORY(struct mailbox, argument->mailbox, 1);
    uint64_t order[MAILBOX_WORDS];
    bool ordered = true;
    for (int i = 0; i < words; i++)
        ordered &= (order[i] = __atomic_load_n(&mailbox->order[i], __ATOMIC_ACQUIRE)) != 0;
    if (ordered)
        obey(order, lanes);
    __atomic_store_n(&mailbox->answer, ordered ? WAITER_DONE : WAITER_GAVE_UP, __ATOMIC_RELEASE);
}

static void move_as_ordered(const uint64_t *order, unsigned lanes)
{
    for (unsigned lane = 0; lane < lanes; lane++)
        wait_thread(order, lane, lanes);
}

static void await_moves(const void *argument, const struct sim_launch *launch)
{
    await_order(argument, ORDER_WORDS, launch->block[0], move_as_ordered);
}

static void reduce_as_ordered(const uint64_t *order, unsigned lanes)
{
    struct reduce_argument argument = {0};
    for (unsigned lane = 0; lane < lanes; lane++)
        wait_reduce_read(order, &argument, lane);
    for (unsigned thread = 0; thread < THREADS; thread++)
        reduce_thread(&argument, thread, THREADS);
    counters[SIMCUDA_WAITER_REDUCTIONS] += argument.count > 0;
}

static void await_reduction(const void *argument, const struct sim_launch *launch)
{
    await_order(argument, MAILBOX_WORDS, launch->block[0], reduce_as_ordered);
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
    sim_kernel_register("gpuferry_wait", sizeof(struct wait_argument), await_moves);
    sim_kernel_register("gpuferry_wait_reduce", sizeof(struct wait_argument), await_reduction);
    sim_kernel_register("gpuferry_pack", sizeof(struct pack_argument), pack);
    sim_kernel_register("gpuferry_reduce", sizeof(struct reduce_argument), reduce);
    sim_kernel_register("gpuferry_changes", sizeof(struct changes_argument), changes);
    sim_kernel_register("gpuferry_digest", sizeof(struct digest_argument), digest);
}
