#ifndef GPUFERRY_BASE_CLOCK_H
#define GPUFERRY_BASE_CLOCK_H

#include <stdbool.h>
#include <stdint.h>
#include <time.h>

#define MICROSECOND UINT64_C(1000)
#define MILLISECOND (1000 * MICROSECOND)
#define SECOND (1000 * MILLISECOND)

static inline uint64_t clock_read(clockid_t clock)
{
    struct timespec now;
    clock_gettime(clock, &now);
    return (uint64_t)now.tv_sec * SECOND + (uint64_t)now.tv_nsec;
}

/* Monotonic nanoseconds. */
static inline uint64_t clock_now(void)
{
    return clock_read(CLOCK_MONOTONIC);
}

/* The same, good to a few milliseconds and several times cheaper. */
static inline uint64_t clock_coarse(void)
{
    return clock_read(CLOCK_MONOTONIC_COARSE);
}

/* For what is done at most once in each `interval`. `*due` starts at zero. */
static inline bool clock_is_due(_Atomic uint64_t *due, uint64_t interval)
{
    uint64_t now = clock_now();
    if (now < *due)
        return false;
    *due = now + interval;
    return true;
}

#endif
