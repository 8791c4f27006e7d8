/*
 * Which other GPUs a rank may map memory from: those whose canary it has read and written intact. Every mapping of the
 * transport passes through here, so messages and collectives are covered alike.
 */
#ifndef GPUFERRY_NODE_TRUST_H
#define GPUFERRY_NODE_TRUST_H

#include <stdbool.h>

#include "base/status.h"
#include "cuda/cuda_context.h"
#include "node/shared.h"

/* The sender's part: names its GPU in a grant that it is about to offer, and adds a canary if the receiver needs one.
 */
void trust_prepare(struct grant *grant, struct cuda_context *cuda, int receiver);

/* The receiver's part. The caller serialises these two. */

/* Whether the grant should be left on offer, because its GPU has yet to be tested and the context is too busy. */
bool trust_must_wait(const struct grant *grant, struct cuda_context *cuda);

/* Whether the grant may be mapped in this context. The first time for a pair of GPUs, it makes the test. */
enum status trust_check(const struct grant *grant, struct cuda_context *cuda, int sender);

#endif
