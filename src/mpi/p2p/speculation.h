/* When a send to another node is worth starting before the GPU work ahead of it has ended: see pipeline.h. */
#ifndef GPUFERRY_MPI_P2P_SPECULATION_H
#define GPUFERRY_MPI_P2P_SPECULATION_H

#include "pack/buffer.h"

/*
 * Notes the buffer's fence, waits a moment for it to pass, and counts the send against the buffer's back-off. Gives
 * NULL or, like a route's test, says why it is not to go ahead.
 */
const char *speculation_admit(struct buffer *buffer);

/* Comes with the verdict. After a stale one, that buffer's next few sends do not go ahead. */
void speculation_note(const struct buffer *buffer, bool stale);

#endif
