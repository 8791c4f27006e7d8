/*
 * A message on its way out to another member. In order: parcel_prepare; parcel_publish and the token, as one step
 * with respect to other senders; parcel_fill, or parcel_withdraw if the token was refused; and for a pull, parcel_poll.
 */
#ifndef GPUFERRY_NODE_NODE_SEND_H
#define GPUFERRY_NODE_NODE_SEND_H

#include <stdbool.h>

#include "node/cargo.h"
#include "node/shared.h"

enum { PARCEL_PIECES = 8 };

enum parcel_route {
    PARCEL_NONE, /* the message is for the MPI to carry */
    PARCEL_EMPTY,
    PARCEL_SLOT,
    PARCEL_PULL,
};

struct parcel {
    enum parcel_route route;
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
    } pieces[PARCEL_PIECES];
};

/* For a real message of no bytes, which the receiver must be able to tell from a token. False if no record is free. */
bool parcel_prepare_empty(struct parcel *parcel, int receiver);

/* Chooses the route, without waiting for any peer. `may_pull` says that the data stays put until parcel_poll is done.
 */
enum status parcel_prepare(struct parcel *parcel, struct pipeline *pipeline, int receiver, const struct cargo *cargo,
                           bool may_pull);

void parcel_publish(struct parcel *parcel, struct label label);
void parcel_withdraw(struct parcel *parcel, struct pipeline *pipeline);

/* Downloads the rest of a slot's data while the receiver uploads its start, or lets a pull begin once it safely can. */
enum status parcel_fill(struct parcel *parcel, struct pipeline *pipeline);

/*
 * Whether the sender's buffer is free again. The receiver may be in a call that never reaches its shim, so data that
 * has waited about as long as it takes to copy is spilled to shared memory; with `hurry`, at once.
 */
bool parcel_poll(struct parcel *parcel, bool hurry, enum status *status);

#endif
