/* A node's reduction when its ranks cannot reach each other's GPUs: through the MPI, but with the GPU's arithmetic. */
#ifndef GPUFERRY_MPI_COLL_RANK_ORDER_H
#define GPUFERRY_MPI_COLL_RANK_ORDER_H

#include <mpi.h>

#include "cuda/kernels/reduce.h"
#include "pack/buffer.h"

struct rank_order {
    MPI_Comm comm;
    int size;
    struct reduction reduction;
    struct buffer *in, *out;
    size_t out_offset; /* where this rank's output starts in the whole result */
};

/* Collective. It raises its own errors. */
int rank_order_reduce(const struct rank_order *reduce);

#endif
