/* The vote on a new window, among the ranks of its communicator: see node/window_vote.h. */
#ifndef GPUFERRY_MPI_RMA_RMA_VOTE_H
#define GPUFERRY_MPI_RMA_RMA_VOTE_H

#include <mpi.h>

#include "node/exposure.h"
#include "node/window_vote.h"

struct rma_vote {
    MPI_Comm comm;
    struct window_group group; /* all zeros unless the transport joins all ranks, and they are few enough */
    struct window_vote vote;
};

/* Every rank makes these three calls around the MPI's constructor, whatever its memory. None of them calls the MPI. */
void rma_vote_open(struct rma_vote *vote, MPI_Comm comm);
void rma_vote_cast(struct rma_vote *vote, bool yes);
void rma_vote_close(struct rma_vote *vote, int rc);

/* Whether all have said yes. Before the constructor, this waits for their votes. */
bool rma_vote_await(const struct rma_vote *vote);

/* The same after the constructor, when all have voted. */
bool rma_vote_passed(const struct rma_vote *vote);

#endif
