/* The messages between nodes in one round of a hierarchical collective. They go through host memory. */
#ifndef GPUFERRY_MPI_COLL_WIRE_H
#define GPUFERRY_MPI_COLL_WIRE_H

#include <mpi.h>

#include "cuda/pool.h"
#include "mpi/coll/plan.h"

/* Messages with one peer match in their order. The caller fills in the first three fields. */
struct wire_message {
    struct buffer data; /* a slice; it grows over the next messages' if they share its copy */
    int world_rank, tag;
    size_t bytes;
    bool repeats, adjoins; /* the data of the one before */
    char *packed;
    MPI_Request request;
    uint64_t ticket; /* of its copy; 0 for none */
};

/* All zeros has no messages. The caller fills in the first three fields. */
struct wire {
    struct wire_message *messages[SIDES];
    int counts[SIDES];

    /* An empty message may be a real one, and a byte follows it to say. No peer is then listed twice on a side. */
    bool has_empties;

    struct pool_block host;
    int posted, sent, arrived, queued, uploaded;
    size_t bytes; /* copied so far */
    bool truncated;
    bool awaits_byte; /* the next arrival is empty */
    bool is_real;
};

/* Takes the memory for the messages that have been filled in. */
enum status wire_open(struct wire *wire);

/*
 * Posts the receives and queues the downloads. After a failure in `outcome` nothing more is uploaded, and what is sent
 * is empty, which fails its receiver too. So no rank is left waiting.
 */
void wire_start(struct wire *wire, struct outcome *outcome);

/* Whether all that is sent has left its buffers. */
static inline bool wire_has_read(const struct wire *wire)
{
    return wire->posted == wire->counts[SEND];
}

/* It never waits. Nothing is uploaded before wire_has_read, nor unless it `may_write`. True when all is over. */
bool wire_step(struct wire *wire, bool may_write, struct outcome *outcome);

/* For one that has not been started, or is over. It frees the messages too, and leaves all zeros. */
void wire_close(struct wire *wire);

#endif
