/* The calls that send and receive at once. With SEND_FROM_COPY they are the _replace forms. */
#ifndef GPUFERRY_MPI_P2P_SENDRECV_H
#define GPUFERRY_MPI_P2P_SENDRECV_H

#include "mpi/p2p/send.h"
#include "mpi/p2p/transfer.h"

/* If false, the MPI's own call will do. */
bool sendrecv_needs_shim(const struct transfer *out, const struct transfer *in);

int sendrecv_blocking(enum send_mode mode, const struct transfer *out, const struct transfer *in, MPI_Status *status);
int sendrecv_nonblocking(enum send_mode mode, const struct transfer *out, const struct transfer *in,
                         MPI_Request *handle);

#endif
