/*
 * The life of a window. One that is created on device memory is mapped by its ranks if all of them can (rma_mapped.h),
 * and else gets a public copy on the host (rma_separate.h).
 */
#ifndef GPUFERRY_MPI_RMA_WINDOW_H
#define GPUFERRY_MPI_RMA_WINDOW_H

#include <mpi.h>
#include <stdbool.h>

/*
 * A rank that cannot make its copy still takes part, with an empty window, and then raises the error: `*win` is valid,
 * so that the rank can go on to free it with the others.
 */
int window_create(bool large, void *base, MPI_Aint size, MPI_Aint unit, MPI_Info info, MPI_Comm comm, MPI_Win *win);

int window_free(MPI_Win *win);

#endif
