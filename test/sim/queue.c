#include "sim/queue.h"

#include <signal.h>
#include <stdlib.h>

#include "base/clock.h"
#include "base/table.h"
#include "sim/capture.h"

enum { QUEUE_DEPTH = 1024 };

struct queue {
    struct context *context;
    bool blocking, retired, has_thread;
    unsigned long long added, done;
    unsigned long long polled; /* the furthest place that has been reported as not ready */
    unsigned long long driven; /* how far the thread must go */
    struct operation *operations;
    struct queue *prev, *next; /* in one of the lists below, or in neither */
};

static struct queue *busy, *spare;
static pthread_cond_t host_function_done = PTHREAD_COND_INITIALIZER;
static _Thread_local const struct queue *own_queue;

struct queue *queue_create(struct context *context, bool blocking)
{
    struct queue *queue = spare;
    if (queue)
        LL_DELETE(spare, queue);
    else
        queue = sim_allocate(sizeof *queue);
    queue->context = context;
    queue->blocking = blocking;
    queue->retired = false;
    return queue;
}

void queue_retire(struct queue *queue)
{
    queue->retired = true;
    if (!queue->operations)
        LL_PREPEND(spare, queue);
}

struct context *queue_context(const struct queue *queue)
{
    return queue->context;
}

bool queue_blocking(const struct queue *queue)
{
    return queue->blocking;
}

bool mark_passed(struct mark mark)
{
    return !mark.queue || mark.queue->done >= mark.position;
}

static void sleep_unlocked(uint64_t nanoseconds)
{
    pthread_mutex_unlock(&driver_lock);
    nanosleep(&(struct timespec){.tv_nsec = (long)nanoseconds}, NULL);
    pthread_mutex_lock(&driver_lock);
}

void queue_pause(void)
{
    sleep_unlocked(100 * MICROSECOND);
}

static void run_on_host(struct operation *operation, struct context *context)
{
    pthread_mutex_unlock(&driver_lock);
    in_host_function = true;
    operation->run(operation, context);
    in_host_function = false;
    pthread_mutex_lock(&driver_lock);
    pthread_cond_broadcast(&host_function_done);
}

/* False if it is resident, and has not ended. */
static bool run_first(struct queue *queue)
{
    struct operation *operation = queue->operations;
    struct context *context = queue->context;
    if (operation->on_host) {
        run_on_host(operation, context);
    } else if (operation->run && (!context->fault || operation->unstoppable)) {
        CUresult result = operation->run(operation, context);
        if (operation->resident && result == CUDA_ERROR_NOT_READY)
            return false;
        if (result)
            context->fault = result;
    }
    DL_DELETE(queue->operations, operation);
    free(operation->implied);
    free(operation);
    queue->done++;
    counters[SIMCUDA_PENDING]--;
    if (!queue->operations) {
        DL_DELETE(busy, queue);
        if (queue->retired)
            LL_PREPEND(spare, queue);
    }
    return true;
}

static struct queue *awaited_by(const struct operation *operation)
{
    for (size_t i = 0; i < operation->implied_count; i++)
        if (!mark_passed(operation->implied[i]))
            return operation->implied[i].queue;
    return mark_passed(operation->after) ? NULL : operation->after.queue;
}

enum obstacle { NO_OBSTACLE, HOST_FUNCTION, OTHER_PROCESS, RESIDENT };

/* Runs just what the mark needs. Operations only wait for older ones, so the search for a runnable one ends. */
static enum obstacle advance(struct mark mark)
{
    while (!mark_passed(mark)) {
        struct queue *queue = mark.queue;
        for (struct queue *earlier = NULL; (earlier = awaited_by(queue->operations));)
            queue = earlier;
        const struct operation *first = queue->operations;
        // NOLINTNEXTLINE(clang-analyzer-core.NullDereference): a queue with a mark ahead is not empty
        if (first->on_host && queue != own_queue)
            return HOST_FUNCTION;
        if (first->ready && !first->ready(first))
            return OTHER_PROCESS;
        if (!run_first(queue))
            return RESIDENT;
    }
    return NO_OBSTACLE;
}

void mark_wait(struct mark mark)
{
    for (enum obstacle obstacle = NO_OBSTACLE; (obstacle = advance(mark));) {
        if (obstacle == HOST_FUNCTION)
            pthread_cond_wait(&host_function_done, &driver_lock);
        else if (obstacle == OTHER_PROCESS)
            queue_pause();
    }
}

bool mark_poll(struct mark mark)
{
    if (mark_passed(mark))
        return true;
    /* While earlier work that was reported as not ready is still queued, asking again gets it done. */
    struct queue *queue = mark.queue;
    bool first_time = queue->polled <= queue->done;
    if (queue->polled < mark.position)
        queue->polled = mark.position;
    return !first_time && advance(mark) == NO_OBSTACLE;
}

static void *drive(void *data)
{
    struct queue *queue = data;
    own_queue = queue;
    pthread_mutex_lock(&driver_lock);
    if (queue->operations && !queue->operations->on_host)
        sleep_unlocked(MILLISECOND);
    while (queue->done < queue->driven)
        mark_wait((struct mark){queue, queue->driven});
    queue->has_thread = false;
    pthread_mutex_unlock(&driver_lock);
    return NULL;
}

