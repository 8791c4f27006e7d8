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

/* This word comes later than a download's order. It is blank if the fence has not passed. */
#define ORDER_FENCE ORDER_HEAD
#define ORDER_FENCE_PASSED (ORDER_BLANK + 1)

KERNEL_FUNCTION uint32_t order_moves(const uint64_t *order)
{
    return (uint32_t)order[ORDER_KIND] - ORDER_DOWNLOAD;
}

KERNEL_FUNCTION uint32_t order_words(const uint64_t *order)
{
    return ORDER_WORDS(order_moves(order));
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
    for (uint32_t at = lane; at < words; at += lanes) {
        download_word word = *KERNEL_MEMORY(const download_word, fields[ORDER_FROM] + at * sizeof word, 1);
        if (again && word == sent[at])
            continue;
        *KERNEL_MEMORY(download_word, fields[ORDER_TO] + at * sizeof word, 1) = sent[at] = word;
        wrote = true;
    }
    return wrote;
}

#ifdef __CUDA__
KERNEL_FUNCTION bool download(struct wait_argument argument, uint64_t *order)
{
    static __attribute__((shared)) download_word sent[DOWNLOAD_WORDS_MAX];
    download_thread(order, sent, false, KERNEL_LANE, KERNEL_LANES);
    mailbox_flush();
    if (!mailbox_await(argument, order, ORDER_FENCE, 1) || order[ORDER_FENCE] != ORDER_FENCE_PASSED)
        return false;
    if (__nvvm_bar0_or(download_thread(order, sent, true, KERNEL_LANE, KERNEL_LANES)))
        mailbox_flush();
    return true;
}

KERNEL_FUNCTION bool await_order(struct wait_argument argument, uint64_t *order, volatile struct mailboxes *mailboxes)
{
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
    bool done = true;
    for (uint32_t turn = 0; done; turn ^= 1) {
        struct wait_argument argument = {first.mailbox + turn * sizeof(struct mailbox), first.looks};
        done = await_order(argument, order, mailboxes);
        if (done && order[ORDER_KIND] == ORDER_DOWNLOAD) {
            done = download(argument, order);
        } else if (done) {
            wait_thread(order, KERNEL_LANE, KERNEL_LANES);
            mailbox_flush();
        }
        if (!done) /* after this answer the mailboxes are used again, so no earlier one may come later */
            mailbox_flush();
        mailbox_answer(argument, done);
    }
}
#endif

#endif
