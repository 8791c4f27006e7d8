/* The calls that synchronise a window: they complete staged operations, and merge the copies of a device window. */
#ifndef GPUFERRY_MPI_RMA_WINDOW_SYNC_H
#define GPUFERRY_MPI_RMA_WINDOW_SYNC_H

#include <mpi.h>

/* `call` is the MPI's own function, which completes this process's operations on one target, or on all. */
int window_complete_at(int (*call)(int, MPI_Win), int rank, MPI_Win win);
int window_complete_all(int (*call)(MPI_Win), MPI_Win win);

int window_fence(int assertion, MPI_Win win);
int window_post(MPI_Group group, int assertion, MPI_Win win);
int window_start(MPI_Group group, int assertion, MPI_Win win);
int window_complete(MPI_Win win);
int window_wait(MPI_Win win);
int window_test(MPI_Win win, int *flag);
int window_lock(int lock_type, int rank, int assertion, MPI_Win win);
int window_lock_all(int assertion, MPI_Win win);
int window_unlock(int rank, MPI_Win win);
int window_unlock_all(MPI_Win win);
int window_sync(MPI_Win win);

/* MPI_Barrier, by which ranks tell each other that a window may be written or read. */
int window_barrier(MPI_Comm comm);

#endif
