/*
 * Reaching exposed memory that the origin cannot map. The data passes through shared memory, and the owner's helper
 * thread makes the copies, wherever the owner's other threads are. The origin needs no GPU. Thread-safe.
 */
#ifndef GPUFERRY_NODE_RELAY_H
#define GPUFERRY_NODE_RELAY_H

#include "node/shared_window.h"
#include "pack/strip.h"

/* One range of another rank's exposure, or of this one's. */
struct relay_target {
    int local_rank;
    struct exposure *exposure;
    int range;
};

/* Moves data, which is given by the owner's addresses, to or from packed form on the host. It returns when all is done.
 */
enum status relay_move(const struct relay_target *target, struct shape_range data, char *packed, bool writing);

/* For the helper thread: makes the copies that have been asked for. */
void relay_serve(void);

#endif
