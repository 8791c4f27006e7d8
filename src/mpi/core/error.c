#include "mpi/core/error.h"

#include "loader/engine.h"
#include "real.h"

int error_explain(enum status status)
{
    status_print(engine_call_name ? engine_call_name : "an MPI call");
    switch (status) {
    case STATUS_NO_MEMORY:
        return MPI_ERR_NO_MEM;
    case STATUS_BAD_BUFFER:
        return MPI_ERR_BUFFER;
    case STATUS_UNSUPPORTED:
        return MPI_ERR_UNSUPPORTED_OPERATION;
    default:
        return MPI_ERR_OTHER;
    }
}

int error_raise_class(MPI_Comm comm, int error_class)
{
    real.Comm_call_errhandler(comm == MPI_COMM_NULL ? MPI_COMM_WORLD : comm, error_class);
    return error_class;
}

int error_raise(MPI_Comm comm, enum status status)
{
    return status == STATUS_OK ? MPI_SUCCESS : error_raise_class(comm, error_explain(status));
}

bool error_is(int rc, int error_class)
{
    int found = MPI_SUCCESS;
    return rc != MPI_SUCCESS && PMPI_Error_class(rc, &found) == MPI_SUCCESS && found == error_class;
}
