/* What sends and receives share when they use the same-node transport. */
#ifndef GPUFERRY_MPI_CORE_LOCAL_PEER_H
#define GPUFERRY_MPI_CORE_LOCAL_PEER_H

#include <stdbool.h>

#include "mpi/datatype/buffer.h"
#include "node/cargo.h"

/* The result refers to `buffer`. */
struct cargo local_peer_cargo(const struct buffer *buffer);

/* Called with each device buffer that has a link. */
void local_peer_note_gpu(struct cuda_context *cuda);

/* Whether this rank has used a device on a link. Until then, no peer leaves data for it to pull. */
bool local_peer_may_pull(void);

/* Lets the MPI's other traffic move while this rank waits for a peer through shared memory. */
void progress_mpi(void);

#endif
