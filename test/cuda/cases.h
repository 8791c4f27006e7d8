/* Cases for two ranks, each of which does the same as the other. */
#ifndef GPUFERRY_TEST_CUDA_CASES_H
#define GPUFERRY_TEST_CUDA_CASES_H

#include "cuda/named.h"
#include "support/device.h"
#include "support/mpi_test.h"

/* One size for each way that a message can travel. */
static const size_t message_sizes[] = {9, 40000, 5 << 20};

extern const struct named_case context_cases[], kind_cases[], ordering_cases[], pinning_cases[];

/* The seeds of the patterns that this rank and the other send in the current round. */
unsigned own_seed(void);
unsigned peer_seed(void);
void next_round(void);

/* Sends `out` to the other rank and receives `in` from it. The thread's context must come back unchanged. */
void exchange(const void *out, void *in, size_t bytes);

/* Allocates in the current context, fills, exchanges and checks, at each size. */
void exchange_kinds(enum device_kind from, enum device_kind to);

#endif
