/*
 * Some bytes on their way between two ranks of a collective on a node. They travel as a message of the same-node
 * transport does, by the same routes, but need no token. What is not pulled in place goes in pieces. Nothing here waits
 * or calls the MPI.
 */
#ifndef GPUFERRY_MPI_COLL_NODE_TRANSFER_H
#define GPUFERRY_MPI_COLL_NODE_TRANSFER_H

#include "node/node_recv.h"
#include "node/node_send.h"

/* What the transfers of one collective share. */
struct node_group {
    uint64_t name; /* see ballot_name */
    int rank, size;
    int *local_ranks;
    bool senders_run_ahead; /* as an MPI lets them with a little data, unless they have to hear from all anyway */

    /* After a failure nothing more is received, and every send only tells of it. So no rank is left waiting. */
    struct outcome *outcome;

    bool truncated;
    bool mapped; /* some data has passed between ranks over CUDA IPC */
};

/* Bytes of a buffer whose fence has passed, and the other rank. Transfers with one peer and tag match in their order.
 */
struct node_transfer {
    const struct buffer *buffer;
    size_t offset, bytes;
    int peer, tag;
};

/* All zeros is one that has finished, as for a receive. */
struct transfer_out {
    enum { OUT_FINISHED, OUT_OPENING, OUT_MOVING, OUT_LENT } state;
    struct node_transfer rest;
    bool to_host, pulled;
    struct buffer piece;
    struct node_send send;
};

/* `to_host` says that the receiver wants the data there. Starting all before any step lets their moves share a batch.
 */
void transfer_out_start(struct transfer_out *out, struct node_group *group, struct node_transfer transfer,
                        bool to_host);

/* True once the buffer is free again. */
bool transfer_out_step(struct transfer_out *out, struct node_group *group);

struct transfer_in {
    enum { IN_FINISHED, IN_EXPECTING, IN_MOVING } state;
    struct node_transfer rest;
    struct buffer piece;
    struct node_recv recv;
};

void transfer_in_start(struct transfer_in *in, struct node_transfer transfer);

/* True once the data has landed. */
bool transfer_in_step(struct transfer_in *in, struct node_group *group);

/* Whether its next step would only ask about its copies, and so send their batch off. */
static inline bool transfer_in_only_asks(const struct transfer_in *in)
{
    return in->state == IN_MOVING && in->recv.all_queued;
}

#endif
