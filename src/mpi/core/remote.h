/*
 * Tokens between nodes. The data of one goes to a landing that the receiver has offered, and its record is a note on
 * the private communicator, which is sent just before it. The MPI does not order the two, so a receiver cannot take a
 * missing record for proof that a zero-length message is a real one. For each communicator and tag class (see
 * handover.h), a pair of ranks therefore goes through these stages:
 *
 * 1. The sender asks for a landing, in the classes in which it has never sent a real zero-length message. It thereby
 *    promises that a note will come before every later one.
 * 2. The receiver offers one and opens those classes, if it is awake and has no early receive there. From then on it
 *    waits for the note that goes with each zero-length message. It offers the landing again after each use.
 * 3. The sender's first real one closes its class for good. Notes keep their order, so by then every record has come.
 *
 * Nothing is kept about a rank with which this one has traded no large device message. The caller holds the lock.
 */
#ifndef GPUFERRY_MPI_CORE_REMOTE_H
#define GPUFERRY_MPI_CORE_REMOTE_H

#include <stdint.h>

#include "mpi/core/landing.h"

struct communicator;

struct remote_comm {
    bool reachable;   /* it has ranks on other nodes, and tokens may pass between them */
    uint64_t lineage; /* the same on all of its ranks, and on no other communicator of theirs */
    uint64_t emptied; /* the classes of the real zero-length messages to ranks that are not among `peers` */
    struct remote_peer *peers;
};

/* A message to a rank of a communicator. */
struct remote_message {
    struct communicator *comm;
    int rank, tag;
    size_t length;
    bool speculative;
    int world_rank;
    struct credit credit;
};

/* Fills in the last two fields, or says why it cannot be a token now. It asks the rank, if that might help. */
const char *remote_take_credit(struct remote_message *message);

/* One of these follows. The first comes just before the token, and gives NULL or says why that may not go after all. */
const char *remote_send_record(const struct remote_message *message);
void remote_return_credit(const struct remote_message *message);

/* Comes before a real zero-length message, or a request that can send any number. This one takes the lock itself. */
void remote_note_empty(struct communicator *comm, int rank, int tag);

/* Reads the notes that have come, and answers those that ask. */
void remote_collect(void);

/* What a zero-length message with this envelope is, if no earlier one is unaccounted for. */
enum token_finding { TOKEN_NONE, TOKEN_FOUND, TOKEN_UNKNOWN };
enum token_finding remote_find(const struct communicator *comm, const struct envelope *envelope);

/* The landing of the oldest record with this envelope, or NULL. With `take` it is the caller's, until the second. */
struct landing *remote_first(const struct communicator *comm, const struct envelope *envelope, bool take);
void remote_offer_again(struct landing *landing);

/* For a communicator that has gone. */
void remote_forget(struct communicator *comm);

/* Comes before private_comm_stop. It takes the lock itself. */
void remote_stop(void);

#endif
