/*
 * After a kernel, the driver takes over a microsecond to say that it is done. So the stream is asked to write a count
 * to a word of host memory, and the CPU watches that. After a copy to or from the host this is the slower way, by
 * several microseconds when ranks that share a GPU copy at once.
 */
#ifndef GPUFERRY_CUDA_DOORBELL_H
#define GPUFERRY_CUDA_DOORBELL_H

#include <stdint.h>

#include "cuda/pin.h"

/* It takes so many bytes of some pinned pages. The rest is the waiters'. */
#define DOORBELL_PAGES 2
#define DOORBELL_BYTES 128

/* Starts as all zeros. */
struct doorbell {
    _Atomic uint32_t *word;
    CUdeviceptr address;
    struct pin pin;
    atomic_bool unavailable;
    _Atomic uint64_t count, deadline; /* of the latest write that was queued */
    _Atomic uint64_t flagged;         /* the count that the flag stands for */
};

/*
 * For work that rings it by itself, with the context's lock: where to write the low half of `count`, or 0 if there is
 * no doorbell. Once that work is queued, doorbell_expect follows.
 */
CUdeviceptr doorbell_prepare(struct cuda_context *cuda, uint64_t count);
void doorbell_expect(struct cuda_context *cuda, uint64_t count);

/*
 * A graph writes the same each time, so it clears a flag instead. The address is 0 while an earlier graph has yet to.
 * These follow doorbell_prepare: the flag is set, and then either expected, once the graph is queued, or cleared again.
 */
CUdeviceptr doorbell_flag_address(const struct cuda_context *cuda);
void doorbell_set_flag(struct cuda_context *cuda, bool set);
void doorbell_expect_flag(struct cuda_context *cuda, uint64_t count);

/* What the doorbell says of a ticket. If the latest work was a kernel, the first question queues the write, unless an
 * event marks the ticket already. */
enum doorbell_answer { DOORBELL_RUNG, DOORBELL_NOT_YET, DOORBELL_ASK_DRIVER };
enum doorbell_answer doorbell_ask(struct cuda_context *cuda, uint64_t ticket);

#endif
