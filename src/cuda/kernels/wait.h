/*
 * The waiting kernel for a batch of plain copies, or a download. It takes orders from two mailboxes in turn, until it
 * gets a blank one or none, and then answers that it has given up.
 *
 * A download is made while the CPU is still asking the driver about its fence. Once told that the fence has passed,
 * the kernel reads the data again, and corrects any word that has changed.
 */
#ifndef GPUFERRY_CUDA_KERNELS_WAIT_H
#define GPUFERRY_CUDA_KERNELS_WAIT_H

#include "cuda/kernels/mailbox.h"
#include "cuda/kernels/move_list.h"

/* An order is its kind and then its moves. Above ORDER_DOWNLOAD, the kind is the number of copies plus that. */
enum { ORDER_KIND, ORDER_MOVES };
enum { ORDER_DOWNLOAD = ORDER_BLANK + 1 };
enum { ORDER_TO, ORDER_FROM, ORDER_SIZE, ORDER_FIELDS }; /* the size is 32 bits of bytes, 16 of tiles_end, 16 of word */
#define ORDER_WORDS(moves) (ORDER_MOVES + (moves)*ORDER_FIELDS)

/* A look is one read over the bus, and takes in so many words. Any more are read afterwards. */
#define ORDER_HEAD ORDER_WORDS(4)

/*
 * Several warps watch the mailbox, a part of a trip over the bus apart. A GPU has one read of a cache line under way at
 * a time, so each has a copy of the head in a line of its own. The rest of the order follows these lines.
 */
#define WATCHERS 4
#define WATCHER_CYCLES 800
#define MAILBOX_HEAD(watcher) ((watcher) * (MAILBOX_LINE / sizeof(uint64_t)))
#define MAILBOX_REST MAILBOX_HEAD(WATCHERS)

/* The word on the fence comes later than a download's order, and is blank if the fence has not passed. */
#define MAILBOX_FENCE(watcher) (MAILBOX_HEAD(watcher) + ORDER_HEAD)
#define ORDER_FENCE_PASSED (ORDER_BLANK + 1)

/*
 * A few bytes from the host come in the head, after a single move whose source is blank. That saves a trip over the
 * bus. The last byte of each word keeps it from being 0.
 */
#define ORDER_DATA ORDER_WORDS(1)
#define ORDER_DATA_PER_WORD 7
#define ORDER_DATA_MAX ((size_t)(ORDER_HEAD - ORDER_DATA) * ORDER_DATA_PER_WORD)

KERNEL_FUNCTION uint32_t order_moves(const uint64_t *order)
{
    return (uint32_t)order[ORDER_KIND] - ORDER_DOWNLOAD;
}

KERNEL_FUNCTION uint32_t order_words(const uint64_t *order)
{
    return ORDER_WORDS(order_moves(order));
}

KERNEL_FUNCTION bool order_has_data(const uint64_t *order)
{
    return order[ORDER_MOVES + ORDER_FROM] == ORDER_BLANK;
}

/* A download is one move of whole words, which are kept in shared memory meanwhile. */
typedef uint32_t download_word;
#define DOWNLOAD_WORDS_MAX 4096

/*
 * The threads that do not watch are the workers. They are groups of so many, which share the tiles out so that their
 * reads over the bus overlap.
 */
#define WARP 32
#define WAIT_WORKERS(threads) ((threads)-WATCHERS * WARP)
#define WAIT_GROUP_THREADS 64

KERNEL_FUNCTION uint32_t order_tiles_before(const uint64_t *order, uint32_t index)
{
    return index ? (uint32_t)order[ORDER_WORDS(index - 1) + ORDER_SIZE] >> 16 : 0;
}

/* One core runs all the threads, and would take microseconds if each went through the whole list. */
KERNEL_FUNCTION uint32_t order_move_of(const uint64_t *order, uint32_t tile)
{
    uint32_t first = 0, end = order_moves(order);
    KERNEL_ROLLED
    while (end - first > 1) {
        uint32_t middle = (first + end) / 2;
        if (tile < order_tiles_before(order, middle))
            end = middle;
        else
            first = middle;
    }
    return first;
}

