/*
 * Host memory that a rank holds ready for one large message from one remote rank, with the receives of its pieces
 * posted. So the pieces arrive in whatever MPI call the rank is in, and their sender never waits for this engine.
 */
#ifndef GPUFERRY_MPI_CORE_LANDING_H
#define GPUFERRY_MPI_CORE_LANDING_H

#include <mpi.h>
#include <stdbool.h>

#include "base/tuning.h"
#include "cuda/pool.h"
#include "node/shared.h"

/*
 * What the sender has to know of it. The pieces are of one size, but for the last. A landing for speculative pipelines
 * has room for some stale ones before the message, and takes a verdict, which has one byte for each of those.
 */
struct credit {
    int tag;       /* of the pieces */
    int stale_max; /* 0 if it takes no verdict */
    size_t capacity, piece;
};

struct landing {
    struct credit credit;
    int world_rank;
    struct pool_block host;
    MPI_Request requests[2 * PIPELINE_PIECES_MAX], verdict;
    int posted;
    char verdict_bytes[PIPELINE_PIECES_MAX];

    /* The rest is remote.c's. Once its record has come, it has an envelope and a length. */
    struct remote_peer *peer;
    struct envelope envelope;
    size_t length;
    struct landing *prev, *next;

    struct landing *older, *newer; /* among all */
};

/* Where a piece starts among so many bytes, or their end. */
static inline size_t credit_start(const struct credit *credit, int piece, size_t length)
{
    return (size_t)piece * credit->piece < length ? (size_t)piece * credit->piece : length;
}

static inline size_t credit_bytes(const struct credit *credit, int piece, size_t length)
{
    return credit_start(credit, piece + 1, length) - credit_start(credit, piece, length);
}

static inline int credit_pieces(const struct credit *credit, size_t length)
{
    return length ? (int)((length - 1) / credit->piece + 1) : 0;
}

/* The memory that so many bytes take behind so many stale pieces. */
static inline size_t credit_room(const struct credit *credit, int stale, size_t length)
{
    return (size_t)stale * credit->piece + length;
}

static inline int credit_verdict_tag(const struct credit *credit)
{
    return credit->tag + 1;
}

/* How much of a limit a new landing may reach. Speculative ones leave half to the others. */
static inline size_t landing_share(size_t limit, bool speculative)
{
    return speculative ? limit / 2 : limit;
}

/* The caller of the rest holds the lock. */

/* For a message of about this length. NULL if that is more than this rank can spare. */
struct landing *landing_open(int world_rank, size_t length, bool speculative);

/* For one whose message has been taken out: false if it cannot take another. */
bool landing_renew(struct landing *landing);

/* Calls off the receives that no piece has matched, and waits for the others. */
void landing_close(struct landing *landing);

#endif
