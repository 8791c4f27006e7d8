#include "hooks/sole_use.h"

#include <pthread.h>
#include <stdatomic.h>

#include "hooks/live_contexts.h"

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static atomic_int threads;
static atomic_bool graphs;
static FRONT_THREAD_LOCAL bool counted;

static void forget_thread(void *unused)
{
    (void)unused;
    counted = false;
    threads--;
}

void sole_use_note_thread(void)
{
    static pthread_key_t at_exit;
    static bool has_key;
    if (counted)
        return;
    pthread_mutex_lock(&lock);
    has_key = has_key || pthread_key_create(&at_exit, forget_thread) == 0;
    if (has_key)
        pthread_setspecific(at_exit, &counted);
    counted = true;
    threads++;
    pthread_mutex_unlock(&lock);
}

void sole_use_note_graph(void)
{
    graphs = true;
}

bool sole_use_begin(enum cause *cause)
{
    pthread_mutex_lock(&lock);
    if (threads > counted)
        *cause = CAUSE_OTHER_THREADS;
    else if (graphs)
        *cause = CAUSE_GRAPHS;
    else if (!context_drain_all())
        *cause = CAUSE_GPU_BUSY;
    else
        return true;
    pthread_mutex_unlock(&lock);
    return false;
}

void sole_use_end(void)
{
    pthread_mutex_unlock(&lock);
}
