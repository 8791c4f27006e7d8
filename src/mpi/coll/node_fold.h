/*
 * The shares of a reduction that are not done yet, by transfers, for any memory and any number of ranks. Piece by
 * piece, the rank that has a share takes in the others' inputs in their order, and sends out the results.
 */
#ifndef GPUFERRY_MPI_COLL_NODE_FOLD_H
#define GPUFERRY_MPI_COLL_NODE_FOLD_H

#include "mpi/coll/node_work.h"

/* NULL if there is no memory. */
struct node_fold *node_fold_create(int size);
void node_fold_destroy(struct node_fold *fold);

void node_fold_start(struct node_work *work);
bool node_fold_step(struct node_work *work);

#endif
