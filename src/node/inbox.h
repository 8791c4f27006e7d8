/*
 * The records sent to this local rank, queued by envelope. The k-th token with an envelope goes with the k-th record,
 * which was posted before it was sent. A zero-length message that finds no record is a real one. The caller serialises
 * these calls.
 */
#ifndef GPUFERRY_NODE_INBOX_H
#define GPUFERRY_NODE_INBOX_H

#include <stdbool.h>

#include "node/shared.h"

/* Brings in what has been posted. A shortage of memory only makes the calls below slower. */
void inbox_collect(void);

bool inbox_has_token(const struct envelope *envelope);

/* The oldest record with this envelope, or NULL. With `take`, it leaves the inbox. */
struct record *inbox_first(const struct envelope *envelope, bool take);

/* The envelope of some record whose sender may be waiting for a pull; a different one each time. */
bool inbox_next_awaited(struct envelope *envelope);

/* Whether the data of the first of those is there to be pulled. */
bool inbox_has_ready_pull(void);

/* Takes the oldest record of a collective with this envelope, if there is one. It alone needs no serialising. */
struct record *inbox_take_collective(struct envelope envelope);

/* Gives the number of records that no receive has taken. */
size_t inbox_close(void);

#endif
