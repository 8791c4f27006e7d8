/* Which memory the parts of a shape lie in, with few questions to the driver. */
#ifndef GPUFERRY_PACK_REGION_H
#define GPUFERRY_PACK_REGION_H

#include "cuda/pointer.h"
#include "pack/strip.h"

/* The driver reserves addresses in larger units, so no aligned range of this size holds both host and device memory. */
#define REGION_GRANULE ((uintptr_t)64 << 10)

/* The regions met lately; starts as all zeros. A region is a device allocation, or a granule of host memory. */
struct regions {
    struct memory recent[8];
    unsigned next;
};

/* The result lasts until the next call. */
const struct memory *region_of(struct regions *regions, uintptr_t address);

typedef enum status region_visitor(void *context, const struct strip *strip, const struct memory *region);

/*
 * Like strip_walk, with the strips cut so that each lies in one region. `known` is a device allocation that is likely
 * to be met, or NULL. A run that goes on from device memory into pageable memory is refused as an overrun.
 */
enum status region_walk(const struct shape_range *range, const struct memory *known, region_visitor *visit,
                        void *context);

/* Records that data reaches beyond the device allocation `memory`. */
enum status region_overrun(const struct memory *memory);

#endif
