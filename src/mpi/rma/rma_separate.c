/*
 * Nothing tells the shim which bytes a kernel or a remote rank wrote, so each side is compared with a shadow. Only
 * bytes that differ from it are ever written to the other side: peers may be updating their neighbours in the public
 * copy during the merge, and a kernel on another stream those on the device. An update that is caught half done leaves
 * its other half different from the shadow, for the next merge. Digests spare the comparison on the device's side, and
 * marks on the peers'.
 */
#include "mpi/rma/rma_separate.h"

#include <errno.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/report.h"
#include "base/tuning.h"
#include "cuda/pool.h"
#include "pack/changes.h"

#define LINE ((size_t)256)
#define NO_CONFLICT SIZE_MAX

static size_t least(size_t a, size_t b)
{
    return a < b ? a : b;
}

static enum status download(struct rma_separate *copy, size_t first, size_t bytes, char *host)
{
    enum status status = buffer_pack(&copy->device, first, bytes, host, PACKED_ON_HOST);
    return status == STATUS_OK ? buffer_finish(&copy->device) : status;
}

/*
 * Aligned even if the application's memory is not: MPICH 4.0 over UCX rounds a window's base down to 16 bytes. All of
 * it is touched, and merges stream through it, so it may as well have huge pages.
 */
static char *allocate(size_t bytes)
{
    void *memory = NULL;
    int saved_errno = errno;
    if (posix_memalign(&memory, (size_t)sysconf(_SC_PAGESIZE), bytes) == 0 && bytes >= HUGE_PAGE)
        madvise(memory, bytes, MADV_HUGEPAGE);
    errno = saved_errno;
    return memory;
}

enum status rma_separate_open(struct buffer *device, size_t room, struct rma_separate *copy)
{
    char *memory = allocate(device->bytes + room);
    *copy = (struct rma_separate){.device = *device, .shadow = allocate(device->bytes)};
    enum status status = memory && copy->shadow ? download(copy, 0, device->bytes, copy->shadow)
                                                : status_no_memory("the host copy of a window");
    if (status != STATUS_OK) {
        free(memory);
        free(copy->shadow);
        *device = copy->device;
        *copy = (struct rma_separate){0};
        return status;
    }
    copy->exposed = memcpy(memory, copy->shadow, device->bytes);
    memset(copy->exposed + device->bytes, 0, copy->room = room);
    return STATUS_OK;
}

void rma_separate_close(struct rma_separate *copy)
{
    if (!copy->exposed)
        return;
    free(copy->exposed);
    free(copy->shadow);
    digests_close(&copy->digests);
    buffer_close(&copy->device);
    *copy = (struct rma_separate){0};
}

bool rma_separate_backed(const struct rma_separate *copy)
{
    struct memory now;
    pointer_describe(copy->device.contiguous, &now);
    return now.kind == MEMORY_UNKNOWN || (memory_on_device(&now) && now.id == copy->device.memory.id);
}

bool rma_separate_ahead(const struct rma_separate *copy)
{
    return memcmp(copy->exposed, copy->shadow, copy->device.bytes) != 0;
}

/* Without a branch, which the bytes of real numbers would make unpredictable. */
static void store_changes(char *exposed, const char *local, const char *shadow, size_t bytes)
{
    char discarded[LINE];
    volatile char *const destinations[] = {discarded, exposed};
    for (size_t i = 0; i < bytes; i++)
        destinations[local[i] != shadow[i]][i] = local[i];
}

/* For a line that peers have updated too. Returns the first byte in conflict, or `bytes`. */
static size_t store_around_updates(volatile char *exposed, const char *local, const char *shadow, size_t bytes)
{
    size_t conflict = bytes;
    for (size_t i = 0; i < bytes; i++) {
        char remote = exposed[i];
        if (local[i] == shadow[i] || local[i] == remote)
            continue;
        if (remote == shadow[i])
            exposed[i] = local[i];
        else
            conflict = least(conflict, i);
    }
    return conflict;
}

/* `local` holds the device's bytes from `first` on. Afterwards the shadow equals it. */
static void publish(struct rma_separate *copy, size_t first, size_t bytes, const char *local, size_t *conflict)
{
    for (size_t at = first; at < first + bytes; at += LINE) {
        const char *line = local + (at - first);
        char *exposed = copy->exposed + at, *shadow = copy->shadow + at;
        size_t length = least(LINE, first + bytes - at), clash = length;
        if (memcmp(line, shadow, length) == 0)
            continue;
        if (memcmp(exposed, shadow, length) == 0)
            store_changes(exposed, line, shadow, length);
        else
            clash = store_around_updates(exposed, line, shadow, length);
        if (clash < length)
            *conflict = least(*conflict, at + clash);
        memcpy(shadow, line, length);
    }
}

/*
 * `fresh` is room for a still picture of the public copy. The kernel for one piece runs while the next is prepared.
 * The shadow takes only what has reached the device.
 */
