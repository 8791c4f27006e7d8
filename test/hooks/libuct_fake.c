/* Stands in for a transport of the MPI, by its name. */
#include "hooks/transport.h"

/* No tail calls, which would leave no frame of this library. */
CUresult transport_pin(CUresult (*function)(void *, size_t, unsigned), void *start, size_t bytes, unsigned flags)
{
    volatile CUresult result = function(start, bytes, flags);
    return result;
}

CUresult transport_export(CUresult (*function)(CUipcMemHandle *, CUdeviceptr), CUipcMemHandle *handle,
                          CUdeviceptr address)
{
    volatile CUresult result = function(handle, address);
    return result;
}

CUresult transport_close(CUresult (*function)(CUdeviceptr), CUdeviceptr address)
{
    volatile CUresult result = function(address);
    return result;
}

CUresult transport_unpin(CUresult (*function)(void *), void *start)
{
    volatile CUresult result = function(start);
    return result;
}
