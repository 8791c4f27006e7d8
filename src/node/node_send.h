/*
 * A message on its way out to another local rank. In order: node_send_prepare; node_send_publish and the token, as one
 * step with respect to other senders; node_send_fill, or node_send_withdraw if the token was refused; and for a pull,
 * node_send_poll.
 */
#ifndef GPUFERRY_NODE_NODE_SEND_H
#define GPUFERRY_NODE_NODE_SEND_H

#include <stdbool.h>

#include "node/cargo.h"
#include "node/shared.h"

enum { NODE_SEND_PIECES = 8 };

enum node_send_route {
    NODE_SEND_NONE, /* the message is for the MPI to carry */
    NODE_SEND_EMPTY,
    NODE_SEND_SLOT,
    NODE_SEND_PULL,
};

struct node_send {
    enum node_send_route route;
    int receiver;
    struct record *record;
    struct cargo cargo;
    uint64_t place;
    uint32_t grant;
    uint64_t waiting_since, spill_at;
    bool spill_tried;
};

/* The downloads that are filling a slot. */
struct pipeline {
    size_t queued, ready;
    unsigned first, count;
    struct {
        CUevent mark;
        size_t end;
    } pieces[NODE_SEND_PIECES];
};

/* For a real message of no bytes, which the receiver must be able to tell from a token. False if no record is free. */
bool node_send_prepare_empty(struct node_send *send, int receiver);

/* Chooses the route, without waiting for any peer. `may_pull` says that the data stays put until node_send_poll is
 * done.
 */
enum status node_send_prepare(struct node_send *send, struct pipeline *pipeline, int receiver,
                              const struct cargo *cargo, bool may_pull);

void node_send_publish(struct node_send *send, struct envelope envelope);
void node_send_withdraw(struct node_send *send, struct pipeline *pipeline);

/* Downloads the rest of a slot's data while the receiver uploads its start, or lets a pull begin once it safely can. */
enum status node_send_fill(struct node_send *send, struct pipeline *pipeline);

/*
 * Whether the sender's buffer is free again. The receiver may be in a call that never reaches its shim, so data that
 * has waited about as long as it takes to copy is spilled to shared memory; with `hurry`, at once.
 */
bool node_send_poll(struct node_send *send, bool hurry, enum status *status);

#endif
