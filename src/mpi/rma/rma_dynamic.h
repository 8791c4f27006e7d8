/*
 * Dynamic windows. One whose ranks are all on this node is mapped from the start, though it has no device memory yet
 * and they may be dormant. Such memory is then shown in this rank's exposure, and never attached in the MPI.
 */
#ifndef GPUFERRY_MPI_RMA_RMA_DYNAMIC_H
#define GPUFERRY_MPI_RMA_RMA_DYNAMIC_H

#include <mpi.h>

int rma_dynamic_create(MPI_Info info, MPI_Comm comm, MPI_Win *win);

/* Any other window refuses memory that the CPU cannot reach: peers name it by its address, so no copy can stand in. */
int rma_dynamic_attach(MPI_Win win, void *base, MPI_Aint size);

int rma_dynamic_detach(MPI_Win win, const void *base);

#endif
