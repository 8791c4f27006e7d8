/* A communicator's windows are counted, which gives each the same key on every rank. */
#include "mpi/rma/rma_vote.h"

#include "base/tuning.h"
#include "mpi/core/comm.h"
#include "mpi/core/progress.h"

static bool is_on_node(const struct communicator *comm)
{
    return comm && comm->count > 0 && comm->count == comm->size && comm->size <= WINDOW_RANKS_MAX;
}

void rma_vote_open(struct rma_vote *vote, MPI_Comm comm)
{
    const struct communicator *known = comm_find(comm);
    *vote = (struct rma_vote){.comm = comm};
    if (!is_on_node(known) || known->lost_windows)
        return;
    vote->group = (struct window_group){.size = known->size, .rank = known->own_rank};
    for (int rank = 0; rank < known->size; rank++)
        vote->group.local_ranks[rank] = known->neighbours[rank].local_rank;
    /* Every rank's MPI_COMM_SELF has the same ID. */
    vote->group.key =
        table_mix(table_mix(known->id, table_mix(0, known->windows)), (uint64_t)vote->group.local_ranks[0]) | 1;
}

/* Where this rank knows that there can be no vote, so do the others, or else they are uncounted. */
void rma_vote_cast(struct rma_vote *vote, bool yes)
{
    const struct communicator *known = comm_find(vote->comm);
    if (!known || known->count == 0 || is_on_node(known))
        window_vote_cast(&vote->vote, vote->group.key, vote->group.rank, vote->group.size, yes);
}

void rma_vote_close(struct rma_vote *vote, int rc)
{
    window_vote_leave(&vote->vote, rc != MPI_SUCCESS);
    struct communicator *known = vote->group.key ? comm_find(vote->comm) : NULL;
    if (!known)
        return;
    known->windows++;
    known->lost_windows = rc != MPI_SUCCESS && known->size > 1;
}

/* A rank that is uncounted may be so in another window's vote, and then it soon comes to this one. */
static bool some_rank_stays_out(const struct rma_vote *vote, uint64_t began)
{
    const struct communicator *comm = comm_find(vote->comm);
    bool overdue = clock_now() > began + WINDOW_VOTE_PATIENCE;
    for (int rank = 0; rank < vote->group.size; rank++)
        if (!comm_neighbour(comm, rank) || (overdue && window_vote_uncounted(vote->group.local_ranks[rank])))
            return true;
    return false;
}

bool rma_vote_await(const struct rma_vote *vote)
{
    uint64_t began = clock_now();
    enum window_vote_result result;
    while ((result = window_vote_result(&vote->vote, some_rank_stays_out(vote, began))) == WINDOW_VOTE_OPEN) {
        progress_turn();
        progress_mpi();
    }
    progress_hand_over();
    return result == WINDOW_VOTE_YES;
}

bool rma_vote_passed(const struct rma_vote *vote)
{
    return window_vote_result(&vote->vote, true) == WINDOW_VOTE_YES;
}
