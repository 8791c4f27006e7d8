/* Keeping a stream or a rank waiting. Each wait has a limit, which turns a hang into a failure with a message. */
#ifndef GPUFERRY_TEST_CORE_HOLD_H
#define GPUFERRY_TEST_CORE_HOLD_H

#include "support/device.h"

enum { PATIENCE_SECONDS = 10 };

/* Names what is being tried, for the message of a failure. */
void trying(const char *format, ...) __attribute__((format(printf, 1, 2)));
_Noreturn void give_up(const char *why);

/* One stream at a time, since a real driver runs all host functions in one thread. Releasing also waits for the stream.
 * In between, the test must not free or unpin memory, or copy on a default stream. */
void hold(CUstream stream);
void release(void);

/* For a stream that has been destroyed since. This waits for the whole context. */
void release_destroyed(void);

/* A barrier of ranks 0 and 1 in which no MPI call is made. The first is collective, and prepares it. */
void meeting_open(void);
void meet(void);

/* Once, and with no MPI call: a rank waits until any other has called it. */
void call_rank(void);
void await_call(void);

#endif
