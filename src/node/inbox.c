#include "node/inbox.h"

#include <stdlib.h>

#include "base/table.h"
#include "base/tuning.h"
#include "node/record.h"
#include "node/segment.h"

/* The queue is kept in private memory, and remembers what each record was when it came: its state may change. */
struct item {
    struct record *record;
    bool pull;
    struct item *prev, *next;
};

struct queue {
    struct envelope envelope;
    struct item *items, *spare;
    size_t pulls;
    struct queue *prev, *next; /* among those with pulls, or the empty ones */
    UT_hash_handle hh;
};

static struct queue *queues;
static struct queue *awaited;

/* The latest empty queues stay in the table, as a solver's next step needs the same. Each keeps an item for that. */
static struct queue *emptied;
static size_t emptied_count;

/* Records for whose queues there was no memory, oldest first. They are newer than any in a queue. */
static _Atomic uint32_t unqueued;

/* Some record is missing, so no message can be told from a token any more. */
static bool damaged;

static struct queue *find(const struct envelope *envelope)
{
    struct queue *queue;
    HASH_FIND(hh, queues, envelope, sizeof *envelope, queue);
    return queue;
}

static bool enqueue(struct record *record)
{
    struct envelope envelope = record->envelope;
    struct queue *queue = find(&envelope);
    struct item *item = queue && queue->spare ? queue->spare : malloc(sizeof *item);
    if (item && !queue && (queue = calloc(1, sizeof *queue))) {
        queue->envelope = envelope;
        HASH_ADD(hh, queues, envelope, sizeof envelope, queue);
        if (!TABLE_ADDED(queue)) {
            free(queue);
            queue = NULL;
        }
    }
    if (!item || !queue) {
        free(item);
        return false;
    }
    if (item == queue->spare) {
        DL_DELETE(emptied, queue);
        emptied_count--;
        queue->spare = NULL;
    }
    *item = (struct item){.record = record, .pull = record->state == RECORD_PULLABLE};
    DL_APPEND(queue->items, item);
    if (item->pull && queue->pulls++ == 0)
        DL_APPEND(awaited, queue);
    return true;
}

static uint32_t oldest_first(uint32_t newest)
{
    uint32_t reversed = 0;
    while (newest) {
        struct record *record = record_at(newest);
        if (!record || !record_is_intact(record)) {
            damaged = true;
            return 0;
        }
        uint32_t older = record->next;
        atomic_store_explicit(&record->next, reversed, memory_order_relaxed);
        reversed = newest;
        newest = older;
    }
    return reversed;
}

/* The link to the first unqueued record with this envelope, or else the list's end. No record has the envelope NULL. */
static _Atomic uint32_t *find_unqueued(_Atomic uint32_t *link, const struct envelope *envelope)
{
    for (struct record *record; (record = record_at(*link)); link = &record->next)
        if (envelope && memcmp(&record->envelope, envelope, sizeof *envelope) == 0)
            break;
    return link;
}

void inbox_collect(void)
{
    _Atomic uint32_t *inbox = &segment_own_area()->inbox;
    if (atomic_load(inbox))
        atomic_store_explicit(find_unqueued(&unqueued, NULL), oldest_first(atomic_exchange(inbox, 0)),
                              memory_order_relaxed);
    for (struct record *record; (record = record_at(unqueued)) && enqueue(record);)
        atomic_store_explicit(&unqueued, record->next, memory_order_relaxed);
}

static void keep_emptied(size_t most)
{
    for (; queues && emptied && emptied_count > most; emptied_count--) {
        struct queue *oldest = emptied;
        DL_DELETE(emptied, oldest);
        HASH_DEL(queues, oldest);
        free(oldest->spare);
        free(oldest);
    }
}

static void dequeue(struct queue *queue)
{
    struct item *item = queue->items;
    DL_DELETE(queue->items, item);
    if (item->pull && --queue->pulls == 0)
        DL_DELETE(awaited, queue);
    if (queue->items) {
        free(item);
        return;
    }
    queue->spare = item;
    DL_APPEND(emptied, queue);
    emptied_count++;
    keep_emptied(INBOX_EMPTY_QUEUES);
}

bool inbox_has_token(const struct envelope *envelope)
{
    const struct queue *queue = find(envelope);
    return (queue && queue->items) || (unqueued && *find_unqueued(&unqueued, envelope));
}

struct record *inbox_first(const struct envelope *envelope, bool take)
{
    while (!damaged) {
        struct queue *queue = find(envelope);
        const struct item *item = queue ? queue->items : NULL;
        _Atomic uint32_t *link = item ? &unqueued : find_unqueued(&unqueued, envelope);
        struct record *record = item ? item->record : record_at(*link);
        if (!record)
            return NULL;
        bool withdrawn = record->state == RECORD_WITHDRAWN;
        if ((take || withdrawn) && item)
            dequeue(queue);
        else if (take || withdrawn)
            *link = record->next;
        if (!withdrawn)
            return record;
        record_return(record);
    }
    return &record_lost;
}

bool inbox_next_awaited(struct envelope *envelope)
{
    struct queue *queue = awaited;
    if (!queue)
        return false;
    DL_DELETE(awaited, queue);
    DL_APPEND(awaited, queue);
    *envelope = queue->envelope;
    return true;
}

bool inbox_has_ready_pull(void)
{
    inbox_collect();
    return awaited && record_is_ready(awaited->items->record, 1);
}

size_t inbox_close(void)
{
    size_t count = 0;
    inbox_collect();
    for (const struct queue *queue = queues; queue; queue = queue->hh.next)
        for (const struct item *item = queue->items; item; item = item->next)
            count += item->record->state != RECORD_WITHDRAWN;
    keep_emptied(0);
    return count;
}
