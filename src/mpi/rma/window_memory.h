/* The device memory that a window is given. */
#ifndef GPUFERRY_MPI_RMA_WINDOW_MEMORY_H
#define GPUFERRY_MPI_RMA_WINDOW_MEMORY_H

#include "mpi/datatype/buffer.h"

/* Refuses memory that is not all in one place. */
enum status window_memory_open(void *base, MPI_Aint size, struct buffer *device);

#endif
