/*
 * Persistent sends and receives. One on device memory begins a nonblocking operation at each start, so that every
 * start takes the best route of the moment. Both follow the MPI's own call, which returned `rc` and has checked the
 * arguments.
 */
#ifndef GPUFERRY_MPI_P2P_PERSISTENT_H
#define GPUFERRY_MPI_P2P_PERSISTENT_H

#include "mpi/p2p/send.h"
#include "mpi/p2p/transfer.h"

int persistent_send(int rc, enum send_mode mode, const struct transfer *transfer, MPI_Request *handle);
int persistent_receive(int rc, const struct transfer *transfer, MPI_Request *handle);

#endif
