#include "hooks/gate.h"

#include <stdatomic.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/export.h"
#include "cuda/capture.h"
#include "cuda/submission.h"
#include "hooks/lapse.h"
#include "hooks/live_contexts.h"
#include "hooks/watch.h"
#include "loader/bind.h"

enum { PAUSE_MICROSECONDS = 50 };

static atomic_bool graphs_used;

/* These two go round a call that submits work. */
static void enter(const struct passage *passage)
{
    if (passage->repair)
        submission_begin();
}

static void leave(const struct passage *passage)
{
    if (passage->repair)
        submission_end();
}

void gate_open(void)
{
    submissions_release();
}

static bool pause_until(uint64_t deadline)
{
    usleep(PAUSE_MICROSECONDS);
    return clock_now() < deadline;
}

static bool await_submissions(uint64_t deadline)
{
    for (uint64_t ended = submissions_ended(); submissions_begun() != ended; ended = submissions_ended())
        if (!pause_until(deadline))
            return false;
    return true;
}

/* The long wait comes first, with the gate open: what is queued may depend on work that another thread has yet to
 * submit. */
static bool try_closing(bool despite_faults)
{
    uint64_t deadline = clock_now() + GATE_PATIENCE_SECONDS * SECOND;
    if (context_drain_all(deadline) == DRAIN_BUSY)
        return false;
    while (!submissions_hold())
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

/* The handle of a default stream does not tell which it is. */
static uintptr_t key_of(word stream, bool per_thread)
{
    static FRONT_THREAD_LOCAL char own;
    if (stream == (word)CU_STREAM_PER_THREAD || (!stream && per_thread))
        return (uintptr_t)&own;
    return stream ? stream : (uintptr_t)CU_STREAM_LEGACY;
}

/* From the head of a CUlaunchConfig. */
static word stream_of_config(word config)
{
    const struct {
        unsigned grid[3], block[3], shared_bytes;
        CUstream stream;
    } *head = (const void *)config;
    return head ? (word)head->stream : 0;
}

#include "submissions.h"

const int submission_count = sizeof submission_symbols / sizeof *submission_symbols;
_Static_assert(HOOK_COUNT + sizeof submission_symbols / sizeof *submission_symbols <= HOOKS_MAX, "raise HOOKS_MAX");
