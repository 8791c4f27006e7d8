#include "mpi/datatype/bytes.h"

#include <limits.h>

#include "real.h"

#define PIECE ((size_t)1 << 30)

enum status bytes_describe(size_t size, struct bytes *bytes)
{
    *bytes = (struct bytes){(int)size, MPI_BYTE};
    if (size <= INT_MAX)
        return STATUS_OK;

    int lengths[] = {(int)(size / PIECE), (int)(size % PIECE)};
    MPI_Aint offsets[] = {0, (MPI_Aint)(size - size % PIECE)};
    MPI_Datatype parts[] = {MPI_DATATYPE_NULL, MPI_BYTE};
    int rc = PMPI_Type_contiguous((int)PIECE, MPI_BYTE, &parts[0]);
    if (rc == MPI_SUCCESS) {
        rc = PMPI_Type_create_struct(2, lengths, offsets, parts, &bytes->type);
        real.Type_free(&parts[0]);
    }
    if (rc == MPI_SUCCESS)
        rc = PMPI_Type_commit(&bytes->type);
    bytes->count = 1;
    if (rc == MPI_SUCCESS)
        return STATUS_OK;
    bytes->type = MPI_BYTE;
    return status_no_memory("a datatype");
}

void bytes_release(struct bytes *bytes)
{
    if (bytes->type != MPI_BYTE)
        real.Type_free(&bytes->type);
    bytes->type = MPI_BYTE;
}

size_t bytes_in_status(const MPI_Status *status)
{
    MPI_Count count = 0;
    PMPI_Get_elements_x(status, MPI_BYTE, &count);
    return count > 0 ? (size_t)count : 0;
}
