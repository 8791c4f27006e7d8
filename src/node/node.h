/*
 * The same-node transport. MPI still matches every message: the data goes through shared memory or CUDA IPC, and a
 * message of no bytes, the token, goes through the MPI in its place. docs/transport.md has the protocol.
 */
#ifndef GPUFERRY_NODE_NODE_H
#define GPUFERRY_NODE_NODE_H

#include <stdbool.h>
#include <stdint.h>

#include "cuda/cuda_context.h"

/* Call before and after the MPI is initialised. A rank that cannot take part logs why and stages instead. */
void node_join(void);
void node_start(int world_rank, bool willing);

void node_stop(void);

/* Tells the other local ranks which GPU this one uses. Returns true the first time: node_progress is due from then on.
 */
bool node_note_gpu(struct cuda_context *cuda);

/* Names a GPU to other local ranks, and says whether this one uses it under MPS. Never 0. */
uint64_t node_gpu_name(const struct cuda_context *cuda);

/* Whether two processes that give these names time-slice one GPU. */
bool node_gpus_take_turns(uint64_t name, uint64_t other);

bool node_has_gpu(int local_rank);

/* Whether work on the local rank's GPU must first wait for another process to be switched out. */
bool node_time_sliced(int local_rank);

/*
 * Answers the local ranks' grants, and revokes those whose memory was freed. That search is made every few
 * milliseconds, or at once when `thorough`.
 */
void node_progress(bool thorough);

#endif
