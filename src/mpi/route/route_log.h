/* The log's line about a route. */
#ifndef GPUFERRY_MPI_ROUTE_ROUTE_LOG_H
#define GPUFERRY_MPI_ROUTE_ROUTE_LOG_H

#include "mpi/route/route.h"

/* See route_taken. */
void route_log(const struct route_choice *choice, MPI_Comm comm, int peer);

#endif
