/* Whether a CUDA-aware MPI can take one buffer just now. Where it cannot, some report success and move nothing. */
#ifndef GPUFERRY_MPI_ROUTE_REACH_H
#define GPUFERRY_MPI_ROUTE_REACH_H

#include "mpi/route/table.h"
#include "pack/buffer.h"

/* Notes the context that was current while the MPI started. It creates nothing there. */
void reach_start(void);

/*
 * Precedes any transfer, even a staged one. If the peer hands it device memory, UCX takes this rank's host memory
 * through device fragments of its own, and for that it needs the primary context.
 */
void reach_prepare(const struct buffer *buffer);

/* For a buffer that lies in one allocation of MEMORY_DEVICE. */
enum reach reach_of(const struct buffer *buffer);

/* Notes that the MPI is handed memory of this context. */
void reach_note(struct cuda_context *cuda);

#endif
