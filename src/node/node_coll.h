/*
 * The GPU's part in a collective among members, once each has its packed input and output in memory that it can
 * share. The work is cut into one share for each rank. A worker maps every rank's memory and does its shares.
 */
#ifndef GPUFERRY_NODE_NODE_COLL_H
#define GPUFERRY_NODE_NODE_COLL_H

#include <stdbool.h>

#include "cuda/reduce.h"

enum { TEAM_MAX = REDUCE_WAYS };
enum team_side { TEAM_IN, TEAM_OUT, TEAM_SIDES };
enum team_task { TEAM_BROADCAST, TEAM_ALLGATHER, TEAM_ALLTOALL, TEAM_REDUCE, TEAM_REDUCE_SCATTER };

/* How a worker finds one rank's input and output. It is sent to the worker as it stands. */
struct team_ticket {
    struct {
        uint64_t offset, bytes;
        uint32_t grant;
    } sides[TEAM_SIDES];
};

struct team {
    enum team_task task;
    struct reduction reduction;
    int size, rank;
    int members[TEAM_MAX];

    /* Rank 0 is the only worker. Ranks that time-slice one GPU would only make it switch between them. */
    bool alone;

    struct gpu *gpu;
    char *data[TEAM_MAX][TEAM_SIDES]; /* this rank sets its own, which may be empty; team_map sets the others */
    size_t bytes[TEAM_MAX][TEAM_SIDES];

    int held_count;
    uint32_t held[TEAM_MAX * TEAM_SIDES];
};

/* Offers this rank's memory to every worker, and writes each one's ticket. Follow it with team_release in any case. */
bool team_offer(struct team *team, struct team_ticket tickets[]);

/* Takes the ticket from each rank. True if this rank is now ready, as one that is no worker always is. */
bool team_map(struct team *team, const struct team_ticket tickets[]);

/* Does this rank's shares, once every rank is ready, and waits for them. */
enum status team_work(const struct team *team);

/* Once every worker is done. */
void team_release(struct team *team);

#endif
