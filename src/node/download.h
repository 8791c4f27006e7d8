/* Copying a sender's buffer into shared host memory, in steps: into a slot, or into a spill if no slot can hold it. */
#ifndef GPUFERRY_NODE_DOWNLOAD_H
#define GPUFERRY_NODE_DOWNLOAD_H

#include "base/tuning.h"
#include "pack/buffer.h"

struct download {
    bool spill; /* or else a slot */
    bool lent;  /* the place is the caller's to give back */
    uint64_t place;
    size_t ready;
    unsigned queued, landed; /* pieces */
    uint64_t tickets[SLOT_PIECES_MAX];
};

/* Each takes room for the buffer's data. */
bool download_open_slot(struct download *download, const struct buffer *buffer);
bool download_open_spill(struct download *download, const struct buffer *buffer);

/* A spill at a place that the caller has taken. */
enum status download_open_spill_at(struct download *download, const struct buffer *buffer, uint64_t place);

/*
 * For a buffer whose fence has passed: moves `ready` on. Only for a spill does it wait for a copy. Into a slot the
 * first step queues all of them, because the application may next make a call that holds up later copies.
 */
enum status download_step(struct download *download, struct buffer *buffer);

/* Waits for the copies in flight, and gives the room back. */
void download_discard(struct download *download, struct buffer *buffer);

#endif
