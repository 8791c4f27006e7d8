/* Element-wise reductions of packed arrays on a GPU. */
#ifndef GPUFERRY_CUDA_REDUCE_H
#define GPUFERRY_CUDA_REDUCE_H

#include <stdbool.h>

#include "base/status.h"
#include "cuda/cuda_context.h"
#include "cuda/kernels/reduce.h"

/* Whether reduce_queue can be used with this context. */
bool reduce_ready(struct cuda_context *cuda);

/* Queues the reduction on the context's stream. It sets the argument's grain. */
enum status reduce_queue(struct cuda_context *cuda, struct reduce_argument *argument);

#endif
