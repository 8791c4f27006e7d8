/* Moving a shape strip by strip, with the driver's 2D and 3D copies. */
#ifndef GPUFERRY_PACK_PACK_COPIES_H
#define GPUFERRY_PACK_PACK_COPIES_H

#include "pack/pack.h"

/* What the device's share of a move would take. */
struct pack_estimate {
    size_t time; /* in nanoseconds, roughly */
    size_t rows;
};

struct pack_estimate pack_copies_estimate(const struct pack *pack);

/* For data that is all on the device. It looks no further than it must. */
bool pack_copies_slower_than(const struct pack *pack, size_t time);

/* Queues the copies on the pack's context. Data that lies elsewhere has been moved on return. */
enum status pack_copies_queue(const struct pack *pack, enum copy_direction direction);

#endif
