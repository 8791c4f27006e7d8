/*
 * The way in for every collective that has a communicator. Where all of its ranks are on this node and run the shim,
 * they hold a ballot (node/ballot.h), and the collective is then either the node's (node_work.h) or the MPI's. The MPI
 * never hears of one that is the node's.
 */
#ifndef GPUFERRY_MPI_COLL_COLL_NODE_H
#define GPUFERRY_MPI_COLL_COLL_NODE_H

#include "mpi/coll/collective.h"

int coll_node_run(const struct collective *call);

#endif
