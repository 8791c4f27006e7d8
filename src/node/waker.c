#include "node/waker.h"

#include <linux/futex.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#include "node/segment.h"

/* While it is alert it looks again so soon that nobody need wake it. */
enum { ALERT, CALLED, DOZING };

static bool (*_Atomic starter)(void);

void waker_set_starter(bool (*start)(void))
{
    starter = start;
    if (!start && segment.areas)
        segment_own_area()->listening = false;
}

void waker_listen(void)
{
    bool (*start)(void) = starter;
    if (start && !waker_listens(segment.self) && start())
        segment_own_area()->listening = true;
}

bool waker_listens(int local_rank)
{
    return segment.areas[local_rank].listening;
}

void waker_call(int local_rank)
{
    atomic_int *mood = &segment.areas[local_rank].mood;
    if (atomic_exchange(mood, CALLED) == DOZING)
        syscall(SYS_futex, mood, FUTEX_WAKE, 1);
}

bool waker_take_call(void)
{
    return atomic_compare_exchange_strong(&segment_own_area()->mood, &(int){CALLED}, ALERT);
}

void waker_doze(uint64_t nanoseconds)
{
    atomic_int *mood = &segment_own_area()->mood;
    if (atomic_compare_exchange_strong(mood, &(int){ALERT}, DOZING) || *mood == DOZING)
        syscall(SYS_futex, mood, FUTEX_WAIT, DOZING, nanoseconds ? &(struct timespec){0, (long)nanoseconds} : NULL);
}
