/*
 * The stretches of a separate window that have ever been written under a lock, or between start and complete. They are
 * a displacement unit each, behind the data in the target's public copy. An origin sets one just before its first write
 * there, with the same kind of operation. So it arrives and completes with that write, and nobody waits for anything
 * new. A target cannot tell whether a write is still on its way, and so never clears one.
 */
#ifndef GPUFERRY_MPI_RMA_RMA_FOOTPRINT_H
#define GPUFERRY_MPI_RMA_RMA_FOOTPRINT_H

#include <mpi.h>
#include <stdbool.h>

#include "base/spinlock.h"

/* That of a double complex. */
#define FOOTPRINT_UNIT_MAX 16

/* An origin's side. With all but the first two zeros, it has told no target anything. */
struct rma_footprint {
    MPI_Aint displacement; /* in every target's window, or 0 if there is none */
    int unit;
    struct spinlock lock;
    struct footprint_target *targets;
};

/* Comes before a write to those stretches, in any thread. It fails as that would, through the window's handler. */
int rma_footprint_extend(struct rma_footprint *footprint, MPI_Win win, int rank, bool accumulates, int first, int last);

void rma_footprint_close(struct rma_footprint *footprint);

#endif
