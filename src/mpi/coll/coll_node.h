/*
 * Large blocking collectives on the GPU, when every rank of the communicator is on this node and runs the shim.
 *
 * Whether to try is decided from what all ranks know alike: the communicator, the operator and the size. Then they
 * vote, through small collectives of the MPI's on the same communicator, and one that has host memory, or cannot share
 * or map, sends them all to the MPI's own collective. Nothing is written until the last vote is in.
 */
#ifndef GPUFERRY_MPI_COLL_COLL_NODE_H
#define GPUFERRY_MPI_COLL_COLL_NODE_H

#include "mpi/coll/collective.h"

/* For Bcast, Allgather, Alltoall, Reduce, Allreduce and both forms of Reduce_scatter; blocking or not. */
int coll_node_run(const struct collective *call);

#endif
