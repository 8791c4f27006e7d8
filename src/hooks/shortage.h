/*
 * The entries of the calls that allocate device memory. When one finds too little, the engine gets back what was freed
 * and is still mapped by other ranks, and the call is made once more. A call that succeeds is only passed on.
 */
#ifndef GPUFERRY_HOOKS_SHORTAGE_H
#define GPUFERRY_HOOKS_SHORTAGE_H

#include "base/export.h"
#include "cuda/abi.h"

EXPORT CUresult cuMemAlloc_v2(CUdeviceptr *address, size_t bytes);
EXPORT CUresult cuMemAllocPitch_v2(CUdeviceptr *address, size_t *pitch, size_t width, size_t height, unsigned element);
EXPORT CUresult cuMemAllocAsync(CUdeviceptr *address, size_t bytes, CUstream stream);
EXPORT CUresult cuMemAllocAsync_ptsz(CUdeviceptr *address, size_t bytes, CUstream stream);
EXPORT CUresult cuMemAllocFromPoolAsync(CUdeviceptr *address, size_t bytes, void *pool, CUstream stream);
EXPORT CUresult cuMemAllocFromPoolAsync_ptsz(CUdeviceptr *address, size_t bytes, void *pool, CUstream stream);
EXPORT CUresult cuMemCreate(void *handle, size_t bytes, const void *properties, unsigned long long flags);

#endif
