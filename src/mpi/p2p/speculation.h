/* When a send to another node is worth starting before the GPU work ahead of it has ended: see pipeline.h. */
#ifndef GPUFERRY_MPI_P2P_SPECULATION_H
#define GPUFERRY_MPI_P2P_SPECULATION_H

#include "pack/buffer.h"

/* Notes the buffer's fence, and gives it a moment to pass. Gives NULL or, like a route's test, says why not. */
const char *speculation_refusal(struct buffer *buffer);

/* Says whether the pieces that were sent ahead could be used. If not, that buffer's next few sends do not try. */
void speculation_note(const struct buffer *buffer, bool used);

#endif
