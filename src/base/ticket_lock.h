/* A lock that is given in the order of asking, so that one who polls under it starves nobody. All zeros is unlocked. */
#ifndef GPUFERRY_BASE_TICKET_LOCK_H
#define GPUFERRY_BASE_TICKET_LOCK_H

#include <sched.h>
#include <stdatomic.h>

struct ticket_lock {
    atomic_uint issued, served;
};

static inline void ticket_lock_take(struct ticket_lock *lock)
{
    for (unsigned ticket = lock->issued++; lock->served != ticket;)
        sched_yield();
}

static inline void ticket_lock_drop(struct ticket_lock *lock)
{
    lock->served++;
}

#endif
