/*
 * One rank's part in a hierarchical collective, as one operation on the progress list. In each round of its schedule,
 * what stays on the node is a node_work, and the rest goes over the wire meanwhile. Its steps call the MPI, so where
 * the rank may be elsewhere they are taken by the MPI's own progress engine.
 */
#ifndef GPUFERRY_MPI_COLL_ROUNDS_H
#define GPUFERRY_MPI_COLL_ROUNDS_H

#include "mpi/coll/node_work.h"
#include "mpi/coll/schedule.h"
#include "mpi/coll/wire.h"

struct rounds {
    struct progress_op op;
    struct communicator *comm;
    struct schedule schedule;
    struct reduction reduction;
    struct cuda_context *cuda; /* of some block; NULL if all are on the host */
    uint64_t name;             /* of the current round on the node */
    uint64_t number;           /* among those on its communicator */
    bool overlaps;             /* what is sent and what is received */

    enum { ROUNDS_FENCED, ROUNDS_OPENING, ROUNDS_MOVING } state;
    enum round round;
    uint64_t gives_up_at; /* on memory for that round; 0 until it is short */
    uint64_t ticket;      /* of the fold */
    enum { NEAR_NONE, NEAR_OPEN, NEAR_STARTED } near_state;
    struct node_work near;
    struct wire far;

    bool truncated;
    size_t near_bytes, far_bytes; /* for the report */
};

/*
 * Opens the buffers, whose arguments have passed node_blocks_check, and notes their fences. `reduction` is NULL for a
 * move. Nothing has reached the other ranks if this fails. Close it whatever the result.
 */
enum status rounds_open(struct rounds *rounds, const struct collective *call, const struct plan *plan,
                        struct communicator *comm, const struct reduction *reduction);

/* When `op` has finished, it has the outcome. */
void rounds_start(struct rounds *rounds, bool blocking);

void rounds_close(struct rounds *rounds);

#endif
