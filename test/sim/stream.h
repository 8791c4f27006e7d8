#ifndef GPUFERRY_SIM_STREAM_H
#define GPUFERRY_SIM_STREAM_H

#include "sim/queue.h"

/* The queue that a stream argument means in this call, if its context is usable. */
CUresult stream_find(const struct call *call, CUstream stream, struct queue **queue);

/* The same for a call that queues work or asks after it, which a capture may forbid. */
CUresult stream_queue(const struct call *call, CUstream stream, struct queue **queue);

/* Notes an operation for which a time-sliced GPU would have to switch to this process. */
static inline void count_context_switch(void)
{
    counters[SIMCUDA_CONTEXT_SWITCHES] += !switches.mps;
}

#endif
