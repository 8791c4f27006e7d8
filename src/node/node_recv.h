/* Copying a token's data into the receiver's buffer: node_recv_open, then node_recv_step until it is true. */
#ifndef GPUFERRY_NODE_NODE_RECV_H
#define GPUFERRY_NODE_NODE_RECV_H

#include <stdbool.h>

#include "node/shared.h"
#include "pack/buffer.h"

struct node_recv {
    struct record *record;
    size_t length; /* of the message; no more of it is copied than the buffer holds */
    size_t queued;
    uint64_t ticket;
    uint64_t refused_at;
    bool pulled; /* from then until the last step, the sender is waiting */
    bool all_queued;
};

void node_recv_open(struct node_recv *recv, struct record *record);

/*
 * Waits neither for the sender, nor for the buffer's fence, nor for the copies. True when the data has landed, or never
 * will, and the record has gone back. If `outcome` holds a failure already, nothing is copied.
 */
bool node_recv_step(struct node_recv *recv, struct buffer *buffer, struct outcome *outcome);

#endif
