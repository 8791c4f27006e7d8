/*
 * The work of streams. An operation runs as late as it can: when something waits for it, asks about it a second time,
 * or needs its room in the queue. It then runs in the thread that asked. Only work whose effect can be seen without
 * asking (a host function, an event shared with another process) gets a thread that drives its queue that far.
 *
 * Functions that wait drop the driver's lock meanwhile: look regions and handles up again afterwards.
 */
#ifndef GPUFERRY_SIM_QUEUE_H
#define GPUFERRY_SIM_QUEUE_H

#include "sim/context.h"

/* A place in a queue; all zeros is a place long passed. Queues are recycled but never freed, and their positions only
 * grow, so a mark is valid for ever. */
struct mark {
    struct queue *queue;
    unsigned long long position;
};

/* The first member of a block from sim_allocate, which the queue frees. */
struct operation {
    /* Runs with the lock held; an error ruins the context. NULL does nothing. */
    CUresult (*run)(struct operation *operation, struct context *context);
    /* If set, the operation holds its queue until this is true. */
    bool (*ready)(const struct operation *operation);
    bool on_host;      /* runs in the queue's own thread, without the lock */
    bool driven;       /* runs soon even if nobody asks */
    bool unstoppable;  /* runs in a ruined context too */
    bool resident;     /* runs in steps, as long as `run` says that it is not ready */
    bool weightless;   /* a record or a wait, which gives the GPU nothing to do */
    struct mark after; /* in any queue */

    struct mark *implied; /* what the rules of the legacy stream add */
    size_t implied_count;
    struct operation *prev, *next;
};

/* A blocking queue takes turns with its context's legacy queue. */
struct queue *queue_create(struct context *context, bool blocking);

/* What is queued still runs. */
void queue_retire(struct queue *queue);

struct context *queue_context(const struct queue *queue);

bool queue_blocking(const struct queue *queue);

/* A queue that captures drops the operation, and gives a mark that has passed. */
struct mark queue_add(struct queue *queue, struct operation *operation);

/* Runs the weightless operations that have nothing before them, so that they do not make an idle stream look busy. */
void queue_settle(void);

/* Lets each resident operation that has nothing before it take a step. */
void queue_step_residents(void);

/* Whether queue_finish would have nothing to wait for. */
bool queue_poll(struct queue *queue);

/* Waits for all that a new operation would come after. These three give the context's sticky error. */
CUresult queue_await_turn(struct queue *queue);
CUresult queue_finish(struct queue *queue);
CUresult queue_finish_context(struct context *context);

/* As queue_finish_context, for the calls that keep other threads from starting copies while they wait. */
CUresult queue_drain(struct context *context);

/* A mark that passes when all that is queued in the context now is done. */
struct mark queue_mark_context(struct context *context);

bool mark_passed(struct mark mark);
bool mark_poll(struct mark mark);
void mark_wait(struct mark mark);

/* Lets another process get on. */
void queue_pause(void);

#endif
