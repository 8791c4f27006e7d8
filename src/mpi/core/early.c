/*
 * A request is known to have completed when a call has set its handle to null. By then another thread may have been
 * given that handle for a new request, so an entry can be stale for a moment. It is still right to drop it, but the
 * status may be another request's, and so is believed only if no other call was under way.
 */
#include "mpi/core/early.h"

#include <stdlib.h>

#include "mpi/core/lock.h"
#include "mpi/datatype/bytes.h"

struct entry {
    MPI_Request handle;
    uint64_t serial;
    struct early early;
    UT_hash_handle hh;
};

atomic_size_t early_count;

static struct entry *table;
static uint64_t next_serial;
static int watches;

bool early_begin(struct early *early, MPI_Comm handle, int source, int tag, bool no_room)
{
    struct communicator *comm = comm_find(handle);
    *early = (struct early){.source = source, .tag = tag, .no_room = no_room};
    if (!comm_is_near(comm, source))
        return true;
    if (handover_is_awake())
        return false;
    lock_take();
    if (!handover_is_awake()) {
        comm_retain(early->comm = comm);
        handover_block(comm, tag);
    }
    lock_drop();
    return early->comm != NULL;
}

void early_end(const struct early *early, bool took, const MPI_Status *status)
{
    if (!early->comm)
        return;
    bool told = status && status != MPI_STATUS_IGNORE && !early->lacks_status;
    lock_take();
    if (took && (told ? bytes_none_in(status) : early->no_room))
        handover_note_empty_seen(early->comm, told ? status->MPI_SOURCE : early->source,
                                 told ? status->MPI_TAG : early->tag);
    handover_unblock(early->comm, early->tag);
    lock_drop();
    comm_release(early->comm);
}

static struct entry *find(MPI_Request handle)
{
    struct entry *entry;
    HASH_FIND(hh, table, &handle, sizeof handle, entry);
    return entry;
}

static void drop(struct entry *entry)
{
    HASH_DEL(table, entry);
    atomic_store_explicit(&early_count, HASH_COUNT(table), memory_order_relaxed);
    free(entry);
}

static void complete(struct entry *entry, bool took, const MPI_Status *status)
{
    struct early early = entry->early;
    drop(entry);
    early_end(&early, took, status);
}

/* Its class stays blocked for as long as the communicator lasts. */
int early_persistent(const struct early *early, int rc)
{
    if (rc == MPI_SUCCESS)
        comm_release(early->comm);
    else
        early_end(early, false, NULL);
    return rc;
}

int early_pending(const struct early *early, int rc, const MPI_Request *handle)
{
    struct entry *entry = early->comm && rc == MPI_SUCCESS ? malloc(sizeof *entry) : NULL;
    if (!entry)
        return early_persistent(early, rc);
    lock_take();
    struct entry *stale = find(*handle);
    if (stale)
        complete(stale, false, NULL);
    *entry = (struct entry){.handle = *handle, .serial = next_serial++, .early = *early};
    HASH_ADD(hh, table, handle, sizeof entry->handle, entry);
    atomic_store_explicit(&early_count, HASH_COUNT(table), memory_order_relaxed);
    bool added = TABLE_ADDED(entry);
    lock_drop();
    if (added)
        return rc;
    free(entry);
    return early_persistent(early, rc);
}

void early_cancel(const MPI_Request *handle)
{
    lock_take();
    struct entry *entry = handle ? find(*handle) : NULL;
    if (entry)
        entry->early.no_room = false;
    lock_drop();
}

void early_free(const MPI_Request *handle)
{
    lock_take();
    struct entry *entry = handle ? find(*handle) : NULL;
    struct communicator *comm = entry ? entry->early.comm : NULL;
    if (entry)
        drop(entry);
    lock_drop();
    comm_release(comm);
}

/* Without a copy of the handles the entries go stale, so from then on no status is believed. */
void early_watch(struct early_watch *watch, int count, const MPI_Request *handles)
{
    watch->count = handles && count > 0 ? count : 0;
    watch->handles = handles;
    watch->before = watch->count > EARLY_FEW ? malloc((size_t)count * sizeof(MPI_Request)) : watch->few;
    if (!watch->before)
        watch->count = 0;
    if (watch->count)
        memcpy(watch->before, handles, (size_t)count * sizeof(MPI_Request));
    lock_take();
    watch->next_serial = next_serial;
    watch->alone = watches++ == 0;
    lock_drop();
}

void early_check(const struct early_watch *watch, int index, bool succeeded, const MPI_Status *status)
{
    if (index < 0 || index >= watch->count || watch->handles[index] != MPI_REQUEST_NULL ||
        watch->before[index] == MPI_REQUEST_NULL)
        return;
    lock_take();
    struct entry *entry = find(watch->before[index]);
    if (entry && entry->serial < watch->next_serial)
        complete(entry, succeeded && watch->alone, status);
    lock_drop();
}

void early_unwatch(struct early_watch *watch)
{
    lock_take();
    watches -= watch->before != NULL;
    lock_drop();
    if (watch->before != watch->few)
        free(watch->before);
}
