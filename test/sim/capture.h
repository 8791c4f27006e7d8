/* Stream capture. No graph is built: what is modelled is which calls fail during a capture, and ruin it. */
#ifndef GPUFERRY_SIM_CAPTURE_H
#define GPUFERRY_SIM_CAPTURE_H

#include "sim/queue.h"

/* The number of the queue's capture, or 0. Numbers are never reused. */
unsigned long long capture_of(const struct queue *queue);

void capture_forget(const struct queue *queue);

/* Each gives the error of a call that a capture forbids, and ruins that capture. The call would, in this order: use
 * the queue, wait for it, use an event that the numbered capture recorded, take in all streams of the context, or be
 * one that the thread's capture mode holds unsafe. */
CUresult capture_check_use(const struct queue *queue);
CUresult capture_check_wait(const struct queue *queue);
CUresult capture_check_event(unsigned long long number);
CUresult capture_check_context(const struct context *context);
CUresult capture_check_thread(void);

#endif
