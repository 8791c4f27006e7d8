#include "mpi/rma/window_memory.h"

#include "mpi/datatype/bytes.h"

enum status window_memory_open(void *base, MPI_Aint size, struct buffer *device)
{
    struct bytes bytes;
    enum status status = bytes_describe((size_t)size, &bytes);
    if (status == STATUS_OK)
        status = buffer_open(base, bytes.count, bytes.type, device);
    bytes_release(&bytes);
    if (status != STATUS_OK || device->contiguous)
        return status;
    buffer_close(device);
    return status_fail(STATUS_BAD_BUFFER, "Create the window within one allocation.",
                       "the %ld bytes at %p are not all in one kind of memory", (long)size, base);
}
