/* The pack kernel: each thread finds where one word of the packed bytes belongs, and moves it one way or the other. */
#ifndef GPUFERRY_CUDA_KERNELS_PACK_H
#define GPUFERRY_CUDA_KERNELS_PACK_H

#include "cuda/kernels/portable.h"
#include "cuda/kernels/shape_table.h"

#define PACK_WORD_MAX 16

struct pack_argument {
    uint64_t nodes, pieces; /* the tables, on the device */
    uint32_t node_count, piece_count;
    uint64_t origin; /* of packed byte 0 */
    uint64_t packed;
    uint64_t offset, length;
    struct shape_node root;
    uint32_t word; /* a power of two that divides every address and size */
    uint32_t unpacking;
};

typedef uint64_t pack_widest_word __attribute__((vector_size(PACK_WORD_MAX)));

KERNEL_FUNCTION pack_widest_word pack_load(uint64_t address, uint32_t word)
{
    pack_widest_word value = {0, 0};
    if (word == 4)
        value[0] = *KERNEL_MEMORY(const uint32_t, address, 1);
    else if (word == 8)
        value[0] = *KERNEL_MEMORY(const uint64_t, address, 1);
    else if (word == 2)
        value[0] = *KERNEL_MEMORY(const uint16_t, address, 1);
    else if (word == 1)
        value[0] = *KERNEL_MEMORY(const uint8_t, address, 1);
    else
        value = *KERNEL_MEMORY(const pack_widest_word, address, 1);
    return value;
}

KERNEL_FUNCTION void pack_store(uint64_t address, uint32_t word, pack_widest_word value)
{
    if (word == 4)
        *KERNEL_MEMORY(uint32_t, address, 1) = (uint32_t)value[0];
    else if (word == 8)
        *KERNEL_MEMORY(uint64_t, address, 1) = value[0];
    else if (word == 2)
        *KERNEL_MEMORY(uint16_t, address, 1) = (uint16_t)value[0];
    else if (word == 1)
        *KERNEL_MEMORY(uint8_t, address, 1) = (uint8_t)value[0];
    else
        *KERNEL_MEMORY(pack_widest_word, address, 1) = value;
}

KERNEL_FUNCTION uint64_t pack_address_of(const struct pack_argument *argument, uint64_t at)
{
    const struct shape_node *nodes = KERNEL_MEMORY(const struct shape_node, argument->nodes, argument->node_count);
    const struct shape_piece *pieces = KERNEL_MEMORY(const struct shape_piece, argument->pieces, argument->piece_count);
    uint64_t address = argument->origin;
    for (struct shape_node node = argument->root;;) {
        uint64_t repetition = at / node.size;
        at -= repetition * node.size;
        const struct shape_piece *piece = shape_piece_at(pieces, &node, at);
        address += repetition * (uint64_t)node.stride + (uint64_t)piece->offset;
        at -= piece->start;
        if (piece->node == SHAPE_RUN)
            return address + at;
        node = nodes[piece->node];
    }
}

/* A packed word is asked for before its address is sought, so that its trip over the bus overlaps the search. */
KERNEL_FUNCTION void pack_thread(const struct pack_argument *argument, uint64_t thread, uint64_t threads)
{
    uint32_t word = argument->word;
    for (uint64_t done = thread * word; done < argument->length; done += threads * word) {
        if (argument->unpacking) {
            pack_widest_word value = pack_load(argument->packed + done, word);
            pack_store(pack_address_of(argument, argument->offset + done), word, value);
        } else {
            uint64_t address = pack_address_of(argument, argument->offset + done);
            pack_store(argument->packed + done, word, pack_load(address, word));
        }
    }
}

#ifdef __CUDA__
KERNEL_ENTRY gpuferry_pack(struct pack_argument argument)
{
    pack_thread(&argument, KERNEL_THREAD, KERNEL_THREADS);
}
#endif

#endif