KERNEL_FUNCTION void wait_thread(const uint64_t *order, uint32_t lane, uint32_t lanes)
{
    if (order_has_data(order)) {
        if (lane < order[ORDER_MOVES + ORDER_SIZE] >> 32)
            *KERNEL_MEMORY(uint8_t, order[ORDER_MOVES + ORDER_TO] + lane, 1) =
                (uint8_t)(order[ORDER_DATA + lane / ORDER_DATA_PER_WORD] >> lane % ORDER_DATA_PER_WORD * 8);
        return;
    }
    uint32_t tiles = order_tiles_before(order, order_moves(order));
    KERNEL_ROLLED
    for (uint32_t tile = lane / WAIT_GROUP_THREADS; tile < tiles; tile += lanes / WAIT_GROUP_THREADS) {
        uint32_t index = order_move_of(order, tile);
        const uint64_t *fields = order + ORDER_WORDS(index);
        struct move move = {fields[ORDER_TO], fields[ORDER_FROM], fields[ORDER_SIZE] >> 32,
                            (uint16_t)fields[ORDER_SIZE], 0};
        move_tile(move, tile - order_tiles_before(order, index), lane % WAIT_GROUP_THREADS, WAIT_GROUP_THREADS);
    }
}

/* A thread's share in the first or the second pass of a download. True if it has written something. */
KERNEL_FUNCTION bool download_thread(const uint64_t *order, download_word *sent, bool again, uint32_t lane,
                                     uint32_t lanes)
{
    const uint64_t *fields = order + ORDER_MOVES;
    uint32_t words = (uint32_t)(fields[ORDER_SIZE] >> 32) / sizeof *sent;
    bool wrote = false;
    KERNEL_ROLLED
    for (uint32_t first = lane; first < words; first += MOVE_DEPTH * lanes) {
        download_word read[MOVE_DEPTH];
        for (uint32_t i = 0, at = first; i < MOVE_DEPTH; i++, at += lanes)
            read[i] = at < words ? *KERNEL_MEMORY(const download_word, fields[ORDER_FROM] + at * sizeof *sent, 1) : 0;
        for (uint32_t i = 0, at = first; i < MOVE_DEPTH; i++, at += lanes)
            if (at < words && (!again || read[i] != sent[at])) {
                *KERNEL_MEMORY(download_word, fields[ORDER_TO] + at * sizeof *sent, 1) = sent[at] = read[i];
                wrote = true;
            }
    }
    return wrote;
}

#ifdef __CUDA__
#define WORKERS WAIT_WORKERS((uint32_t)KERNEL_LANES)
#define WARP_ANY(condition) __nvvm_vote_any_sync(UINT32_MAX, condition)

/* In a download the last warp only flushes and answers. */
#define DOWNLOAD_LANES (WORKERS - WARP)

/* Each is 0 until some watcher has seen it, or has run out of looks and made it blank. The first to do so decides. */
static __attribute__((shared)) volatile int kind_word, fence_word;

/* These leave out the watchers, whose last looks may take long, except for the one that brings the order. */
enum barrier { BARRIER_ORDER = 1, BARRIER_WORK };

KERNEL_FUNCTION bool barrier_any(enum barrier barrier, bool condition)
{
    uint32_t any;
    asm volatile("{ .reg .pred p; setp.ne.u32 p, %1, 0; bar.red.or.pred p, %2, %3, p; selp.u32 %0, 1, 0, p; }"
                 : "=r"(any)
                 : "r"((uint32_t)condition), "r"((uint32_t)barrier),
                   "r"(WORKERS + (barrier == BARRIER_ORDER ? WARP : 0))
                 : "memory");
    return any;
}

/* Only the first watcher gives up, so that the others keep their distances. */
KERNEL_FUNCTION void watch_order(struct wait_argument argument, volatile struct mailboxes *mailboxes, uint64_t *order,
                                 uint32_t watcher, uint32_t lane)
{
    volatile uint64_t *head = ((struct mailbox *)argument.mailbox)->order + MAILBOX_HEAD(watcher);
    uint32_t start = __nvvm_read_ptx_sreg_clock(), looks = 0, rounds = 0;
    while (WARP_ANY(!kind_word && __nvvm_read_ptx_sreg_clock() - start < watcher * WATCHER_CYCLES))
        continue;
    KERNEL_ROLLED
    while (!WARP_ANY(kind_word)) {
        uint64_t word = lane < ORDER_HEAD ? head[lane] : ORDER_BLANK;
        if (WARP_ANY(word == 0)) {
            if (watcher > 0 || ++looks < (uint32_t)argument.looks)
                continue;
            looks = 0;
            if (++rounds < MAILBOX_ROUNDS && WARP_ANY(mailboxes->attended))
                continue;
            word = ORDER_BLANK;
        }
        if (WARP_ANY(lane == ORDER_KIND && __nvvm_atom_cas_gen_i((int *)&kind_word, 0, (int)word) == 0)) {
            if (lane < ORDER_HEAD)
                order[lane] = word;
            barrier_any(BARRIER_ORDER, false);
        }
    }
}

