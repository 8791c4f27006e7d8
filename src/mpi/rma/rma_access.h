/* One operation on a mapped window, from its arguments to its end. */
#ifndef GPUFERRY_MPI_RMA_RMA_ACCESS_H
#define GPUFERRY_MPI_RMA_RMA_ACCESS_H

#include "mpi/rma/window_access.h"

/*
 * False if the operation is left to the MPI: its target is host memory in a dynamic window, or no rank of the window.
 * Otherwise it is complete at both ends, as is its request, or `*rc` is an error that has been raised.
 */
bool rma_access(struct window *window, const struct window_access *access, int *rc);

#endif
