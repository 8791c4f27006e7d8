/* The arguments of one point-to-point call. */
#ifndef GPUFERRY_MPI_P2P_TRANSFER_H
#define GPUFERRY_MPI_P2P_TRANSFER_H

#include <limits.h>
#include <mpi.h>
#include <stdbool.h>

#include "mpi/datatype/buffer.h"

struct transfer {
    void *buf;
    MPI_Count count;
    MPI_Datatype type;
    int peer;
    int tag;
    MPI_Comm comm;
};

#define TRANSFER(buf, count, type, peer, tag, comm) (&(struct transfer){(void *)(buf), count, type, peer, tag, comm})

static inline bool transfer_on_device(const struct transfer *transfer)
{
    return transfer->peer != MPI_PROC_NULL && buffer_on_device(transfer->buf, transfer->count, transfer->type);
}

/* Whether the count needs the _c form of the call, by which alone it can have come. */
static inline bool transfer_is_large(const struct transfer *transfer)
{
    return transfer->count > INT_MAX || transfer->count < INT_MIN;
}

#endif
