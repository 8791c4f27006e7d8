/*
 * Accumulates and atomics on a mapped window. Each holds the target's lock from its first read to its last write, and
 * is over when it returns. That makes it atomic, whatever its operator, and orders it after this rank's earlier ones.
 */
#ifndef GPUFERRY_MPI_RMA_RMA_ATOMIC_H
#define GPUFERRY_MPI_RMA_RMA_ATOMIC_H

#include "mpi/rma/rma_move.h"

/*
 * `local` has the call's buffers, whose fences have passed; one that it lacks or ignores has no bytes. A result has
 * room for the whole target.
 */
enum status rma_atomic(struct route_choice *choice, const struct window_access *access, struct rma_target *target,
                       struct buffer local[WINDOW_SIDES]);

#endif
