/* Host memory laid out as the application's blocks are, so that the MPI can be handed the application's datatypes. */
#ifndef GPUFERRY_MPI_STAGE_MIRROR_H
#define GPUFERRY_MPI_STAGE_MIRROR_H

#include "cuda/pool.h"
#include "mpi/datatype/buffer.h"
#include "mpi/stage/blocks.h"

struct mirror {
    struct pool_block memory;
    MPI_Count shift; /* from an address of the application's */
};

/*
 * Whether a peer that receives into host memory could fail on these blocks in packed form. MPICH cuts contiguous data
 * into fragments at any byte, and reports a truncation when a derived type gets a fragment that ends inside a number.
 * With `cut_by_extent`, the call is one that MPICH divides into messages by the datatype's extent, which must then be
 * the same on every rank.
 */
bool mirror_needed(const struct block *blocks, int count, bool cut_by_extent);

/*
 * `origin` is the address that the MPI would be given for the blocks. A mirror that `receives` gets slack against
 * overruns, where the pool can give it. The caller gives `memory` back to the pool.
 */
enum status mirror_open(const struct block *blocks, int count, const void *origin, bool receives,
                        struct mirror *mirror);

/* The counterpart of a buffer within the blocks. It is never cut short, lives as long as that buffer, and is not to be
 * closed. */
struct buffer mirror_view(const struct mirror *mirror, const struct buffer *buffer);

#endif
