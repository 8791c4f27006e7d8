/*
 * A lock for what every message passes several times. Releasing it is a plain store, so it costs half of what a mutex
 * does. A thread that finds it taken gives up the core, which the holder may be bound to. All zeros is unlocked.
 */
#ifndef GPUFERRY_BASE_SPINLOCK_H
#define GPUFERRY_BASE_SPINLOCK_H

#include <sched.h>
#include <stdatomic.h>
#include <stdbool.h>

struct spinlock {
    atomic_bool taken;
};

static inline void spinlock_take(struct spinlock *lock)
{
    while (atomic_exchange_explicit(&lock->taken, true, memory_order_acquire))
        sched_yield();
}

static inline void spinlock_drop(struct spinlock *lock)
{
    atomic_store_explicit(&lock->taken, false, memory_order_release);
}

#endif
