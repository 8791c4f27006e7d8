/* Every collective that takes a buffer, in its blocking, nonblocking and persistent forms. */
#ifndef GPUFERRY_MPI_COLL_COLLECTIVE_H
#define GPUFERRY_MPI_COLL_COLLECTIVE_H

#include <mpi.h>

#include "cuda/pointer.h"
#include "mpi/stage/blocks.h"

/* Who sends which blocks to whom. The v and w forms differ only in their sides. */
enum pattern {
    PATTERN_BCAST,
    PATTERN_GATHER,
    PATTERN_SCATTER,
    PATTERN_ALLGATHER,
    PATTERN_ALLTOALL,
    PATTERN_NEIGHBOR_ALLGATHER,
    PATTERN_NEIGHBOR_ALLTOALL,
    PATTERN_REDUCE, /* this and all that follow are reductions */
    PATTERN_ALLREDUCE,
    PATTERN_REDUCE_SCATTER,
    PATTERN_SCAN,
    PATTERN_EXSCAN,
    PATTERN_REDUCE_LOCAL,
};

enum form { FORM_BLOCKING, FORM_NONBLOCKING, FORM_PERSISTENT };

/* One call. The table names each parameter after its field here; a field that the call lacks is zero. */
struct collective {
    enum pattern pattern;
    enum form form;
    int (*invoke)(const struct collective *call); /* calls the MPI's own function with these fields */
    struct side send;
    struct side recv;

    /* A reduction describes both its buffers at once; its sides give only their addresses. */
    MPI_Count count;
    struct integers counts;
    MPI_Datatype type;
    MPI_Op op;

    int root;
    MPI_Comm comm;
    MPI_Info info;
    MPI_Request *request;
};

int collective_examine(const struct collective *call);

/* Does the call through the MPI, whatever memory its buffers are in. */
static inline int collective_run(const struct collective *call)
{
    return pointer_devices_possible() ? collective_examine(call) : call->invoke(call);
}

#endif
