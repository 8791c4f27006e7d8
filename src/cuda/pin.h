/*
 * Page-locking of the shim's own host memory, within GPUFERRY_PINNED_MAX. The memory belongs to the caller, so a
 * device reset only makes it pageable again, and data in it survives.
 */
#ifndef GPUFERRY_CUDA_PIN_H
#define GPUFERRY_CUDA_PIN_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "cuda/cuda_context.h"

/* The state of one range; starts as all zeros. The caller serialises the calls on one pin. */
struct pin {
    struct cuda_context *cuda; /* whose context holds the registration, or NULL */
    void *start;
    size_t bytes;
};

/* Pins the range for every context, and maps it for kernels, unless it is pinned already. Copies work either way. */
bool pin_ensure(struct pin *pin, struct cuda_context *cuda, void *start, size_t bytes);

/*
 * Call before the memory is unmapped. Unpinning waits for every stream of every context, so while any is busy it has to
 * be tried again later. If it is stuck, the address must not be reused: copies would see the old pages.
 */
enum pin_release { PIN_RELEASED, PIN_BUSY, PIN_STUCK };
enum pin_release pin_release(struct pin *pin);

/* Where a kernel of that context finds pinned memory, whoever has pinned it; 0 on failure. */
uint64_t pin_address(struct cuda_context *cuda, const void *host);

/* The same, as a rule with no call of the driver, or 0 unless this thread has lately passed the range to pin_ensure. */
uint64_t pin_recent_address(struct cuda_context *cuda, const void *start, size_t bytes);

/* How much more may be pinned. */
size_t pin_room(void);

/* Whether GPUFERRY_PINNED_MAX by itself leaves no room for so much more. */
bool pin_passes_cap(size_t bytes);

#endif
