/*
 * The lock on the engine's tables, taken only under MPI_THREAD_MULTIPLE. It is held across nonblocking MPI calls, to
 * keep the engine's order of messages the MPI's, and so is recursive; it is never held across a wait.
 */
#ifndef GPUFERRY_MPI_CORE_LOCK_H
#define GPUFERRY_MPI_CORE_LOCK_H

#include <stdbool.h>

extern bool lock_needed;

void lock_acquire(void);
void lock_release(void);

/* A thread that polls calls this between polls, or it could starve one that wants to start a transfer. */
void lock_give_way(void);

static inline void lock_take(void)
{
    if (lock_needed)
        lock_acquire();
}

static inline void lock_drop(void)
{
    if (lock_needed)
        lock_release();
}

#endif
