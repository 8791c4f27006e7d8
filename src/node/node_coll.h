/*
 * The GPU's part in a collective among local ranks, once each has its packed input and output in memory that it can
 * share. The work is cut into one share for each rank. A worker maps every rank's memory and does its shares.
 */
#ifndef GPUFERRY_NODE_NODE_COLL_H
#define GPUFERRY_NODE_NODE_COLL_H

#include <stdbool.h>

#include "cuda/reduce.h"

enum { NODE_COLL_MAX = REDUCE_WAYS };
enum node_coll_side { NODE_COLL_IN, NODE_COLL_OUT, NODE_COLL_SIDES };
enum node_coll_task {
    NODE_COLL_BROADCAST,
    NODE_COLL_ALLGATHER,
    NODE_COLL_ALLTOALL,
    NODE_COLL_REDUCE,
    NODE_COLL_REDUCE_SCATTER
};

/* How a worker finds one rank's input and output. It is sent to the worker as it stands. */
struct node_coll_ticket {
    struct {
        uint64_t offset, bytes;
        uint32_t grant;
    } sides[NODE_COLL_SIDES];
};

struct node_coll {
    enum node_coll_task task;
    struct reduction reduction;
    int size, rank;
    int local_ranks[NODE_COLL_MAX];

    /* Rank 0 is the only worker. Ranks that time-slice one GPU would only make it switch between them. */
    bool alone;

    struct cuda_context *cuda;

    /* This rank sets its own, which may be empty; node_coll_map sets the others. */
    char *data[NODE_COLL_MAX][NODE_COLL_SIDES];
    size_t bytes[NODE_COLL_MAX][NODE_COLL_SIDES];

    int held_count;
    uint32_t held[NODE_COLL_MAX * NODE_COLL_SIDES];
};

/* Offers this rank's memory to every worker, and writes each one's ticket. Follow it with node_coll_release in any
 * case. */
bool node_coll_offer(struct node_coll *coll, struct node_coll_ticket tickets[]);

/* Takes the ticket from each rank. True if this rank is now ready, as one that is no worker always is. */
bool node_coll_map(struct node_coll *coll, const struct node_coll_ticket tickets[]);

/* Does this rank's shares, once every rank is ready, and waits for them. */
enum status node_coll_work(const struct node_coll *coll);

/* Once every worker is done. */
void node_coll_release(struct node_coll *coll);

#endif
