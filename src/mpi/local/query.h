/* The questions that an application asks before it dares to pass GPU memory. `ask` is the MPI's own answer. */
#ifndef GPUFERRY_MPI_LOCAL_QUERY_H
#define GPUFERRY_MPI_LOCAL_QUERY_H

int query_cuda_support(int (*ask)(void));
int query_gpu_support(int (*ask)(int gpu_type, int *supported), int gpu_type, int *supported);

#endif
