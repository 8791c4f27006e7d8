/* Keeps a handle valid for a pending operation: the application's MPI_Comm_free or MPI_Type_free waits for release. */
#ifndef GPUFERRY_MPI_CORE_HANDLE_REF_H
#define GPUFERRY_MPI_CORE_HANDLE_REF_H

#include <mpi.h>

#include "base/status.h"

enum status hold_comm(MPI_Comm comm);
void hold_release_comm(MPI_Comm comm);

enum status hold_type(MPI_Datatype type);
void hold_release_type(MPI_Datatype type);

/* MPI_Comm_free, MPI_Comm_disconnect and MPI_Type_free. */
int hold_free_comm(MPI_Comm *comm);
int hold_disconnect_comm(MPI_Comm *comm);
int hold_free_type(MPI_Datatype *type);

#endif
