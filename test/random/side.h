/* One rank's side of a planned message: starting it, and checking what it brought. */
#ifndef GPUFERRY_TEST_RANDOM_SIDE_H
#define GPUFERRY_TEST_RANDOM_SIDE_H

#include "random/area.h"
#include "random/finish.h"
#include "random/plan.h"

struct envelope {
    MPI_Comm comm;
    int peer, tag;
};

struct side {
    struct pending pending;
    const struct message *message;
    struct envelope envelope;
    bool by_transport; /* the same-node transport carries it */
    struct area area;
    size_t capacity;
    size_t offset, width, pitch; /* the data lies in runs of `width` bytes, `pitch` apart */
    char *image;                 /* a receive's area, as it was on completion */
    MPI_Status status, probed;
    int rc;
};

/* `earlier` lists the round's other sides of the same direction, for a persistent request that can be started again. */
void side_send(struct side *side, struct side *earlier, struct choices *choices);
void side_post(struct side *side, struct side *earlier, struct choices *choices);

/* Whether the receive holds exactly this message, sent with this envelope. If not, says what is wrong. */
bool side_holds(struct side *side, const struct message *message, struct envelope sent);

#endif
