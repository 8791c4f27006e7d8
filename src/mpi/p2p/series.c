#include "mpi/p2p/series.h"

#include <limits.h>

#include "base/table.h"
#include "base/tuning.h"
#include "cuda/submission.h"
#include "mpi/core/call.h"
#include "mpi/core/progress.h"

/* The shortest series that has begun with a buffer, so that a program cannot be mistaken again and again. */
static struct history {
    uint64_t key;
    unsigned shortest; /* 0 until one has ended */
} histories[1 << SERIES_HISTORY_BITS];

static struct {
    struct history *history; /* NULL between two */
    unsigned sends;
    uint64_t submissions;
} series;

static void begin(const struct buffer *buffer)
{
    uint64_t key = table_mix(buffer->memory.id, (uintptr_t)buffer->contiguous);
    series.history = &histories[key >> (64 - SERIES_HISTORY_BITS)];
    if (series.history->key != key)
        *series.history = (struct history){key, 0};
    series.sends = 0;
    series.submissions = submissions_begun();
}

static void end(void)
{
    if (!series.history->shortest || series.sends < series.history->shortest)
        series.history->shortest = series.sends;
    series.history = NULL;
}

static bool expects_more(void)
{
    return series.history && series.sends < series.history->shortest;
}

static void at_end_of_call(void)
{
    if (series.history && !call_only_starts())
        end();
    if (!expects_more())
        progress_finish_brief();
}

bool series_goes_on(const struct buffer *buffer)
{
    static struct chore chore = {.step = at_end_of_call};
    progress_add_chore(&chore);
    if (series.history && series.submissions != submissions_begun())
        end();
    if (!series.history)
        begin(buffer);
    series.sends += series.sends < UINT_MAX;
    return expects_more();
}
