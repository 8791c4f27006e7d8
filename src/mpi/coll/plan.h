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

/* Fills in the roles' peers, where some may be MPI_PROC_NULL. They live in `*ranks`, which the caller frees. */
enum status plan_find_peers(const struct collective *call, struct plan *plan, int **ranks);

#endif
