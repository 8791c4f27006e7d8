/* Puts and gets on a mapped window. A local buffer's fence has passed, and the data is in place when they return. */
#ifndef GPUFERRY_MPI_RMA_RMA_MOVE_H
#define GPUFERRY_MPI_RMA_RMA_MOVE_H

#include "mpi/rma/rma_target.h"
#include "mpi/route/route.h"

/* Chooses the route between a local buffer and the target. */
void rma_move_choose(struct route_choice *choice, const struct rma_target *target, const struct buffer *local);

/* Moves the first `bytes` of one to the other, by the chosen route or a later one. */
enum status rma_move(struct route_choice *choice, struct rma_target *target, struct buffer *local, size_t bytes,
                     bool writing);

/* Each moves packed bytes [offset, offset + length) to a staging block, or from it if `writing`. */
enum status rma_move_target(struct rma_target *target, size_t offset, size_t length, char *packed, bool writing);
enum status rma_move_local(struct buffer *local, size_t offset, size_t length, char *packed, bool writing);

#endif
