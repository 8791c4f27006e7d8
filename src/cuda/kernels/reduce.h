/* The reduction kernel. */
#ifndef GPUFERRY_CUDA_KERNELS_REDUCE_H
#define GPUFERRY_CUDA_KERNELS_REDUCE_H

#include "cuda/kernels/reduction.h"

#ifdef __CUDA__
KERNEL_ENTRY gpuferry_reduce(struct reduce_argument argument)
{
    reduce_thread(&argument, KERNEL_THREAD, KERNEL_THREADS);
    ring_doorbell(&argument.ring);
}
#endif

#endif
