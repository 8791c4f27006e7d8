/*
 * Where packed bytes lie in memory, as two flat tables that the CPU and the pack kernel both read.
 *
 * A piece is a run of bytes, or repetitions of a node. A node is a list of pieces, the first at offset 0, followed by
 * one more whose `start` is the node's size. A vector is one node of one piece, however many blocks it has.
 */
#ifndef GPUFERRY_CUDA_KERNELS_SHAPE_TABLE_H
#define GPUFERRY_CUDA_KERNELS_SHAPE_TABLE_H

#include <stdint.h>

#include "cuda/kernels/portable.h"

#define SHAPE_RUN UINT32_MAX

struct shape_piece {
    uint64_t start; /* among the packed bytes of its node; it ends where the next piece starts */
    int64_t offset; /* of its first packed byte, from that of its node */
    uint32_t node;  /* or SHAPE_RUN */
};

struct shape_node {
    uint64_t size;
    int64_t stride;    /* between repetitions */
    uint64_t uniform;  /* the size of every piece, or 0 if they differ */
    int64_t low, high; /* the bounds of one repetition */
    uint32_t first, count;
    uint32_t depth;
};

/* The piece that holds packed byte `at` of one repetition. */
KERNEL_FUNCTION const struct shape_piece *shape_piece_at(const struct shape_piece *pieces,
                                                         const struct shape_node *node, uint64_t at)
{
    const struct shape_piece *piece = pieces + node->first;
    if (node->uniform)
        return piece + at / node->uniform;
    for (uint32_t count = node->count; count > 1; count -= count / 2)
        if (piece[count / 2].start <= at)
            piece += count / 2;
    return piece;
}

#endif
