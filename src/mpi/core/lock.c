#include "mpi/core/lock.h"

#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>

bool lock_needed = true;
_Thread_local int lock_depth;

static pthread_mutex_t mutex = PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;
static atomic_int waiters;

void lock_acquire(void)
{
    if (pthread_mutex_trylock(&mutex) == 0)
        return;
    waiters++;
    pthread_mutex_lock(&mutex);
    waiters--;
}

void lock_release(void)
{
    pthread_mutex_unlock(&mutex);
}

void lock_give_way(void)
{
    if (atomic_load_explicit(&waiters, memory_order_relaxed) > 0)
        sched_yield();
}
