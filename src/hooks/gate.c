#include "hooks/gate.h"

#include <stdatomic.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/export.h"
#include "cuda/capture.h"
#include "hooks/live_contexts.h"
#include "loader/bind.h"

enum { PATIENCE_SECONDS = 10, PAUSE_MICROSECONDS = 50, COUNTERS = 64, CACHE_LINE = 128 };

/* Submissions under way. Threads take the counters in turn, so as a rule they share no memory that changes. */
static struct {
    _Alignas(CACHE_LINE) atomic_int passing;
} counters[COUNTERS];
static FRONT_THREAD_LOCAL atomic_int *own_counter;

static atomic_bool closed, graphs_used;

struct passage gate_enter(int hook, const void *caller)
{
    static atomic_uint threads;
    struct passage passage = chain_enter(hook, caller);
    if (!passage.repair)
        return passage;
    if (!own_counter)
        own_counter = &counters[threads++ % COUNTERS].passing;
    for (++*own_counter; closed; ++*own_counter) {
        --*own_counter;
        while (closed)
            usleep(PAUSE_MICROSECONDS);
    }
    return passage;
}

CUresult gate_leave(const struct passage *passage, CUresult result)
{
    if (passage->repair)
        --*own_counter;
    return chain_leave(passage, result);
}

void gate_open(void)
{
    closed = false;
}

static bool pause_until(uint64_t deadline)
{
    usleep(PAUSE_MICROSECONDS);
    return clock_now() < deadline;
}

static bool await_submissions(uint64_t deadline)
{
    for (int i = 0; i < COUNTERS; i++)
        while (counters[i].passing)
            if (!pause_until(deadline))
                return false;
    return true;
}

/* The long wait comes first, with the gate open: what is queued may depend on work that another thread has yet to
 * submit. */
static bool try_closing(bool despite_faults)
{
    uint64_t deadline = clock_now() + PATIENCE_SECONDS * SECOND;
    if (context_drain_all(deadline) == DRAIN_BUSY)
        return false;
    while (atomic_exchange(&closed, true))
        if (!pause_until(deadline))
            return false;
    enum drained drained = await_submissions(deadline) ? context_drain_all(deadline) : DRAIN_BUSY;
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
