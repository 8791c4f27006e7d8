#include "hooks/gate.h"

#include <pthread.h>
#include <stdatomic.h>

#include "base/clock.h"
#include "base/export.h"
#include "cuda/capture.h"
#include "hooks/live_contexts.h"
#include "loader/bind.h"

enum { PATIENCE_SECONDS = 10 };

static pthread_rwlock_t gate = PTHREAD_RWLOCK_WRITER_NONRECURSIVE_INITIALIZER_NP;
static atomic_bool graphs_used;

struct passage gate_enter(int hook, const void *caller)
{
    struct passage passage = chain_enter(hook, caller);
    if (passage.repair)
        pthread_rwlock_rdlock(&gate);
    return passage;
}

CUresult gate_leave(const struct passage *passage, CUresult result)
{
    if (passage->repair)
        gate_open();
    return chain_leave(passage, result);
}

void gate_open(void)
{
    pthread_rwlock_unlock(&gate);
}

/* The long wait comes first, with the gate open: what is queued may depend on work that another thread has yet to
 * submit. */
static bool try_closing(bool despite_faults)
{
    uint64_t deadline = clock_now() + PATIENCE_SECONDS * SECOND;
    struct timespec limit;
    clock_gettime(CLOCK_REALTIME, &limit);
    limit.tv_sec += PATIENCE_SECONDS;
    if (context_drain_all(deadline) == DRAIN_BUSY || pthread_rwlock_timedwrlock(&gate, &limit) != 0)
        return false;
    enum drained drained = context_drain_all(deadline);
    if (drained == DRAIN_IDLE || (drained == DRAIN_FAULTED && despite_faults))
        return true;
    gate_open();
    return false;
}

bool gate_close(bool may_give_up)
{
    while (!try_closing(!may_give_up))
        if (may_give_up)
            return false;
    return true;
}

bool gate_saw_graphs(void)
{
    return graphs_used;
}

#include "submissions.h"

const int submission_count = sizeof submission_symbols / sizeof *submission_symbols;
_Static_assert(HOOK_COUNT + sizeof submission_symbols / sizeof *submission_symbols <= HOOKS_MAX, "raise HOOKS_MAX");
