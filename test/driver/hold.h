/* Checks of whether a call waits for a stream. */
#ifndef GPUFERRY_TEST_DRIVER_HOLD_H
#define GPUFERRY_TEST_DRIVER_HOLD_H

#include "driver/conformance.h"

/* Holds a stream until it is released or its patience is over. A call that should wait meets a short hold and one that
 * should not a long one, so the right behaviour never depends on timing. */
static struct {
    atomic_int patience_ms;
    atomic_bool over;
} hold;

static inline void holding(void *unused)
{
    (void)unused;
    while (hold.patience_ms-- > 0)
        device_sleep(as_pointer(1));
    hold.over = true;
}

static inline void hold_begin(CUstream stream, bool briefly)
{
    OK(cuCtxSynchronize());
    hold.patience_ms = briefly ? 15 : 1500;
    hold.over = false;
    OK(cuLaunchHostFunc(stream, holding, NULL));
}

static inline bool hold_end(void)
{
    bool was_over = hold.over;
    hold.patience_ms = 0;
    OK(cuCtxSynchronize());
    return was_over;
}

#define CHECK_WAIT(held, call, expected)                                                                               \
    (hold_begin(held, expected), SAME(call, 0),                                                                        \
     same(__FILE__, __LINE__, "whether " #call " waits for " #held, hold_end(), expected))
#define WAITS(held, call) CHECK_WAIT(held, call, true)
#define PASSES(held, call) CHECK_WAIT(held, call, false)

#endif
