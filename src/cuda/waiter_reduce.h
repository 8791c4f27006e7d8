/*
 * The waiter for a reduction of up to WAITER_ELEMENTS_MAX elements and ORDER_WAYS ranks. It is ordered with no other
 * work.
 */
#ifndef GPUFERRY_CUDA_WAITER_REDUCE_H
#define GPUFERRY_CUDA_WAITER_REDUCE_H

#include "cuda/cuda_context.h"
#include "cuda/kernels/wait_reduce.h"

/* Launches one in an idle context, unless the latest were launched in vain. If so, one of the next two must follow. */
bool waiter_hire(struct cuda_context *cuda);
void waiter_discharge(struct cuda_context *cuda);
void waiter_order_reduction(struct cuda_context *cuda, struct reduce_argument *argument);

/* Follows the order until the answer is not WAITER_SILENT. One that has given up has written nothing, and never will.
 */
enum waiter_answer waiter_ask_about_reduction(struct cuda_context *cuda);

#endif
