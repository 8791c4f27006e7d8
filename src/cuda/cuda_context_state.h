/* The inside of a cuda_context, for the files of this folder. */
#ifndef GPUFERRY_CUDA_CUDA_CONTEXT_STATE_H
#define GPUFERRY_CUDA_CUDA_CONTEXT_STATE_H

#include <stdint.h>

#include "base/spinlock.h"
#include "base/tuning.h"
#include "cuda/batch.h"
#include "cuda/cuda_context.h"
#include "cuda/doorbell.h"
#include "cuda/graph.h"
#include "cuda/waiter.h"

enum { WITNESSES = 64, STREAM_PRIORITY = -1000 /* the highest, to which the driver clamps it */ };

struct cuda_context {
    struct cuda_context *next;
    struct context context;
    CUcontext owner; /* of what is allocated here: another only in a green context */
    int device;
    struct cuda_identity identity;
    atomic_bool time_sliced, exclusive;

    atomic_bool dead;
    CUdeviceptr sentinel;
    bool sentinel_on_device;
    unsigned long long sentinel_id;
    atomic_ullong witnesses[WITNESSES]; /* the buffer IDs, plus one, of some of the application's allocations */

    _Atomic uint64_t idle_at;    /* the count of the application's submissions when it was last seen idle */
    _Atomic(CUevent) idle_event; /* for the next such question; NULL while a thread is asking */

    CUstream stream;
    _Atomic uint64_t queued, finished; /* how often work has been queued on it, and how much is known to be done */
    _Atomic uint64_t issued;           /* the newest ticket that was given out with no mark */
    atomic_bool kernel_last;           /* the latest of it was a kernel */

    struct spinlock lock; /* for the rest */

    /* For stream.c. */
    _Atomic uint64_t marked; /* the newest mark's ticket; it may be read without the lock */
    unsigned first_mark, mark_count;
    struct mark {
        CUevent event;
        uint64_t ticket;
    } marks[STREAM_MARKS];
    struct doorbell doorbell;
    struct batch batch;
    struct graphs graphs;
    struct waiter waiters[WAITER_TASKS];

    /* For fence.c. A run is the events that one thread has recorded in a row on its own stream, and so pass in order.
     */
    CUstream blocking_stream;    /* for what the per-thread stream cannot take; made on first need */
    uint64_t recorder;           /* of the latest run */
    uint64_t recorded;           /* the serial number of the latest event */
    _Atomic uint64_t run_start;  /* that of the latest run's first; like the next, it may be read without the lock */
    _Atomic uint64_t run_passed; /* the one up to which that run has passed */
    struct fence_event *newest;  /* NULL once it has been given back */
    struct fence_event *spare_events;
    int events_out, spare_count;
};

/* The newest context; dead ones stay in the list. */
struct cuda_context *cuda_first(void);

#endif
