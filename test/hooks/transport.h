/* Each makes its call from libuct_fake.so, which the shim takes for a part of the MPI. */
#ifndef GPUFERRY_TEST_HOOKS_TRANSPORT_H
#define GPUFERRY_TEST_HOOKS_TRANSPORT_H

#include "cuda/abi.h"

CUresult transport_pin(CUresult (*function)(void *, size_t, unsigned), void *start, size_t bytes, unsigned flags);
CUresult transport_unpin(CUresult (*function)(void *), void *start);
CUresult transport_export(CUresult (*function)(CUipcMemHandle *, CUdeviceptr), CUipcMemHandle *handle,
                          CUdeviceptr address);
CUresult transport_close(CUresult (*function)(CUdeviceptr), CUdeviceptr address);

#endif
