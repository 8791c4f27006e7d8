/* A collective that has gone to the node, from its start to its result, in each of the three forms. */
#ifndef GPUFERRY_MPI_COLL_NODE_REQUEST_H
#define GPUFERRY_MPI_COLL_NODE_REQUEST_H

#include "mpi/coll/node_work.h"
#include "mpi/core/request.h"

struct node_request {
    struct node_work work;
    struct communicator *comm; /* held */
    struct request *request;   /* reserved, unless it is blocking */
    uint64_t began, spent;     /* for the report */
};

/* Gets all that could fail out of the way. The arguments are those of node_work_open. */
enum status node_request_create(const struct collective *call, const struct plan *plan, struct communicator *comm,
                                const struct reduction *reduction, bool may_be_alone, struct node_request **created);

/* For one that is not run after all. It takes NULL. */
void node_request_abandon(struct node_request *node);

/* Does the rest of the call, raises its errors, and takes `node` over. */
int node_request_run(struct node_request *node, const struct collective *call);

#endif
