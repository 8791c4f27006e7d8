/* Which units of a rank's slots, or of its room for spills, are taken. */
#ifndef GPUFERRY_NODE_BITMAP_H
#define GPUFERRY_NODE_BITMAP_H

#include <pthread.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct bitmap {
    pthread_mutex_t lock;
    uint64_t *used;    /* allocated by the first take */
    size_t full_below; /* no unit under this one is free */
};

/* Takes the first run of `count` free units that ends within `units`, which is the same in every call. */
bool bitmap_take(struct bitmap *map, size_t units, size_t count, size_t *first);
void bitmap_give(struct bitmap *map, size_t first, size_t count);

#endif
