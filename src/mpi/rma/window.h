/* The life of a window. One that is created on device memory gets a public copy on the host: see rma_separate.h. */
#ifndef GPUFERRY_MPI_RMA_WINDOW_H
#define GPUFERRY_MPI_RMA_WINDOW_H

#include <mpi.h>
#include <stdbool.h>

/*
 * A rank that cannot make its copy still takes part, with an empty window, and then raises the error: `*win` is valid,
 * so that the rank can go on to free it with the others.
 */
int window_create(bool large, void *base, MPI_Aint size, MPI_Aint unit, MPI_Info info, MPI_Comm comm, MPI_Win *win);

/* Refuses memory that the CPU cannot reach: peers name it by its address, so no copy can stand in for it. */
int window_attach(MPI_Win win, void *base, MPI_Aint size);

int window_free(MPI_Win *win);

/* A window with a copy answers MPI_WIN_SEPARATE, and the application's own pointer as its base. */
int window_get_attribute(MPI_Win win, int key, void *value, int *flag);

#endif
