/* Packed data in memory of the shim's own, as a buffer that can be sent, received into and sliced. */
#ifndef GPUFERRY_PACK_TEMPORARY_H
#define GPUFERRY_PACK_TEMPORARY_H

#include "cuda/pool.h"
#include "cuda/scratch.h"
#include "pack/buffer.h"

/* All zeros holds nothing, and its buffer has no bytes. */
struct temporary {
    struct buffer buffer;
    struct scratch scratch;
    struct pool_block block;
};

/* In the arena. False if that has no room. */
bool temporary_take_device(struct temporary *temporary, struct cuda_context *cuda, size_t bytes);

/* On the host; pinned if `cuda` is given and the cap allows. */
enum status temporary_take_host(struct temporary *temporary, struct cuda_context *cuda, size_t bytes);

static inline enum packed_place temporary_place(const struct temporary *temporary)
{
    return temporary->scratch.data ? PACKED_ON_DEVICE : PACKED_ON_HOST;
}

/* No work may be pending on it. Safe when it holds nothing. */
void temporary_give(struct temporary *temporary);

#endif
