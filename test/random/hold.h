/*
 * Holding streams back, without ever making the tester itself wait for them.
 *
 * A real driver runs all host functions of a process in one thread. So they all go to one non-blocking stream, where
 * their order is known, and the streams to be held wait for an event behind them. A process has one hold at a time.
 *
 * A thread declares what it needs before it uses a stream, and a hold that is in the way ends first. A thread lifts
 * its own hold and that of a thread with a higher number, but waits for that of a lower one. Threads talk only to
 * those of their own number, so this cannot deadlock, and no other thread comes to the rescue of thread 0.
 */
#ifndef GPUFERRY_TEST_RANDOM_HOLD_H
#define GPUFERRY_TEST_RANDOM_HOLD_H

#include "support/device.h"

enum { THREADS_MAX = 8 };

/* All but the first belong to one thread. Its non-blocking stream is never held. */
enum stream {
    STREAM_LEGACY,
    STREAM_PER_THREAD,
    STREAM_BLOCKING,
    STREAM_NON_BLOCKING,
    STREAM_ALL /* as a need: for calls that may wait for the whole context */
};

/* For each thread, with its context current. */
void hold_start(int thread);
void hold_stop(void);

CUstream stream_handle(enum stream stream);

/* Until need_end, what this thread queues on the stream comes behind no hold, unless the thread itself begins one. */
void need_begin(enum stream stream);
void need_end(enum stream stream);

/* As need_begin, but if a hold is in the way, it returns false and does nothing. */
bool need_try(enum stream stream);

/*
 * Holds a non-blocking stream, and those whose bits are set in `streams`, in place of this thread's last hold. Returns
 * false if another thread is in the way. A hold that lasts too long ends the process, and prints `purpose`.
 */
bool hold_begin(unsigned streams, const char *purpose);

/* Ends this thread's hold, if it has one. */
void hold_lift(void);

/* Keeps a stream busy for a while, unless there is a hold. */
void hold_briefly(enum stream stream, int microseconds);

#endif
