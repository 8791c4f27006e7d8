/* The report's time for a transfer that is done in steps. With the report off it stays at zero. */
#ifndef GPUFERRY_BASE_STOPWATCH_H
#define GPUFERRY_BASE_STOPWATCH_H

#include "base/report.h"
#include "base/tuning.h"

/* Starts as all zeros. `start` is the time to hand to report_transfer. */
struct stopwatch {
    uint64_t start, paused_at;
};

static inline void stopwatch_resume(struct stopwatch *watch)
{
    uint64_t pause = report_start() - watch->paused_at;
    if (pause >= REPORT_PAUSE_MIN)
        watch->start += pause;
}

static inline void stopwatch_pause(struct stopwatch *watch)
{
    watch->paused_at = report_start();
}

#endif
