/* The part of the node's shared memory that serves mapped windows. What shared.h says of the layout holds here too. */
#ifndef GPUFERRY_NODE_SHARED_WINDOW_H
#define GPUFERRY_NODE_SHARED_WINDOW_H

#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/spinlock.h"
#include "base/ticket_lock.h"

enum { WINDOW_RANKS_MAX = 32, WINDOW_VOTES_MAX = 128, EXPOSURES_MAX = 64, EXPOSED_RANGES_MAX = 64 };
enum { RELAY_COPIES_MAX = 256, RELAY_BYTES = 256 << 10 };

/* A bit for each rank of a window. */
typedef uint32_t rank_set;

struct window_tally {
    uint64_t key; /* 0 if it is vacant */
    rank_set came, yeses;
    uint16_t voters; /* that have not left yet */
    bool refused;
    bool awaited; /* a rank has left after a failure, perhaps before all had come */
};

struct exposed_range {
    uint64_t address, size; /* in the owner's process; the size is 0 if it is vacant */
    uint64_t offset;        /* in its allocation */
    rank_set granted;
    uint8_t grants[WINDOW_RANKS_MAX];
};

struct addressing {
    uint64_t base, unit; /* a displacement stands for the owner's address base + displacement * unit */
    uint64_t anchor;     /* the displacement of a byte that the MPI can reach */
};

/* What one rank shows of its part of one window. */
struct exposure {
    _Alignas(128) struct ticket_lock atomics; /* held by an origin for the length of an accumulate */
    struct addressing addressing;
    _Alignas(128) _Atomic uint32_t fences;    /* how many the owner has made */
    _Atomic uint32_t posts[WINDOW_RANKS_MAX]; /* how often it has posted to each rank */
    _Alignas(128) struct spinlock lock;       /* guards the rest */
    _Atomic uint32_t extent;                  /* no range lies past it */
    struct exposed_range ranges[EXPOSED_RANGES_MAX];
};

struct relay_copy {
    uint64_t address, stride; /* in the owner's memory */
    uint32_t packed, pitch;   /* in the relay's data */
    uint32_t width, rows;
};

/* Copies that an origin asks of the owner's helper thread. */
struct relay {
    struct ticket_lock lock; /* held by the origin */
    atomic_bool asked;       /* while it is set, the rest is the helper thread's */
    bool writing, failed;
    uint32_t exposure, range, count;
    char cause[200];
    struct relay_copy copies[RELAY_COPIES_MAX];
    _Alignas(128) char data[RELAY_BYTES];
};

struct window_area {
    _Atomic uint64_t keys[EXPOSURES_MAX];                       /* of each exposure's window; 0 if it is vacant */
    _Alignas(128) _Atomic uint64_t fences_noted, fences_passed; /* see mpi/rma/rma_follow.h */
    struct exposure exposures[EXPOSURES_MAX];
    struct relay relay;
};

#endif
