/*
 * An operation follows the default-stream work that its target had queued before any MPI call so far, since any call
 * may have been the one to tell the origin that it can go ahead. The target does not wait for that work.
 * It counts the fences that it has noted and those that have passed, and the origin waits for the second count.
 */
#ifndef GPUFERRY_MPI_RMA_RMA_FOLLOW_H
#define GPUFERRY_MPI_RMA_RMA_FOLLOW_H

/* For a rank that exposes device memory. From now on its calls note fences, whenever it does. */
void rma_follow_start(void);

/* For an origin. */
void rma_follow_await(int local_rank);

#endif
