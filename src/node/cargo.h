/* An application's buffer as the transport sees it: packed bytes that it can have moved in or out. */
#ifndef GPUFERRY_NODE_CARGO_H
#define GPUFERRY_NODE_CARGO_H

#include <stddef.h>

#include "base/status.h"
#include "cuda/cuda_context.h"

struct cargo {
    size_t bytes;
    char *contiguous;            /* the data itself, if it is packed already */
    struct cuda_context *cuda;   /* NULL if it is all on the host */
    const struct memory *memory; /* NULL unless it is all on that one context */

    /* They queue their work, in the manner of mpi/datatype/buffer.h, and get `owner` first. */
    const struct cargo_moves {
        enum status (*pack)(const void *owner, size_t offset, size_t length, void *packed);
        enum status (*unpack)(const void *owner, size_t offset, size_t length, const void *packed);
        enum status (*finish)(const void *owner);
    } * moves;
    const void *owner;
};

#endif
