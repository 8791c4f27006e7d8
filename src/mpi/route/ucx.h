/* What the UCX library in this process can do. */
#ifndef GPUFERRY_MPI_ROUTE_UCX_H
#define GPUFERRY_MPI_ROUTE_UCX_H

#include <stdbool.h>

/* Whether UCX has contexts, and all of them handle CUDA memory. False for a UCX too old to tell. */
bool ucx_handles_cuda(void);

#endif
