#include "mpi/core/freed.h"

#include <pthread.h>
#include <stdint.h>
#include <string.h>

#include "base/tuning.h"
#include "cuda/driver.h"
#include "loader/engine.h"
#include "mpi/core/early.h"
#include "mpi/core/errhandler.h"
#include "mpi/core/error.h"
#include "mpi/core/lock.h"
#include "mpi/core/request.h"
#include "real.h"

struct queue {
    struct request *first, *last;
    size_t count;
};

/* Those that will write to the application's memory, and those that only hold the shim's. */
static struct queue seen, unseen;
atomic_size_t freed_count;

static _Thread_local unsigned long long no_news_visit;

static void enqueue(struct queue *queue, struct request *request)
{
    lock_take();
    request->next = NULL;
    *(queue->count++ ? &queue->last->next : &queue->first) = request;
    queue->last = request;
    lock_drop();
}

static struct request *dequeue(struct queue *queue)
{
    lock_take();
    struct request *request = queue->count ? queue->first : NULL;
    if (request) {
        queue->first = request->next;
        queue->count--;
    }
    lock_drop();
    return request;
}

/* A thorough round polls every request, and waits for those that are moving. Any other stops after a few. */
static void go_round(struct queue *queue, bool thorough)
{
    lock_take();
    size_t left = queue->count, patience = thorough ? SIZE_MAX : FREED_POLLS;
    lock_drop();
    for (struct request *request; left > 0 && patience > 0 && (request = dequeue(queue)); left--) {
        enum progress progress;
        while ((progress = request_poll(request)) == PROGRESS_MOVING && thorough)
            progress_turn();
        if (progress == PROGRESS_DONE) {
            request_destroy(request);
            freed_count--;
        } else {
            enqueue(queue, request);
            patience--;
        }
    }
}

static void unlock(void *mutex)
{
    pthread_mutex_unlock(mutex);
}

/* One thread at a time, so that none returns while another is still delivering what it expects to see. */
static void complete(bool all_seen, bool all_unseen)
{
    static pthread_mutex_t mutex = PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;
    if ((all_seen ? pthread_mutex_lock : pthread_mutex_trylock)(&mutex) != 0)
        return;
    UNDO_IF_THROWN(unlock, &mutex, go_round(&seen, all_seen), go_round(&unseen, all_unseen));
    unlock(&mutex);
}

/* The call's end counts as the next visit. */
void freed_note_no_news(void)
{
    no_news_visit = driver_visit + 1;
}

static bool call_may_tell(void)
{
    static const char *const silent[] = {"MPI_Irecv",  "MPI_Imrecv",      "MPI_Isend",     "MPI_Issend",
                                         "MPI_Ibsend", "MPI_Irsend",      "MPI_Recv_init", "MPI_Send_init",
                                         "MPI_Start",  "MPI_Request_free"};
    /* An error handler that has jumped into a callback leaves the call without a name. */
    for (size_t i = 0; engine_call_name && i < sizeof silent / sizeof *silent; i++)
        if (strncmp(engine_call_name, silent[i], strlen(silent[i])) == 0)
            return false;
    return no_news_visit != driver_visit;
}

static void at_end_of_call(void)
{
    if (atomic_load_explicit(&freed_count, memory_order_relaxed))
        complete(call_may_tell(), false);
}

int freed_add(MPI_Request *handle)
{
    static struct chore chore = {.step = at_end_of_call};
    struct request *request = request_of(handle);
    if (!request && early_any())
        early_free(handle);
    if (!request)
        return real.Request_free(handle);

    *handle = MPI_REQUEST_NULL;
    if (request->state == REQUEST_ACTIVE && request->kind->disown)
        request->kind->disown(request->owner);
    if (request->state == REQUEST_COMPLETE && error_is(request->rc, MPI_ERR_TRUNCATE))
        errhandler_discard(&request->handler);
    if (request_poll(request) == PROGRESS_DONE) {
        request_destroy(request);
        return MPI_SUCCESS;
    }
    bool can_be_seen = !request->kind->detach || request->kind->detach(request->owner);
    freed_count++;
    enqueue(can_be_seen ? &seen : &unseen, request);
    progress_add_chore(&chore);
    return MPI_SUCCESS;
}

void freed_finish(void)
{
    complete(true, true);
}

void freed_forget(void)
{
    while (dequeue(&seen) || dequeue(&unseen))
        freed_count--;
}
