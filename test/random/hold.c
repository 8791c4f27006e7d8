#include "random/hold.h"

#include <errno.h>
#include <pthread.h>
#include <semaphore.h>

enum { LIMIT_SECONDS = 20, NOBODY = -1 };

struct hold {
    int thread;
    unsigned streams;
    const char *purpose;
};

static struct {
    pthread_mutex_t lock;
    pthread_cond_t lifted;
    sem_t passes; /* one for each lifted hold, so that a host function needs no lock */
    CUstream stream;
    CUevent event;
    void *scratch;
    struct hold hold;
    int needs[THREADS_MAX][STREAM_ALL + 1];
} all = {PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER, .hold.thread = NOBODY};

static _Thread_local struct {
    int thread;
    CUstream streams[STREAM_ALL];
} own;

/* The first memset may load a kernel, which waits for every stream. */
static void start_process(void)
{
    OK(sem_init(&all.passes, 0, 0));
    OK(cuStreamCreate(&all.stream, CU_STREAM_NON_BLOCKING));
    OK(cuEventCreate(&all.event, CU_EVENT_DISABLE_TIMING));
    all.scratch = device_alloc(KIND_DEVICE, 1);
    OK(cuMemsetD8Async(as_address(all.scratch), 0, 1, all.stream));
    OK(cuStreamSynchronize(all.stream));
}

void hold_start(int thread)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, start_process);
    own.thread = thread;
    own.streams[STREAM_LEGACY] = CU_STREAM_LEGACY;
    own.streams[STREAM_PER_THREAD] = CU_STREAM_PER_THREAD;
    need_begin(STREAM_ALL);
    OK(cuStreamCreate(&own.streams[STREAM_BLOCKING], CU_STREAM_DEFAULT));
    OK(cuStreamCreate(&own.streams[STREAM_NON_BLOCKING], CU_STREAM_NON_BLOCKING));
    need_end(STREAM_ALL);
}

void hold_stop(void)
{
    need_begin(STREAM_ALL);
    OK(cuCtxSynchronize());
    OK(cuStreamDestroy(own.streams[STREAM_BLOCKING]));
    OK(cuStreamDestroy(own.streams[STREAM_NON_BLOCKING]));
    need_end(STREAM_ALL);
}

CUstream stream_handle(enum stream stream)
{
    return own.streams[stream];
}

/* The legacy stream takes turns with the per-thread and blocking streams of every thread. */
static bool obstructs(const struct hold *hold, int thread, enum stream stream)
{
    if (hold->thread == NOBODY || stream == STREAM_NON_BLOCKING)
        return false;
    if (stream == STREAM_ALL || hold->streams & 1U << STREAM_LEGACY)
        return true;
    return stream == STREAM_LEGACY ? hold->streams != 0 : hold->thread == thread && hold->streams & 1U << stream;
}

static void lift(void)
{
    all.hold.thread = NOBODY;
    OK(sem_post(&all.passes));
    pthread_cond_broadcast(&all.lifted);
}

void need_begin(enum stream stream)
{
    pthread_mutex_lock(&all.lock);
    all.needs[own.thread][stream]++;
    while (obstructs(&all.hold, own.thread, stream)) {
        if (all.hold.thread < own.thread)
            pthread_cond_wait(&all.lifted, &all.lock);
        else
            lift();
    }
    pthread_mutex_unlock(&all.lock);
}

bool need_try(enum stream stream)
{
    pthread_mutex_lock(&all.lock);
    bool clear = !obstructs(&all.hold, own.thread, stream);
    all.needs[own.thread][stream] += clear;
    pthread_mutex_unlock(&all.lock);
    return clear;
}

void need_end(enum stream stream)
{
    pthread_mutex_lock(&all.lock);
    EXPECT(all.needs[own.thread][stream]-- > 0);
    pthread_mutex_unlock(&all.lock);
}

static _Noreturn void give_up(const struct hold *hold)
{
    fprintf(stderr,
            "thread %d has been stuck for %d s while it holds GPU work %s, on these streams: %s%s%snon-blocking.\n"
            "No MPI call may wait for that work. Either one does, or this rank waits for another that is stuck.\n",
            hold->thread, LIMIT_SECONDS, hold->purpose, hold->streams & 1U << STREAM_LEGACY ? "legacy, " : "",
            hold->streams & 1U << STREAM_PER_THREAD ? "per-thread, " : "",
            hold->streams & 1U << STREAM_BLOCKING ? "blocking, " : "");
    _exit(1);
}

static void await_pass(void *hold)
{
    struct timespec limit;
    clock_gettime(CLOCK_REALTIME, &limit);
    limit.tv_sec += LIMIT_SECONDS;
    while (sem_timedwait(&all.passes, &limit) != 0)
        if (errno != EINTR)
            give_up(hold);
    free(hold);
}

static void queue_behind(CUhostFn function, void *data, unsigned streams)
{
    OK(cuLaunchHostFunc(all.stream, function, data));
    OK(cuEventRecord(all.event, all.stream));
    for (int stream = 0; stream < STREAM_NON_BLOCKING; stream++) {
        if (streams & 1U << stream) {
            OK(cuStreamWaitEvent(own.streams[stream], all.event, 0));
            OK(cuMemsetD8Async(as_address(all.scratch), 0, 1, own.streams[stream]));
        }
    }
}

static bool obstructs_others(const struct hold *hold)
{
    for (int thread = 0; thread < THREADS_MAX; thread++)
        for (int stream = 0; stream <= STREAM_ALL; stream++)
            if (thread != own.thread && all.needs[thread][stream] && obstructs(hold, thread, stream))
                return true;
    return false;
}

bool hold_begin(unsigned streams, const char *purpose)
{
    struct hold hold = {own.thread, streams, purpose};
    hold_lift();
    pthread_mutex_lock(&all.lock);
    bool possible = all.hold.thread == NOBODY && !obstructs_others(&hold);
    if (possible) {
        all.hold = hold;
        queue_behind(await_pass, memcpy(device_alloc(KIND_PAGEABLE, sizeof hold), &hold, sizeof hold), streams);
    }
    pthread_mutex_unlock(&all.lock);
    return possible;
}

void hold_lift(void)
{
    pthread_mutex_lock(&all.lock);
    if (all.hold.thread == own.thread)
        lift();
    pthread_mutex_unlock(&all.lock);
}

static void nap(void *microseconds)
{
    nanosleep(&(struct timespec){0, (long)as_address(microseconds) * 1000}, NULL);
}

void hold_briefly(enum stream stream, int microseconds)
{
    pthread_mutex_lock(&all.lock);
    if (all.hold.thread == NOBODY)
        queue_behind(nap, as_pointer((CUdeviceptr)microseconds), 1U << stream);
    pthread_mutex_unlock(&all.lock);
}
