/*
 * Copies within a context that leave together, as one kernel, when the first of their tickets is asked about. Queueing
 * a copy takes the driver as long as launching a whole batch. Thread-safe.
 */
#ifndef GPUFERRY_CUDA_BATCH_H
#define GPUFERRY_CUDA_BATCH_H

#include "cuda/cuda_context.h"
#include "cuda/kernels/move.h"

/* Starts as all zeros. */
struct batch {
    _Atomic uint64_t first_ticket;              /* 0 while it is empty */
    _Atomic uint64_t lingers_at, lingers_until; /* the count of queued work for which it is held, and how long */
    struct move_argument argument;
    struct outcome *outcomes[MOVES_MAX];
};

/*
 * Counts as work on the context's stream, but is ordered with no other work there. False if this copy is better made
 * by itself. `from_peer` says that the source is on another GPU. A failure is noted in `outcome`, by any thread, so
 * that must be left alone until the copy's ticket has been reached.
 */
bool batch_add(struct cuda_context *cuda, void *to, const void *from, size_t bytes, bool from_peer,
               struct outcome *outcome);

/* Says whether this thread is about to add more. If so, its questions hold a batch back for a moment after each copy.
 */
void batch_expect_more(bool more);
bool batch_lingers(struct cuda_context *cuda, uint64_t ticket);

/* Launches the batch if the ticket needs it. */
void batch_flush(struct cuda_context *cuda, uint64_t ticket);

/* For a caller with the context's lock: launches the batch, and gives a ticket up to which all is on the stream. */
uint64_t batch_launch(struct cuda_context *cuda);

#endif
