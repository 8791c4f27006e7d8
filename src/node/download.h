/* Copying a sender's buffer into shared host memory, in steps: into a slot, or into a spill if no slot can hold it. */
#ifndef GPUFERRY_NODE_DOWNLOAD_H
#define GPUFERRY_NODE_DOWNLOAD_H

#include "base/tuning.h"
#include "pack/buffer.h"

struct download {
    bool spill; /* or else a slot */
    uint64_t place;
    size_t queued, ready;
    unsigned first, count;
    struct {
        uint64_t ticket;
        size_t end;
    } pieces[SLOT_PIECES];
};

/* Each takes room for the buffer's data. */
bool download_open_slot(struct download *download, const struct buffer *buffer);
enum status download_open_spill(struct download *download, const struct buffer *buffer);

/* For a buffer whose fence has passed: queues more of it, or moves `ready` on. Only for a spill does it wait for a
 * copy. */
enum status download_step(struct download *download, struct buffer *buffer);

/* Waits for the copies in flight, and gives the room back. */
void download_discard(struct download *download, const struct buffer *buffer);

#endif
