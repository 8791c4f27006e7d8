/* Copying a token's data into the receiver's buffer: node_recv_begin until it is true, then node_recv_end. */
#ifndef GPUFERRY_NODE_NODE_RECV_H
#define GPUFERRY_NODE_NODE_RECV_H

#include <stdbool.h>

#include "node/cargo.h"
#include "node/shared.h"

struct node_recv {
    struct record *record;
    size_t length; /* of the message; no more of it is copied than the buffer holds */
    bool pulled;
    enum status status;
    uint64_t refused_at;
};

void node_recv_open(struct node_recv *recv, struct record *record);

/* Queues the copies. False while the sender's GPU work is not done, or if the data has first to be spilled. */
bool node_recv_begin(struct node_recv *recv, const struct cargo *cargo);

/* Waits for the copies and lets go of the record. The sender may be waiting, so this follows promptly. */
enum status node_recv_end(struct node_recv *recv, const struct cargo *cargo);

#endif
