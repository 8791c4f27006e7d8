/* The inside of a context, for the files that implement context.h. */
#ifndef GPUFERRY_CUDA_CUDA_CONTEXT_STATE_H
#define GPUFERRY_CUDA_CUDA_CONTEXT_STATE_H

#include <pthread.h>
#include <stdatomic.h>
#include <stdint.h>

#include "cuda/cuda_context.h"

enum { GPU_SPARE_EVENTS = 32 };

struct cuda_context {
    struct cuda_context *next;
    CUcontext context;
    int device;
    CUstream stream;
    struct cuda_identity identity;

    atomic_bool dead;
    CUdeviceptr sentinel;
    unsigned long long sentinel_id;

    /* How many times work has been queued on the stream, and how many of those are known to be done. */
    _Atomic uint64_t queued, finished;
    _Atomic enum cuda_work latest_work;
    struct doorbell *_Atomic doorbell; /* NULL if there is none, or not yet */
    atomic_bool doorbell_tried, doorbell_refused;

    pthread_mutex_t lock; /* for the spare events */
    int spare_count;
    CUevent spare_events[GPU_SPARE_EVENTS];
};

#endif
