/* MPI's predefined operators and types, as the reduction kernel knows them. */
#ifndef GPUFERRY_MPI_DATATYPE_OPERATOR_H
#define GPUFERRY_MPI_DATATYPE_OPERATOR_H

#include <mpi.h>
#include <stdbool.h>

#include "cuda/kernels/reduction.h"

bool operator_is_predefined(MPI_Op op);

/* False for a pair that the standard does not define, and for a type that the GPU has no arithmetic for. */
bool operator_describe(MPI_Op op, MPI_Datatype type, struct reduction *reduction);

#endif
