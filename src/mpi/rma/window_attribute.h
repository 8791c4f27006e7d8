/* The attributes of a window whose memory the MPI does not have: its base and size are the application's own. */
#ifndef GPUFERRY_MPI_RMA_WINDOW_ATTRIBUTE_H
#define GPUFERRY_MPI_RMA_WINDOW_ATTRIBUTE_H

#include <mpi.h>

/* One with a copy is MPI_WIN_SEPARATE, and a mapped one MPI_WIN_UNIFIED. */
int window_attribute_get(MPI_Win win, int key, void *value, int *flag);

/* From now on, Fortran gets the same answers. */
void window_attribute_correct_fortran(void);

/* Follows MPI_Win_shared_query, which returned `rc`, and returns that. */
int window_attribute_shared(int rc, MPI_Win win, int rank, MPI_Aint *size, void *base);

/* The window that this thread is freeing. It has left the table, but an attribute's destructor may ask about it. */
extern _Thread_local struct window *window_attribute_dying;

#endif
