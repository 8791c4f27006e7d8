/*
 * The GPU work that a program has around its MPI calls, chosen from a seed. A transfer must follow the default-stream
 * work that was queued before the call that starts it, and wait for nothing else. Each thread has its own state. In a
 * thread that has not called work_start, the functions that take no buffer do nothing.
 */
#ifndef GPUFERRY_TEST_RANDOM_WORK_H
#define GPUFERRY_TEST_RANDOM_WORK_H

#include "random/hold.h"

/* Work on a buffer that may still be pending on a default stream. */
struct work;

/* Some seeds hold streams, at about one in `odds` of the places where they could. */
void work_start(int thread, int odds);
void work_stop(void);

/* Finishes all of this thread's work. The seed decides the work to come. */
void work_reset(uint64_t seed);

/* Copies on some stream that is not held, and returns when the bytes have landed. */
void work_copy(void *to, const void *from, size_t bytes);

/* Gives a device buffer its contents. Unless the result is NULL, work that writes or reads them is still pending. */
struct work *work_fill(void *buffer, const void *contents, size_t bytes);

/* Waits for that work and for none that came later. Fails if it read anything but the contents. NULL is allowed. */
void work_finish(struct work *work);

/* These surround every call that starts a transfer. In between, only streams that it must not follow are held. */
void work_enter_call(void);
void work_leave_call(void);

/*
 * After work_enter_call, for a call that must return without waiting even for earlier work. Now and then it holds a
 * default stream until work_leave_call, and returns true.
 */
bool work_hold_earlier(void);

/* Outside such calls: now and then it holds some streams, until the tester needs one of them or holds others. */
void work_hold_later(void);

/*
 * Collective over the world, in a thread that has a context if `device`. With `device` it ends this rank's dormancy.
 * Returns whether the same-node transport joins all ranks, so that a send need not wait.
 */
bool work_transport_shared(bool device);

/* For `late`: after how many of its `areas` a rank turns to device memory. Some do so at once, and some never. */
long work_waking(long seed, int rank, long areas);

#endif
