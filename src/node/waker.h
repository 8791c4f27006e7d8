/* The sleep of a rank's helper thread. It is kept in the rank's area, so that any local rank can end it. Thread-safe.
 */
#ifndef GPUFERRY_NODE_WAKER_H
#define GPUFERRY_NODE_WAKER_H

#include <stdbool.h>
#include <stdint.h>

/* `start` starts the thread unless it is running, and says whether it is. NULL says that it is about to end. */
void waker_set_starter(bool (*start)(void));

/* From now on the thread exists if it can, and other ranks may count on it. */
void waker_listen(void);

bool waker_listens(int local_rank);
void waker_call(int local_rank);

/* For the thread itself: whether it has been called since it last asked. */
bool waker_take_call(void);

/* Sleeps until it is called. With `nanoseconds` 0 there is no other limit. */
void waker_doze(uint64_t nanoseconds);

#endif
