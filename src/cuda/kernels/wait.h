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
 * A few bytes from the host come in the head, after a single move whose source is blank. That saves a trip over the
 * bus. The last byte of each word keeps it from being 0.
 */
#define ORDER_DATA ORDER_WORDS(1)
#define ORDER_DATA_PER_WORD 7
#define ORDER_DATA_MAX ((size_t)(ORDER_HEAD - ORDER_DATA) * ORDER_DATA_PER_WORD)

/*
 * The word on the fence comes later than a download's order, and is blank if the fence has not passed. Several warps
 * watch for it, a part of a trip over the bus apart. A GPU has one read of a cache line under way at a time, so each
 * has a copy in a line of its own.
 */
#define FENCE_WATCHERS 4
#define FENCE_WATCHER_CYCLES 800
#define ORDER_FENCE(watcher) (ORDER_HEAD + (watcher) * (MAILBOX_LINE / sizeof(uint64_t)))
#define ORDER_FENCE_PASSED (ORDER_BLANK + 1)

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

/* The block is groups of so many threads, which share the tiles out so that their reads over the bus overlap. */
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
/* In a download the first warps watch, and the last only flushes and answers. The others move the data. */
#define WARP 32
#define DOWNLOAD_LANES (KERNEL_LANES - (FENCE_WATCHERS + 1) * WARP)

/* 0, until some watcher has seen the word on the fence, or has run out of looks and made it blank. */
static __attribute__((shared)) volatile int fence_word;

KERNEL_FUNCTION void watch_fence(struct wait_argument argument, uint32_t watcher)
{
    volatile uint64_t *word = &((struct mailbox *)argument.mailbox)->order[ORDER_FENCE(watcher)];
    uint32_t start = __nvvm_read_ptx_sreg_clock();
    while (!fence_word && __nvvm_read_ptx_sreg_clock() - start < watcher * FENCE_WATCHER_CYCLES)
        continue;
    KERNEL_ROLLED
    for (uint32_t look = 0; !fence_word; look++)
        __nvvm_atom_cas_gen_i((int *)&fence_word, 0, look < argument.looks ? (int)*word : ORDER_BLANK);
}

/* As mailbox_flush, if any thread has written. Its barrier leaves out the watchers, whose last looks may take long. */
KERNEL_FUNCTION void flush_download(bool wrote)
{
    uint32_t any;
    asm volatile("{ .reg .pred p; setp.ne.u32 p, %1, 0; bar.red.or.pred p, 1, %2, p; selp.u32 %0, 1, 0, p; }"
                 : "=r"(any)
                 : "r"((uint32_t)wrote), "r"(DOWNLOAD_LANES + WARP)
                 : "memory");
    if (any && KERNEL_LANE == MAILBOX_LANE)
        __nvvm_membar_sys();
}

KERNEL_FUNCTION bool download_twice(struct wait_argument argument, const uint64_t *order, int lane)
{
    static __attribute__((shared)) download_word sent[DOWNLOAD_WORDS_MAX];
    flush_download(lane < DOWNLOAD_LANES && download_thread(order, sent, false, lane, DOWNLOAD_LANES));
    while (!fence_word)
        continue;
    bool passed = fence_word == ORDER_FENCE_PASSED;
    flush_download(passed && lane < DOWNLOAD_LANES && download_thread(order, sent, true, lane, DOWNLOAD_LANES));
    if (passed)
        mailbox_answer(argument, true);
    return passed;
}

/* This and the next give the answer if they have carried out the order, and are then true. */
KERNEL_FUNCTION bool download(struct wait_argument argument, const uint64_t *order)
{
    int lane = KERNEL_LANE - FENCE_WATCHERS * WARP;
    if (lane < 0 && KERNEL_LANE % WARP == 0)
        watch_fence(argument, KERNEL_LANE / WARP);
    return __nvvm_bar0_or(lane >= 0 && download_twice(argument, order, lane));
}

KERNEL_FUNCTION bool copy(struct wait_argument argument, const uint64_t *order)
{
    wait_thread(order, KERNEL_LANE, KERNEL_LANES);
    mailbox_flush();
    mailbox_answer(argument, true);
    return true;
}

KERNEL_FUNCTION bool await_order(struct wait_argument argument, uint64_t *order, volatile struct mailboxes *mailboxes)
{
    if (KERNEL_LANE == 0)
        fence_word = 0;
    KERNEL_ROLLED
    for (uint32_t round = 1; !mailbox_await(argument, order, 0, ORDER_HEAD); round++)
        if (round == MAILBOX_ROUNDS || !__nvvm_bar0_or(KERNEL_LANE == 0 && mailboxes->attended))
            return false;
    if (order[ORDER_KIND] == ORDER_BLANK)
        return false;
    return order_words(order) <= ORDER_HEAD ||
           mailbox_await(argument, order, ORDER_HEAD, order_words(order) - ORDER_HEAD);
}

KERNEL_ENTRY __attribute__((launch_bounds(1024))) gpuferry_wait(struct wait_argument first)
{
    static __attribute__((shared)) uint64_t order[ORDER_WORDS(MOVES_MAX)];
    volatile struct mailboxes *mailboxes = (volatile struct mailboxes *)first.mailbox;
    if (KERNEL_LANE == MAILBOX_LANE)
        mailboxes->started = 1;
    struct wait_argument argument = first;
    for (uint32_t turn = 1; await_order(argument, order, mailboxes) &&
                            (order[ORDER_KIND] == ORDER_DOWNLOAD ? download(argument, order) : copy(argument, order));
         turn ^= 1)
        argument.mailbox = first.mailbox + turn * sizeof(struct mailbox);
    mailbox_flush(); /* after this answer the mailboxes are used again, so no earlier one may come later */
    mailbox_answer(argument, false);
}
#endif

#endif
