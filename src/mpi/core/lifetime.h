/* The start and end of the MPI, in the world model and in sessions. */
#ifndef GPUFERRY_MPI_CORE_LIFETIME_H
#define GPUFERRY_MPI_CORE_LIFETIME_H

#include <mpi.h>

/* Bracket MPI_Init and MPI_Init_thread, which returned `rc`. */
void lifetime_before_init(void);
int lifetime_after_init(int rc);

int lifetime_finalize(void);

int lifetime_after_session_init(int rc);
int lifetime_finalize_session(void *session);

/* MPI_Barrier, after which programs expect what their peers have freed to be free. It also acquaints the ranks. */
int lifetime_barrier(MPI_Comm comm);

#endif