static void start_thread(struct queue *queue)
{
    sigset_t all, before;
    pthread_t thread;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    if (pthread_create(&thread, NULL, drive, queue) != 0)
        sim_abort("cannot start a thread for a stream");
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    pthread_detach(thread);
    queue->has_thread = true;
}

static struct mark last_added(struct queue *queue)
{
    return (struct mark){queue, queue->added};
}

static bool takes_turns(const struct queue *queue, const struct queue *other)
{
    const struct queue *legacy = queue->context->legacy;
    return other != queue && other->context == queue->context && queue->blocking && other->blocking &&
           (queue == legacy || other == legacy);
}

static size_t count_turns(const struct queue *queue)
{
    if (queue != queue->context->legacy)
        return queue->blocking && queue->context->legacy->operations;
    size_t count = 0;
    for (const struct queue *other = busy; other; other = other->next)
        count += takes_turns(queue, other);
    return count;
}

struct mark queue_add(struct queue *queue, struct operation *operation)
{
    if (capture_of(queue)) {
        free(operation);
        return (struct mark){0};
    }
    size_t turns = count_turns(queue);
    if (turns)
        operation->implied = sim_allocate(turns * sizeof *operation->implied);
    for (struct queue *other = busy; other && operation->implied_count < turns; other = other->next)
        if (takes_turns(queue, other))
            operation->implied[operation->implied_count++] = last_added(other);

    if (!queue->operations)
        DL_APPEND(busy, queue);
    DL_APPEND(queue->operations, operation);
    queue->added++;
    counters[SIMCUDA_PENDING]++;

    struct mark mark = last_added(queue);
    if (operation->on_host || operation->driven) {
        queue->driven = queue->added;
        if (!queue->has_thread)
            start_thread(queue);
    }
    unsigned long long depth = switches.prompt ? 0 : QUEUE_DEPTH;
    if (queue->added - queue->done > depth && queue != own_queue)
        advance((struct mark){queue, queue->added - depth});
    return mark;
}

void queue_settle(void)
{
    for (struct queue *queue = busy; queue;) {
        const struct operation *first = queue->operations;
        if (first->weightless && !awaited_by(first) && (!first->ready || first->ready(first))) {
            run_first(queue);
            queue = busy;
        } else {
            queue = queue->next;
        }
    }
}

void queue_step_residents(void)
{
    struct queue *queue = NULL, *next = NULL;
    DL_FOREACH_SAFE (busy, queue, next)
        if (queue->operations->resident && !awaited_by(queue->operations))
            run_first(queue);
}

/* Which other queues of its context a wait for `queue` takes in. */
typedef bool relation(const struct queue *queue, const struct queue *other);

static bool same_context(const struct queue *queue, const struct queue *other)
{
    return context_includes(queue->context, other->context);
}

static bool synchronised_with(const struct queue *queue, const struct queue *other)
{
    return queue == queue->context->legacy && takes_turns(queue, other);
}

/* The present ends of those queues and of this one, followed by a null mark. The caller frees them. */
static struct mark *ends_of(const struct queue *queue, relation *related)
{
    size_t count = 0;
    struct queue *other = NULL;
    DL_COUNT(busy, other, count);
    struct mark *ends = sim_allocate((count + 1) * sizeof *ends), *end = ends;
    DL_FOREACH (busy, other)
        if (other == queue || related(queue, other))
            *end++ = last_added(other);
    return ends;
}

static CUresult finish(const struct queue *queue, relation *related)
{
    const struct context *context = queue->context;
    struct mark *ends = ends_of(queue, related);
    for (const struct mark *end = ends; end->queue; end++)
        mark_wait(*end);
    free(ends);
    return context->fault;
}

bool queue_poll(struct queue *queue)
{
    bool passed = true;
    struct mark *ends = ends_of(queue, synchronised_with);
    for (const struct mark *end = ends; end->queue; end++)
        passed &= mark_poll(*end);
    free(ends);
    return passed;
}

CUresult queue_await_turn(struct queue *queue)
{
    TRY(capture_check_wait(queue));
    return finish(queue, takes_turns);
}

CUresult queue_finish(struct queue *queue)
{
    TRY(capture_check_wait(queue));
    return finish(queue, synchronised_with);
}

CUresult queue_finish_context(struct context *context)
{
    return context->alive ? finish(context->legacy, same_context) : CUDA_SUCCESS;
}

CUresult queue_drain(struct context *context)
{
    context->draining++;
    CUresult result = queue_finish_context(context);
    context->draining--;
    return result;
}

struct mark queue_mark_context(struct context *context)
{
    queue_settle();
    struct mark mark = {0}, *ends = ends_of(context->legacy, same_context);
    struct queue *queue = queue_create(context, false);
    for (const struct mark *end = ends; end->queue; end++) {
        struct operation *operation = sim_allocate(sizeof *operation);
        *operation = (struct operation){.weightless = true, .after = *end};
        mark = queue_add(queue, operation);
    }
    queue_retire(queue);
    free(ends);
    return mark;
}
