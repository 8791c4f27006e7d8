/* Partitioned transfers of device memory. Each partition is staged by itself, when it is ready or has arrived. */
#ifndef GPUFERRY_MPI_P2P_PARTITIONED_H
#define GPUFERRY_MPI_P2P_PARTITIONED_H

#include "mpi/p2p/transfer.h"

/* MPI_Psend_init and MPI_Precv_init. The transfer's count is that of one partition. */
int partitioned_init(bool sends, int partitions, const struct transfer *transfer, MPI_Info info, MPI_Request *handle);

int partitioned_ready(int partition, MPI_Request handle);
int partitioned_ready_range(int low, int high, MPI_Request handle);
int partitioned_ready_list(int length, int *partitions, MPI_Request handle);
int partitioned_arrived(MPI_Request handle, int partition, int *flag);

#endif
