/*
 * One rank's part in a collective on a node, as one operation on the progress list. It makes no MPI call once it is
 * open, so the helper thread can see it through while the rank is elsewhere.
 *
 * A collective that only moves data is a transfer for each block. A reduction is cut into shares, and rank i works out
 * share i: in one kernel over the buffers of all ranks if it can map them (node_mapped.h), and otherwise from transfers
 * (node_fold.h). Either way it adds in rank order, so the bits are the same.
 */
#ifndef GPUFERRY_MPI_COLL_NODE_WORK_H
#define GPUFERRY_MPI_COLL_NODE_WORK_H

#include "cuda/reduce.h"
#include "mpi/coll/node_blocks.h"
#include "mpi/coll/node_transfer.h"
#include "mpi/core/comm.h"
#include "mpi/core/progress.h"

/* A stretch of a reduction's input. */
struct share {
    size_t offset, bytes;
    bool done;
};

struct node_work {
    struct progress_op op;
    struct node_group group;
    struct node_blocks blocks;
    enum pattern pattern;
    int root;
    struct cuda_context *cuda; /* of some block; NULL if all are on the host */
    int stage;

    /* Rank 0 tries to do all the work. Ranks that time-slice one GPU would only make it switch between them. */
    bool alone;

    bool quiet; /* no rank had a kernel under way when it voted */

    /* A move. */
    bool moved; /* by rank 0 */
    struct transfer_out *outs;
    struct transfer_in *ins;
    uint64_t lingers_until;

    /* A reduction. */
    struct reduction reduction;
    struct share *shares; /* one for each rank; NULL in a move */
    struct node_fold *fold;

    struct node_mapped *mapped; /* NULL if it is never tried */
};

/*
 * Takes all the memory that it cannot do without, for arguments that have passed node_blocks_check. `reduction` is NULL
 * for a move. Close it whatever the result.
 */
enum status node_work_open(struct node_work *work, const struct collective *call, const struct plan *plan,
                           const struct communicator *comm, const struct reduction *reduction, bool may_be_alone);

/*
 * The same for the node's part of a hierarchical collective, whose ranks are the communicator's neighbours. It takes
 * `blocks` over, which need no order. A reduction is a reduce-scatter, and the caller fills in its shares.
 */
enum status node_work_open_part(struct node_work *work, const struct communicator *comm, uint64_t name,
                                struct node_blocks blocks, const struct reduction *reduction);

/* Before each start of a persistent one: its buffers may have been freed, or be of another context by now. */
enum status node_work_renew(struct node_work *work);

/* Notes the application's GPU work so far. Nothing has reached the other ranks if this fails. */
enum status node_work_order(struct node_work *work);

/* Follows that. When `op` has finished, its outcome and the group have the result, and it may be started again. */
void node_work_start(struct node_work *work, bool awaited);

/* The size of this rank's larger side. */
size_t node_work_bytes(const struct node_work *work);

void node_work_close(struct node_work *work);

/* For a reduction. */

static inline const struct buffer *node_work_data(const struct node_work *work, int side)
{
    return node_block_data(work->blocks.items[side]);
}

static inline size_t node_work_element(const struct node_work *work)
{
    return work->reduction.width + work->reduction.extra;
}

/* How many ranks' inputs, from rank 0 on, make up that rank's output from a share; 0 if it has none. */
static inline int node_work_terms(const struct node_work *work, int rank, int share)
{
    switch (work->pattern) {
    case PATTERN_SCAN:
        return rank + 1;
    case PATTERN_EXSCAN:
        return rank;
    case PATTERN_REDUCE:
        return rank == work->root ? work->group.size : 0;
    default:
        return work->pattern == PATTERN_ALLREDUCE || rank == share ? work->group.size : 0;
    }
}

/* Where in an output a share's result starts. */
static inline size_t node_work_place(const struct node_work *work, int share)
{
    return work->pattern == PATTERN_REDUCE_SCATTER ? 0 : work->shares[share].offset;
}

#endif
