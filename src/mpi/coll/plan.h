/* What a collective does with its buffers on this rank. */
#ifndef GPUFERRY_MPI_COLL_PLAN_H
#define GPUFERRY_MPI_COLL_PLAN_H

#include "mpi/coll/collective.h"
#include "mpi/route/route.h"

enum { SEND, RECV, SIDES };

struct plan {
    struct side sides[SIDES];
    struct role roles[SIDES];
    MPI_Count result_count; /* of a reduce-scatter in place, the elements that are output; else -1 */
    bool aliased;           /* a reduction was given one buffer twice, and the MPI must see that */
    enum operation operation;
};

/* Allocates nothing, and reads no argument that is not significant on this rank. */
void plan_make(const struct collective *call, struct plan *plan);

/*
 * For a call whose blocks lie end to end: its input, its output or, with FLOW_BOTH, its whole receive buffer, as one
 * count of elements. That is 0 if this rank has none, and negative for arguments that the MPI will reject.
 */
struct side plan_whole(const struct plan *plan, unsigned flow);

/* Fills in the roles' peers, where some may be MPI_PROC_NULL. They live in `*ranks`, which the caller frees. */
enum status plan_find_peers(const struct collective *call, struct plan *plan, int **ranks);

/* The rest of collective_run. `choice` has the facts of the call, and the reason if the node's GPUs do not do it. */
int collective_through_mpi(const struct collective *call, struct plan *plan, struct route_choice *choice);

#endif
