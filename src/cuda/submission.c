#include "cuda/submission.h"

#include <pthread.h>
#include <stdatomic.h>
#include <unistd.h>

#include "base/settings.h"
#include "cuda/driver.h"

enum { PAUSE_MICROSECONDS = 50, COUNTERS = 64, CACHE_LINE = 128, FILLS = 256 };
enum { BEGUN, ENDED };

/* Threads take the counters in turn, so as a rule they share no memory that changes. */
static struct counter {
    _Alignas(CACHE_LINE) _Atomic uint64_t counts[2];
} counters[COUNTERS];
static FRONT_THREAD_LOCAL struct counter *own;
static _Atomic uint64_t threads;

static atomic_bool held;
static FRONT_THREAD_LOCAL bool holding; /* a profiler may submit work from inside the holder's driver call */

/* It counts and then reads the flag, and a holder sets the flag and then reads the counts. So one sees the other. */
void submission_begin(void)
{
    if (!own)
        own = &counters[threads++ % COUNTERS];
    for (own->counts[BEGUN]++; held && !holding; own->counts[BEGUN]++) {
        submission_end();
        while (held)
            usleep(PAUSE_MICROSECONDS);
    }
}

void submission_end(void)
{
    own->counts[ENDED]++;
}

static uint64_t total(int which)
{
    uint64_t sum = 0;
    for (uint64_t i = 0; i < threads && i < COUNTERS; i++)
        sum += counters[i].counts[which];
    return sum;
}

uint64_t submissions_begun(void)
{
    return total(BEGUN);
}

uint64_t submissions_ended(void)
{
    return total(ENDED);
}

/* By submission number. Threads that mix these up only make the check wait where it need not, or not where it might. */
static struct fill {
    _Atomic uint64_t number;
    atomic_uintptr_t start, end;
} fills[FILLS];

void submission_note_fill(uintptr_t start, size_t bytes)
{
    if (!settings_get()->check)
        return;
    uint64_t number = submissions_begun();
    struct fill *fill = &fills[number % FILLS];
    fill->start = start;
    fill->end = start + bytes;
    fill->number = number;
}

bool submissions_end_in_fill(uintptr_t first, uintptr_t last)
{
    for (uint64_t number = submissions_begun(); number > 0 && fills[number % FILLS].number == number; number--)
        if (first < fills[number % FILLS].end && last >= fills[number % FILLS].start)
            return true;
    return false;
}

/* The stream whose kernels have not been waited for, ALL_STREAMS if there are several, or 0. */
static atomic_uintptr_t launched_on;
static _Atomic(CUcontext) launched_in; /* that of the first launch */
static atomic_bool several_contexts;

static CUcontext current_context(void)
{
    CUcontext context = NULL;
    driver.cuCtxGetCurrent(&context);
    return context;
}

void submission_note_launch(uintptr_t stream)
{
    if (several_contexts)
        return;
    CUcontext context = current_context(), first = launched_in;
    if (first != context && !atomic_compare_exchange_strong(&launched_in, &(CUcontext){NULL}, context))
        several_contexts = true;
    uintptr_t seen = launched_on;
    if (!seen && atomic_compare_exchange_strong(&launched_on, &seen, stream))
        return;
    if (seen != stream && seen != ALL_STREAMS)
        launched_on = ALL_STREAMS;
}

/* A launch counts itself and then reads the stream, and this clears the stream and then reads the count. */
void submissions_note_over(CUcontext context, uintptr_t stream, uint64_t ended)
{
    uintptr_t seen = launched_on;
    if (seen && (stream == seen || stream == ALL_STREAMS) && (context ? context : current_context()) == launched_in &&
        submissions_begun() == ended && atomic_compare_exchange_strong(&launched_on, &seen, 0) &&
        submissions_begun() != ended)
        launched_on = ALL_STREAMS;
}

/* With no thread the hooks may be seeing nothing, and a second one could launch at any time. */
bool submissions_left_no_kernel(void)
{
    return !launched_on && !several_contexts && threads == 1;
}

bool submissions_hold(void)
{
    if (atomic_exchange(&held, true))
        return false;
    return holding = true;
}

void submissions_release(void)
{
    holding = false;
    held = false;
}

/* The thread that held them is not in the child. */
__attribute__((constructor)) static void watch_forks(void)
{
    pthread_atfork(NULL, NULL, submissions_release);
}
