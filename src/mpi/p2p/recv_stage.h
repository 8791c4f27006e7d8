/* Where the MPI puts a message for a device buffer, and the copy from there, or from a token's record, to the buffer.
 */
#ifndef GPUFERRY_MPI_P2P_RECV_STAGE_H
#define GPUFERRY_MPI_P2P_RECV_STAGE_H

#include "cuda/pool.h"
#include "cuda/scratch.h"
#include "mpi/p2p/match.h"
#include "mpi/p2p/transfer.h"
#include "node/node_recv.h"

struct landing {
    struct buffer buffer;
    struct pool_block block;
    struct scratch scratch;
    struct delivery delivery;
    size_t bytes; /* being copied */
    uint64_t began;
    int error; /* the class of a failure that has been explained, or of a truncation, and has yet to be raised */
};

/*
 * Prepares a zeroed landing for a device buffer, and gives the arguments to post in `wire`; once they are posted, call
 * landing_posted. `linked` says that a token is likely to come instead. With the direct route nothing is left to do.
 */
enum status landing_open(struct landing *landing, const struct transfer *transfer, bool linked, struct transfer *wire);
void landing_posted(const struct transfer *transfer, struct transfer *wire);

static inline bool landing_is_direct(const struct landing *landing)
{
    return !landing->block.data && !landing->scratch.data;
}

/* Queues the copies for a settled receive, and corrects its status. False if it must be called again later. */
bool landing_begin(struct landing *landing, const struct transfer *transfer, struct posting *posting);

/* Waits for the copies. */
void landing_end(struct landing *landing);

void landing_close(struct landing *landing);

#endif
