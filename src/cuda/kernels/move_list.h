/* A list of copies, cut into tiles that the blocks of a kernel share out. */
#ifndef GPUFERRY_CUDA_KERNELS_MOVE_LIST_H
#define GPUFERRY_CUDA_KERNELS_MOVE_LIST_H

#include <stdint.h>

#include "cuda/kernels/ring.h"

/* A launch takes longer the larger its argument is. This many cover the 26 neighbours of a cell. */
#define MOVES_MAX 32

/* A tile is this many words for each thread of a block. They are all asked for before the first is stored. */
#define MOVE_DEPTH 4

typedef uint64_t move_widest_word __attribute__((vector_size(16)));

struct move {
    uint64_t to, from;
    uint64_t bytes;
    uint32_t word;      /* a power of two that divides both addresses; in a plain copy never 2 */
    uint32_t tiles_end; /* of this move and those before it */
};

struct move_list {
    struct ring ring;
    uint32_t count;
    struct move moves[MOVES_MAX];
};

/* The widest that a plain copy can have. */
KERNEL_FUNCTION uint32_t move_word_for(const struct move *move)
{
    uint64_t bits = move->to | move->from | sizeof(move_widest_word);
    return bits % sizeof(uint32_t) ? 1 : (uint32_t)(bits & -bits);
}

#define MOVE_WORDS(type)                                                                                               \
    do {                                                                                                               \
        type values[MOVE_DEPTH];                                                                                       \
        for (uint32_t i = 0, at = lane; i < MOVE_DEPTH; i++, at += lanes)                                              \
            if (at < words)                                                                                            \
                values[i] = *KERNEL_MEMORY(const type, from + at * sizeof(type), 1);                                   \
        for (uint32_t i = 0, at = lane; i < MOVE_DEPTH; i++, at += lanes)                                              \
            if (at < words)                                                                                            \
                *KERNEL_MEMORY(type, to + at * sizeof(type), 1) = values[i];                                           \
    } while (0)

KERNEL_FUNCTION void move_words(uint64_t to, uint64_t from, uint32_t words, uint32_t word, uint32_t lane,
                                uint32_t lanes)
{
    if (word == sizeof(move_widest_word))
        MOVE_WORDS(move_widest_word);
    else if (word == sizeof(uint64_t))
        MOVE_WORDS(uint64_t);
    else if (word == sizeof(uint32_t))
        MOVE_WORDS(uint32_t);
    else
        MOVE_WORDS(uint8_t);
}

/* The share of thread `lane` in one tile. A block has at least as many threads as a word has bytes. */
KERNEL_FUNCTION void move_tile(struct move move, uint32_t tile, uint32_t lane, uint32_t lanes)
{
    uint32_t tile_bytes = MOVE_DEPTH * lanes * move.word;
    uint64_t done = (uint64_t)tile * tile_bytes;
    uint32_t bytes = move.bytes - done < tile_bytes ? (uint32_t)(move.bytes - done) : tile_bytes;
    uint32_t whole = bytes & -move.word;
    move_words(move.to + done, move.from + done, whole / move.word, move.word, lane, lanes);
    if (whole + lane < bytes)
        *KERNEL_MEMORY(uint8_t, move.to + done + whole + lane, 1) =
            *KERNEL_MEMORY(const uint8_t, move.from + done + whole + lane, 1);
}

/* Runs a statement for each tile of a block, with `index` its move and `tile - first_tile` its number there. */
#define MOVE_EACH_TILE(list, block, blocks)                                                                            \
    KERNEL_ROLLED                                                                                                      \
    for (uint32_t index = 0, tile = (block), first_tile = 0; index < (list)->count;                                    \
         first_tile = (list)->moves[index++].tiles_end)                                                                \
        for (; tile < (list)->moves[index].tiles_end; tile += (blocks))

#endif
