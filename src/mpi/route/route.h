/* Whether device buffers go to the MPI as they are. */
#ifndef GPUFERRY_MPI_ROUTE_ROUTE_H
#define GPUFERRY_MPI_ROUTE_ROUTE_H

#include <stdbool.h>

#include "mpi/datatype/buffer.h"
#include "mpi/route/route_rule.h"

/* Gathers the evidence of what this MPI can do. Called once, when the MPI has been initialised. */
void route_start(void);

/* Whether contiguous device buffers go direct. The same-node transport then stays out of the way. */
bool route_prefers_direct(void);

/* The route of a buffer that is not all on the host. */
enum route route_choose(enum operation operation, const struct buffer *buffer);

#endif
