/* Where the MPI puts a message for a device buffer, and the copy from there, or from a token's record, to the buffer.
 */
#ifndef GPUFERRY_MPI_P2P_RECV_STAGE_H
#define GPUFERRY_MPI_P2P_RECV_STAGE_H

#include "cuda/pool.h"
#include "cuda/scratch.h"
#include "mpi/p2p/match.h"
#include "mpi/p2p/transfer.h"
#include "node/node_recv.h"

struct recv_stage {
    struct buffer buffer;
    struct pool_block block;
    struct scratch scratch;
    struct node_recv incoming;
    size_t bytes; /* being copied */
    uint64_t began;
    int error; /* the class of a failure that has been explained, or of a truncation, and has yet to be raised */
};

/*
 * Prepares a zeroed landing for a device buffer, and gives the arguments to post in `wire`; once they are posted, call
 * recv_stage_posted. `local` says that a token is likely to come instead. With the direct route nothing is left to do.
 */
enum status recv_stage_open(struct recv_stage *stage, const struct transfer *transfer, bool local,
                            struct transfer *wire);
void recv_stage_posted(const struct transfer *transfer, struct transfer *wire);

static inline bool recv_stage_is_direct(const struct recv_stage *stage)
{
    return !stage->block.data && !stage->scratch.data;
}

/* Queues the copies for a settled receive, and corrects its status. False if it must be called again later. */
bool recv_stage_begin(struct recv_stage *stage, const struct transfer *transfer, struct posted_recv *posted);

/* Waits for the copies. */
void recv_stage_end(struct recv_stage *stage);

void recv_stage_close(struct recv_stage *stage);

#endif
