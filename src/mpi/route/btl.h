/*
 * Proof that a large message gets on only while its sender is in the MPI. So it is on Open MPI's TCP transport. With
 * RDMA or a progress thread, the receiver may get it while the sender is anywhere.
 */
#ifndef GPUFERRY_MPI_ROUTE_BTL_H
#define GPUFERRY_MPI_ROUTE_BTL_H

#include <stdbool.h>
#include <stddef.h>

/* Comes when the MPI has been initialised. */
void btl_start(void);

/* For so many bytes to that rank of MPI_COMM_WORLD. False wherever it cannot be told. */
bool btl_needs_sender(int world_rank, size_t bytes);

#endif
