/* Probes, which must report a token as the message that it stands for, and the receives that follow matched ones. */
#ifndef GPUFERRY_MPI_P2P_PROBE_H
#define GPUFERRY_MPI_P2P_PROBE_H

#include <mpi.h>
#include <stdbool.h>

/* MPI_Probe and MPI_Iprobe. A blocking one has no use for `flag`. */
int probe_plain(bool blocking, int source, int tag, MPI_Comm comm, int *flag, MPI_Status *status);

/* MPI_Mprobe and MPI_Improbe. */
int probe_matched(bool blocking, int source, int tag, MPI_Comm comm, int *flag, MPI_Message *message,
                  MPI_Status *status);

/* MPI_Mrecv, with `status`, and MPI_Imrecv, with `handle`. */
int probe_receive(bool blocking, void *buf, MPI_Count count, MPI_Datatype type, MPI_Message *message,
                  MPI_Status *status, MPI_Request *handle);

#endif
