/*
 * One-sided operations with a staged buffer, from their start until a synchronisation or their request completes them,
 * whichever comes first. Unless said otherwise, a function returns an MPI error that it has raised.
 */
#ifndef GPUFERRY_MPI_RMA_WINDOW_PENDING_H
#define GPUFERRY_MPI_RMA_WINDOW_PENDING_H

#include "mpi/rma/window_access.h"

/* In a passive-target epoch, this first completes earlier operations if they hold too much memory. */
int window_pending_open(MPI_Win win, int rank, bool with_request, struct window_operation **operation);

/* Each stages one side and rewrites it for the MPI. At most `limit` bytes of the result will be written. */
int window_pending_stage(struct window_operation *operation, int which, bool typed, struct side *side);
int window_pending_result(struct window_operation *operation, bool typed, size_t limit, struct side *side);

/* One of these follows, as the MPI has taken the operation or not. `request`, unless NULL, is replaced. */
void window_pending_issued(struct window_operation *operation, MPI_Request *request);
void window_pending_abandon(struct window_operation *operation);

/* Taken before a synchronisation: it does not cover what another thread issues meanwhile. */
static inline unsigned long long window_pending_mark(struct window *window)
{
    return window->issued;
}

/*
 * The MPI has completed the operations on `rank` up to `mark`: their results are on the device when this returns.
 * Returns the call's `error_class` so far, or else that of the first failure, which alone is explained. It raises none.
 */
int window_pending_complete(struct window *window, int rank, unsigned long long mark, int error_class);

#endif
