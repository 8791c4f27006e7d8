/* Buffers of random kinds between guard zones, cheap enough to use by the million. Each thread has its own. */
#ifndef GPUFERRY_TEST_RANDOM_AREA_H
#define GPUFERRY_TEST_RANDOM_AREA_H

#include "random/work.h"
#include "support/mpi_random_type.h"

enum { GUARD = 64, NOISE_MAX = 12 << 20 };

struct area {
    char *start; /* of the first guard zone */
    size_t bytes;
    enum device_kind kind;
    struct work *work; /* what a default stream may have yet to do with it */
};

/* With `device` false, all memory is pageable and the driver is never called. The rest is for work_start. */
void area_start(bool device, int rank, int thread, int odds);
void area_stop(void);

/* After area_start: so many of this thread's first areas are host memory, and until then the rank may be dormant. */
void area_delay_device(long areas);

/* Ends the life of every area. The seed decides the kinds of those to come, and the GPU work around them. */
void area_reset(uint64_t seed);

/* Until the next reset, every area is plain device memory. */
void area_prefer_device(void);

/* `bytes` includes the guard zones. */
struct area area_take(size_t bytes);

/* Now and then it leaves work pending on a default stream, which writes the contents or reads them. */
void area_write(struct area *area, const void *contents);

/* Spoils the area, and writes its contents again. */
void area_rewrite(struct area *area);

/* Overwrites the area. It waits for the work that area_write left, and for no transfer. */
void area_spoil(struct area *area);

/* A copy for the caller to free. It too waits for that work, so that a transfer which overtook it shows. */
char *area_read(const struct area *area);

/* NOISE_MAX bytes that depend on the seed alone. */
const char *noise(uint64_t seed);

#endif
