/* Failures of the shim's own, on their way to the application's error handler. */
#ifndef GPUFERRY_MPI_CORE_ERROR_H
#define GPUFERRY_MPI_CORE_ERROR_H

#include <mpi.h>
#include <stdbool.h>

#include "base/status.h"

/* Prints this thread's latest failure as that of the current call, and returns the error class for `status`. */
int error_explain(enum status status);

/* The same, and calls the communicator's error handler. STATUS_OK gives MPI_SUCCESS and does nothing. */
int error_raise(MPI_Comm comm, enum status status);

/* Calls the error handler with an error that the MPI would itself have raised on host memory. Prints nothing. */
int error_raise_class(MPI_Comm comm, int error_class);

/* Whether `rc` is an error of that class. */
bool error_is(int rc, int error_class);

#endif
