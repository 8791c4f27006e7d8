/*
 * When an origin may touch a mapped window. The MPI's own calls do the synchronising, but one that opens an epoch may
 * return early, since the MPI can hold back its own operations. So a target shows how many fences and posts it has
 * made, and a lock is made sure of by reading the anchor under it. The calls that close an epoch need nothing: each
 * operation is over when it returns.
 */
#ifndef GPUFERRY_MPI_RMA_RMA_EPOCH_H
#define GPUFERRY_MPI_RMA_RMA_EPOCH_H

#include "mpi/rma/window_table.h"

/* Each follows the success of the MPI's call. They ignore NULL, and a window that is not mapped. */
void rma_epoch_fence(struct window *window, int assertion);
void rma_epoch_post(struct window *window, MPI_Group group);
void rma_epoch_start(struct window *window, MPI_Group group);
void rma_epoch_complete(struct window *window);
void rma_epoch_lock(struct window *window, int rank, int assertion);
void rma_epoch_unlock(struct window *window, int rank);

/* Brings this rank's exposure up to date. The caller holds the window's mutex. */
void rma_epoch_publish(const struct rma_mapped *mapped);

/* Whether this rank is in an epoch in which it may access that one. */
bool rma_epoch_is_open(const struct window *window, int rank);

/* Whether that epoch is one of MPI_Win_start. */
bool rma_epoch_is_started(const struct window *window, int rank);

/* If so, waits until the target has opened it too. Returns an error that the MPI has raised. */
int rma_epoch_await(struct window *window, int rank, const struct exposure *target);

#endif
