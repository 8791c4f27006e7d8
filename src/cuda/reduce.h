/* Element-wise reductions of packed arrays on a GPU. */
#ifndef GPUFERRY_CUDA_REDUCE_H
#define GPUFERRY_CUDA_REDUCE_H

#include <stdbool.h>

#include "base/status.h"
#include "cuda/cuda_context.h"
#include "cuda/kernels/reduce.h"

/* Whether reduce_queue can be used with this gpu. */
bool reduce_ready(struct gpu *gpu);

/* Queues the reduction on the gpu's stream. It sets the argument's grain. */
enum status reduce_queue(struct gpu *gpu, struct reduce_argument *argument);

#endif
