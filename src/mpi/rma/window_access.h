/* One-sided operations, whatever memory their local buffers are in. */
#ifndef GPUFERRY_MPI_RMA_WINDOW_ACCESS_H
#define GPUFERRY_MPI_RMA_WINDOW_ACCESS_H

#include <mpi.h>
#include <stdbool.h>

#include "cuda/pointer.h"
#include "mpi/stage/blocks.h"

/* One call. The table names each parameter after its field here; a field that the call lacks is zero. */
struct window_access {
    int (*invoke)(const struct window_access *call);
    bool typed; /* the MPI computes on the data, so it must see the real datatypes */
    struct side origin, compare, result;
    int rank;
    MPI_Aint offset;
    MPI_Count target_count;
    MPI_Datatype target_type;
    MPI_Op op;
    MPI_Win win;
    MPI_Request *request;
};

int window_access_examine(const struct window_access *call);

static inline int window_access_run(const struct window_access *call)
{
    return pointer_devices_possible() ? window_access_examine(call) : call->invoke(call);
}

/* For a call whose buffers each hold one element of the target's datatype. */
int window_access_one(const struct window_access *call);

#endif
