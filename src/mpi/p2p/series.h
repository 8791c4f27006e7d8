/*
 * A series is the large sends to other nodes that a rank starts in a row, as in a halo exchange, with no GPU launch and
 * no call that drives the MPI in between. One of them may return before it has finished, if another is expected. The
 * last then finishes all. If that one does not come, the next call that would drive the MPI does, even a Test.
 *
 * Not for MPI_THREAD_MULTIPLE, where that call could be any thread's.
 */
#ifndef GPUFERRY_MPI_P2P_SERIES_H
#define GPUFERRY_MPI_P2P_SERIES_H

#include "pack/buffer.h"

/* Counts a nonblocking send. True if every earlier series that began with the same buffer went on past this point. */
bool series_goes_on(const struct buffer *buffer);

#endif
