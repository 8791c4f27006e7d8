/* The mock's requests. A call takes their entries off the list while it runs, as the MPI reuses a handle at once. */
#include <pthread.h>

#include "route/aware.h"

struct entry {
    struct entry *next;
    MPI_Request request;
    struct buffers buffers;
    bool persistent;
};

static struct entry *held, *freed;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

static void put(struct entry **list, struct entry *entry)
{
    OK(pthread_mutex_lock(&lock));
    entry->next = *list;
    *list = entry;
    OK(pthread_mutex_unlock(&lock));
}

static struct entry *take(MPI_Request request)
{
    OK(pthread_mutex_lock(&lock));
    struct entry **link = &held;
    while (*link && (*link)->request != request)
        link = &(*link)->next;
    struct entry *entry = *link;
    if (entry)
        *link = entry->next;
    OK(pthread_mutex_unlock(&lock));
    return entry;
}

static struct entry *take_freed(void)
{
    OK(pthread_mutex_lock(&lock));
    struct entry *all = freed;
    freed = NULL;
    OK(pthread_mutex_unlock(&lock));
    return all;
}

static void finish(struct buffers buffers)
{
    bounce_upload(buffers.recv);
    bounce_free(buffers.recv);
    bounce_free(buffers.send);
}

static int track(int rc, struct buffers buffers, const MPI_Request *request, bool persistent)
{
    if (rc != MPI_SUCCESS || !(buffers.send || buffers.recv))
        return end_blocking(rc, buffers);
    struct entry *entry = malloc(sizeof *entry);
    EXPECT(entry);
    *entry = (struct entry){NULL, *request, buffers, persistent};
    put(&held, entry);
    return rc;
}

int end_nonblocking(int rc, struct buffers buffers, const MPI_Request *request)
{
    return track(rc, buffers, request, false);
}

int end_persistent(int rc, struct buffers buffers, const MPI_Request *request)
{
    return track(rc, buffers, request, true);
}

OVERRIDE(Request_get_status, MPI_Request request, int *flag, MPI_Status *status)
{
    struct entry *entry = take(request);
    int rc = real_Request_get_status(request, flag, status);
    if (entry && *flag)
        bounce_upload(entry->buffers.recv);
    if (entry)
        put(&held, entry);
    return end_blocking(rc, (struct buffers){0});
}

static bool is_over(MPI_Request request)
{
    int over = 0;
    return real_Request_get_status(request, &over, MPI_STATUS_IGNORE) != MPI_SUCCESS || over;
}

OVERRIDE(Request_free, MPI_Request *request)
{
    struct entry *entry = request ? take(*request) : NULL;
    if (!entry)
        return real_Request_free(request);
    put(&freed, entry);
    *request = MPI_REQUEST_NULL;
    return end_blocking(MPI_SUCCESS, (struct buffers){0});
}

int end_blocking(int rc, struct buffers buffers)
{
    finish(buffers);
    for (struct entry *entry = take_freed(), *next; entry; entry = next) {
        next = entry->next;
        if (is_over(entry->request)) {
            OK(real_Request_free(&entry->request));
            finish(entry->buffers);
            free(entry);
        } else {
            put(&freed, entry);
        }
    }
    return rc;
}

void abandon_freed_requests(void)
{
    static struct entry *abandoned;
    for (struct entry *entry = take_freed(), *next; entry; entry = next) {
        next = entry->next;
        OK(real_Request_free(&entry->request));
        put(&abandoned, entry);
    }
}

static void refresh(MPI_Request request)
{
    struct entry *entry = take(request);
    if (!entry)
        return;
    bounce_download(entry->buffers.send);
    bounce_download(entry->buffers.recv);
    put(&held, entry);
}

OVERRIDE(Start, MPI_Request *request)
{
    refresh(*request);
    return real_Start(request);
}

OVERRIDE(Startall, int count, MPI_Request *requests)
{
    for (int i = 0; i < count; i++)
        refresh(requests[i]);
    return real_Startall(count, requests);
}

static struct entry **begin_completion(int count, const MPI_Request *requests)
{
    struct entry **entries = calloc(count > 0 ? (size_t)count : 1, sizeof *entries);
    EXPECT(entries);
    for (int i = 0; requests && i < count; i++)
        entries[i] = take(requests[i]);
    return entries;
}

static int end_completion(int rc, int count, const MPI_Request *requests, struct entry **entries)
{
    for (int i = 0; requests && i < count; i++) {
        struct entry *entry = entries[i];
        if (entry && requests[i] == MPI_REQUEST_NULL) {
            finish(entry->buffers);
            free(entry);
        } else if (entry) {
            if (entry->persistent && is_over(entry->request))
                bounce_upload(entry->buffers.recv);
            put(&held, entry);
        }
    }
    free(entries);
    return end_blocking(rc, (struct buffers){0});
}

#define COMPLETION(name, count, arguments, ...)                                                                        \
    OVERRIDE(name, __VA_ARGS__)                                                                                        \
    {                                                                                                                  \
        struct entry **entries = begin_completion(count, requests);                                                    \
        return end_completion(real_##name arguments, count, requests, entries);                                        \
    }

COMPLETION(Wait, 1, (requests, status), MPI_Request *requests, MPI_Status *status)
COMPLETION(Test, 1, (requests, flag, status), MPI_Request *requests, int *flag, MPI_Status *status)
COMPLETION(Waitall, count, (count, requests, statuses), int count, MPI_Request *requests, MPI_Status *statuses)
COMPLETION(Testall, count, (count, requests, flag, statuses), int count, MPI_Request *requests, int *flag,
           MPI_Status *statuses)
COMPLETION(Waitany, count, (count, requests, index, status), int count, MPI_Request *requests, int *index,
           MPI_Status *status)
COMPLETION(Testany, count, (count, requests, index, flag, status), int count, MPI_Request *requests, int *index,
           int *flag, MPI_Status *status)
COMPLETION(Waitsome, count, (count, requests, done, indices, statuses), int count, MPI_Request *requests, int *done,
           int *indices, MPI_Status *statuses)
COMPLETION(Testsome, count, (count, requests, done, indices, statuses), int count, MPI_Request *requests, int *done,
           int *indices, MPI_Status *statuses)
