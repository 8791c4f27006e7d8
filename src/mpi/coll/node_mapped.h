/*
 * The first try at a reduction, or at a move that rank 0 makes alone: every rank lends its buffers to the workers,
 * which read and write them in place. A worker that cannot reach them all declines, and writes nothing.
 */
#ifndef GPUFERRY_MPI_COLL_NODE_MAPPED_H
#define GPUFERRY_MPI_COLL_NODE_MAPPED_H

#include "mpi/coll/node_work.h"

/* For up to REDUCE_WAYS ranks. NULL if there is no memory; the result is for free(). */
struct node_mapped *node_mapped_create(int size, bool reduces);

/* A small reduction asks the driver whether the GPU is idle. Asked before the fence is made, a yes saves the fence. */
void node_mapped_look_ahead(const struct node_work *work);

void node_mapped_start(struct node_work *work);

/* True once every worker has answered. What need not be tried again is then marked in `shares` or `moved`. */
bool node_mapped_step(struct node_work *work);

#endif