static enum status refresh(struct rma_separate *copy, size_t first, size_t bytes, char *fresh, char *work)
{
    const struct buffer *device = &copy->device;
    enum status status = STATUS_OK;
    size_t queued = 0;
    while (queued < bytes && status == STATUS_OK) {
        size_t at = first + queued, length = least(RMA_UPDATE_PIECE, bytes - queued);
        memcpy(fresh + queued, copy->exposed + at, length);
        status = changes_upload(device->cuda, &device->memory, device->contiguous + at, fresh + queued,
                                copy->shadow + at, work + queued, length);
        queued += status == STATUS_OK ? length : 0;
    }
    enum status finished = stream_finish(device->cuda);
    if (finished == STATUS_OK)
        digests_store(&copy->digests, device, copy->shadow, first, fresh, queued);
    return status == STATUS_OK ? finished : status;
}

static enum status publish_stores(struct rma_separate *copy, size_t first, size_t bytes, char *local, size_t *conflict)
{
    enum status status = download(copy, first, bytes, local);
    if (status == STATUS_OK) {
        digests_outdate(&copy->digests, first, bytes);
        publish(copy, first, bytes, local, conflict);
    }
    return status;
}

/* What may have happened to some bytes since they were last merged. */
enum { STORED = 1, UPDATED = 2 };

static enum status merge_chunk(struct rma_separate *copy, enum merge merge, unsigned suspected, size_t first,
                               size_t bytes, size_t *conflict)
{
    bool updated = suspected & UPDATED && memcmp(copy->exposed + first, copy->shadow + first, bytes) != 0;
    if (!updated && !(suspected & STORED))
        return STATUS_OK;

    uint64_t start = report_start();
    size_t room = changes_room(bytes);
    struct pool_block block;
    enum status status =
        merge == MERGE_COMPLETE || merge == MERGE_UPDATES ? STATUS_OK : buffer_await_application(&copy->device);
    if (status != STATUS_OK || (status = pool_take(copy->device.cuda, updated ? 2 * room : room, &block)) != STATUS_OK)
        return status;
    if (merge != MERGE_UPDATES)
        status = publish_stores(copy, first, bytes, block.data, conflict);
    if (status == STATUS_OK && updated)
        status = refresh(copy, first, bytes, block.data, block.data + room);
    pool_give(&block);
    report_transfer(buffer_account(&copy->device), REPORT_STAGED, bytes, start);
    return status;
}

static enum status check_backing(const struct rma_separate *copy)
{
    return rma_separate_backed(copy)
               ? STATUS_OK
               : status_fail(STATUS_BAD_BUFFER, "Free a window before its memory.",
                             "the window's device memory at %p has been freed", (void *)copy->device.contiguous);
}

static enum status explain_conflict(size_t conflict)
{
    if (conflict == NO_CONFLICT)
        return STATUS_OK;
    return status_fail(STATUS_UNSUPPORTED,
                       "A window on device memory is MPI_WIN_SEPARATE: its owner must call MPI_Win_sync or another "
                       "synchronisation between a local store and a remote update of the same place.",
                       "byte %zu of the window was changed both on the device and by a one-sided operation", conflict);
}

enum status rma_separate_merge(struct rma_separate *copy, enum merge merge, size_t first, size_t end,
                               struct account *account)
{
    size_t conflict = NO_CONFLICT;
    buffer_charge(&copy->device, account);
    enum status status = check_backing(copy);
    for (; first < end && status == STATUS_OK; first += RMA_PIECE)
        status = merge_chunk(copy, merge, merge == MERGE_BOTH ? STORED | UPDATED : UPDATED, first,
                             least(RMA_PIECE, end - first), &conflict);
    buffer_charge(&copy->device, NULL);
    return status == STATUS_OK ? explain_conflict(conflict) : status;
}

struct suspicion {
    const struct rma_marks *marks;
    bool in_fence;
    const struct digests *digests; /* NULL if they were not compared */
    bool publishes;
};

static unsigned suspect(const struct suspicion *suspicion, size_t offset)
{
    bool stored = suspicion->publishes && (!suspicion->digests || digests_differ(suspicion->digests, offset));
    return (stored ? STORED : 0) |
           (!suspicion->marks || rma_marks_cover(suspicion->marks, suspicion->in_fence, offset) ? UPDATED : 0);
}

enum status rma_separate_merge_changes(struct rma_separate *copy, enum merge merge, const struct rma_marks *marks,
                                       bool in_fence, struct account *account)
{
    buffer_charge(&copy->device, account);
    struct suspicion suspicion = {in_fence || rma_marks_have_footprint(marks) ? marks : NULL, in_fence, NULL,
                                  merge == MERGE_BOTH};
    size_t conflict = NO_CONFLICT, end = copy->device.bytes;
    enum status status = check_backing(copy);
    if (status == STATUS_OK && suspicion.publishes && (status = buffer_await_application(&copy->device)) == STATUS_OK &&
        digests_compare(&copy->digests, &copy->device, copy->shadow))
        suspicion.digests = &copy->digests;
    for (size_t first = 0, next; first < end && status == STATUS_OK; first = next) {
        unsigned suspected = suspect(&suspicion, first);
        for (next = first + DIGEST_GRANULE;
             next < least(end, first + RMA_PIECE) && suspect(&suspicion, next) == suspected;)
            next += DIGEST_GRANULE;
        status = merge_chunk(copy, merge, suspected, first, least(next, end) - first, &conflict);
    }
    buffer_charge(&copy->device, NULL);
    return status == STATUS_OK ? explain_conflict(conflict) : status;
}
