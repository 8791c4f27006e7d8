/* The receiver's side of a pipeline: see pipeline.h. */
#ifndef GPUFERRY_MPI_P2P_PIPELINE_RECV_H
#define GPUFERRY_MPI_P2P_PIPELINE_RECV_H

#include "mpi/core/landing.h"
#include "pack/buffer.h"

/* It starts as all zeros but for the landing. */
struct pipeline_recv {
    struct landing *landing;
    int stale;   /* the pieces that come before the message's own; known once no verdict is due */
    int arrived; /* with those */
    size_t uploaded;
    uint64_t ticket;
};

/* True once it has come, or if none is due. Only then do the steps follow. */
bool pipeline_recv_has_verdict(struct pipeline_recv *recv, struct outcome *outcome);

/*
 * Uploads as much of the first `bytes` as has come, unless the buffer is `held` or `outcome` has a failure. True when
 * nothing is in flight any more, and the landing can be offered again.
 */
bool pipeline_recv_step(struct pipeline_recv *recv, struct buffer *buffer, size_t bytes, bool held,
                        struct outcome *outcome);

/* As of the latest step. */
static inline bool pipeline_recv_awaits_pieces(const struct pipeline_recv *recv)
{
    return recv->arrived < recv->stale + credit_pieces(&recv->landing->credit, recv->landing->length);
}

#endif
