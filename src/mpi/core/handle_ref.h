/*
 * Keeps a handle valid for an operation that will pass it to the MPI again, or that Open MPI 4 would crash in: the
 * application's MPI_Comm_free or MPI_Type_free waits for release. That delays attribute destructors, so what only
 * raises errors uses comm_hold.
 */
#ifndef GPUFERRY_MPI_CORE_HANDLE_REF_H
#define GPUFERRY_MPI_CORE_HANDLE_REF_H

#include <mpi.h>

#include "base/status.h"

enum status handle_ref_comm(MPI_Comm comm);
void handle_unref_comm(MPI_Comm comm);

enum status handle_ref_type(MPI_Datatype type);
void handle_unref_type(MPI_Datatype type);

/* MPI_Comm_free, MPI_Comm_disconnect and MPI_Type_free. */
int handle_free_comm(MPI_Comm *comm);
int handle_disconnect_comm(MPI_Comm *comm);
int handle_free_type(MPI_Datatype *type);

#endif