KERNEL_FUNCTION void watch_fence(struct wait_argument argument, uint32_t watcher)
{
    volatile uint64_t *word = ((struct mailbox *)argument.mailbox)->order + MAILBOX_FENCE(watcher);
    KERNEL_ROLLED
    for (uint32_t look = 0; !fence_word; look++)
        __nvvm_atom_cas_gen_i((int *)&fence_word, 0, look < (uint32_t)argument.looks ? (int)*word : ORDER_BLANK);
}

/* As mailbox_flush, if any worker has written. */
KERNEL_FUNCTION void flush_work(bool wrote)
{
    if (barrier_any(BARRIER_WORK, wrote) && KERNEL_LANE == MAILBOX_LANE)
        __nvvm_membar_sys();
}

/* This and the next two are true if they have carried out the order. */
KERNEL_FUNCTION bool download(const uint64_t *order, uint32_t worker)
{
    static __attribute__((shared)) download_word sent[DOWNLOAD_WORDS_MAX];
    flush_work(worker < DOWNLOAD_LANES && download_thread(order, sent, false, worker, DOWNLOAD_LANES));
    while (!fence_word)
        continue;
    bool passed = fence_word == ORDER_FENCE_PASSED;
    flush_work(passed && worker < DOWNLOAD_LANES && download_thread(order, sent, true, worker, DOWNLOAD_LANES));
    return passed;
}

KERNEL_FUNCTION bool copy(struct wait_argument argument, uint64_t *order, uint32_t worker)
{
    uint32_t words = order_words(order), index = ORDER_HEAD + worker;
    if (words > ORDER_HEAD &&
        barrier_any(BARRIER_WORK, index < words && !(order[index] = mailbox_watch(argument, MAILBOX_REST + worker))))
        return false;
    wait_thread(order, worker, WORKERS);
    flush_work(true);
    return true;
}

KERNEL_FUNCTION bool work(struct wait_argument argument, uint64_t *order, uint32_t worker)
{
    barrier_any(BARRIER_ORDER, false);
    if (order[ORDER_KIND] == ORDER_BLANK)
        return false;
    return order[ORDER_KIND] == ORDER_DOWNLOAD ? download(order, worker) : copy(argument, order, worker);
}

KERNEL_FUNCTION bool serve_order(struct wait_argument argument, volatile struct mailboxes *mailboxes)
{
    static __attribute__((shared)) uint64_t order[ORDER_WORDS(MOVES_MAX)];
    uint32_t warp = KERNEL_LANE / WARP, lane = KERNEL_LANE % WARP;
    bool done = false;
    if (KERNEL_LANE == 0)
        kind_word = fence_word = 0;
    __nvvm_bar_sync(0);
    if (warp < WATCHERS) {
        watch_order(argument, mailboxes, order, warp, lane);
        if (lane == 0 && kind_word == ORDER_DOWNLOAD)
            watch_fence(argument, warp);
    } else if ((done = work(argument, order, KERNEL_LANE - WATCHERS * WARP))) {
        mailbox_answer(argument, true);
    }
    return __nvvm_bar0_or(done);
}

KERNEL_ENTRY __attribute__((launch_bounds(1024))) gpuferry_wait(struct wait_argument first)
{
    volatile struct mailboxes *mailboxes = (volatile struct mailboxes *)first.mailbox;
    if (KERNEL_LANE == MAILBOX_LANE)
        mailboxes->started = 1;
    struct wait_argument argument = first;
    for (uint32_t turn = 1; serve_order(argument, mailboxes); turn ^= 1)
        argument.mailbox = first.mailbox + turn * sizeof(struct mailbox);
    mailbox_flush(); /* after this answer the mailboxes are used again, so no earlier one may come later */
    mailbox_answer(argument, false);
}
#endif

#endif
