/* Element-wise reductions of packed arrays on a GPU. */
#ifndef GPUFERRY_CUDA_REDUCE_H
#define GPUFERRY_CUDA_REDUCE_H

#include "cuda/kernels/reduction.h"
#include "cuda/stream.h"

/*
 * Queues the reduction on the context's stream, and uses the argument up. While the kernel cannot be loaded or
 * launched, the CPU does the same arithmetic on downloaded pieces, so the bits do not depend on what else the GPU is
 * doing.
 */
enum status reduce_queue(struct cuda_context *cuda, struct reduce_argument *argument);

/* The same by the kernel alone, which must be ready. */
enum status reduce_launch(struct cuda_context *cuda, struct reduce_argument *argument);

/* The same arithmetic on host memory, at once. */
void reduce_by_cpu(struct reduce_argument *argument);

/* Fills in `grain`, as each of those does. */
void reduce_set_grain(struct reduce_argument *argument);

/* Whether the kernel will do it. This loads the kernel, if the context is idle. */
bool reduce_has_kernel(struct cuda_context *cuda);

#endif
