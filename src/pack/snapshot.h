/*
 * Downloading a buffer before its fence has passed, and learning afterwards whether that gave the right bytes. What was
 * downloaded is uploaded again to the arena, where a kernel compares it with the buffer byte for byte. Comparing across
 * the bus would be no quicker than a fast network.
 */
#ifndef GPUFERRY_PACK_SNAPSHOT_H
#define GPUFERRY_PACK_SNAPSHOT_H

#include "cuda/pool.h"
#include "cuda/scratch.h"
#include "pack/buffer.h"

/* All zeros holds nothing. */
struct snapshot {
    struct buffer *buffer;
    enum { SNAPSHOT_GROWING, SNAPSHOT_AWAITING_IDLE, SNAPSHOT_COMPARING, SNAPSHOT_CHECKED } state;
    struct scratch copy;
    size_t bytes;              /* so far */
    struct pool_block differs; /* one byte */
    struct fence all_work;
    uint64_t submissions, deadline, ticket;
};

/* For contiguous memory from cuMemAlloc: whether the kernel can take it, and has been loaded. */
bool snapshot_suits(const struct buffer *buffer);

/* For up to so many of the first bytes of such a buffer. False if device or pinned memory is short. */
bool snapshot_open(struct snapshot *snapshot, struct buffer *buffer, size_t bytes);

/* Queues the download of the next bytes, for which the ticket stands. They must stay in `host` until it is checked. */
enum status snapshot_download(struct snapshot *snapshot, char *host, size_t bytes, uint64_t *ticket);

/*
 * A step that never waits, for when the buffer's fence has passed. When it is true, `*status` is set, and on success
 * `*stale`: whether some byte differs, or they could not be compared.
 */
bool snapshot_check(struct snapshot *snapshot, bool *stale, enum status *status);

/* Waits for its work, if there is any left. */
void snapshot_close(struct snapshot *snapshot);

#endif
