/*
 * Which stretches of a separate window may have been written, where every rank runs gpuferry. Each origin marks those
 * that it writes at any target, and at a fence the ranks pool their marks. No other synchronisation has all of them
 * together, so those go by the footprint.
 */
#ifndef GPUFERRY_MPI_RMA_RMA_MARKS_H
#define GPUFERRY_MPI_RMA_RMA_MARKS_H

#include <mpi.h>
#include <stdbool.h>
#include <stddef.h>

#include "mpi/rma/rma_footprint.h"

struct rma_marks;

/* What a public copy of that size should have behind it. The footprint starts behind the largest of them all. */
size_t rma_marks_room(size_t bytes);

/*
 * Follows the making of a window, on every rank of a communicator that votes. `exposed` is this rank's public copy, if
 * it has one, and `able` whether it can keep the result. NULL on all ranks, or on none.
 */
struct rma_marks *rma_marks_open(MPI_Comm comm, const char *exposed, MPI_Aint size, MPI_Aint unit, bool able);

/* It takes NULL. */
void rma_marks_close(struct rma_marks *marks);

/* It takes NULL. Only the writes to a window that has one are announced. */
bool rma_marks_have_footprint(const struct rma_marks *marks);

/* What a write touches at its target, with any gaps between. All zeros is no byte. */
struct rma_reach {
    bool any;
    int first, last; /* marks */
    bool overruns;   /* it is sure to run past every rank's data. The MPI would let it reach the footprint. */
};
struct rma_reach rma_marks_reach(const struct rma_marks *marks, MPI_Aint offset, MPI_Count count, MPI_Datatype type);

/* Comes before an operation that writes there outside a fence's epoch: see rma_footprint_extend. */
int rma_marks_announce(struct rma_marks *marks, MPI_Win win, int rank, bool accumulates, struct rma_reach reach);

/* Follows an operation that writes there, in any thread. */
void rma_marks_set(struct rma_marks *marks, struct rma_reach reach);

/* Before a fence and after it, on every rank. The pool then holds all that has been written since it was emptied. */
void rma_marks_close_epoch(struct rma_marks *marks);
void rma_marks_pool(struct rma_marks *marks);
void rma_marks_empty(struct rma_marks *marks);

/* Whether that place of this rank's copy is in the pool or, unless this is `in_fence`, in the footprint. */
bool rma_marks_cover(const struct rma_marks *marks, bool in_fence, size_t offset);

#endif
