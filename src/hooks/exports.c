#include "hooks/exports.h"

#include <stdlib.h>

#include "base/table.h"
#include "hooks/export_log.h"

enum { SWEEP_MIN = 64 };

struct exported {
    CUipcMemHandle handle;
    struct allocation allocation;
    UT_hash_handle hh;
};

static struct exported *exports;

/* Frees are not hooked, so the freed are looked for whenever the table has doubled. */
static void sweep(void)
{
    static unsigned limit = SWEEP_MIN;
    if (HASH_COUNT(exports) < limit)
        return;
    struct exported *entry, *following;
    HASH_ITER (hh, exports, entry, following) {
        if (!allocation_alive(entry->allocation.base, entry->allocation.id)) {
            HASH_DEL(exports, entry); // NOLINT(clang-analyzer-unix.Malloc): it loses track of the table's head
            free(entry);
        }
    }
    limit = 2 * HASH_COUNT(exports) + SWEEP_MIN;
}

static struct exported *find(const CUipcMemHandle *handle)
{
    struct exported *entry;
    HASH_FIND(hh, exports, handle, sizeof *handle, entry);
    return entry;
}

static struct exported *add(const CUipcMemHandle *handle)
{
    sweep();
    struct exported *entry = calloc(1, sizeof *entry);
    if (!entry)
        return NULL;
    entry->handle = *handle;
    HASH_ADD(hh, exports, handle, sizeof *handle, entry);
    if (TABLE_ADDED(entry))
        return entry;
    free(entry);
    return NULL;
}

void exports_add(const CUipcMemHandle *handle, CUdeviceptr address)
{
    struct allocation allocation = allocation_at(address);
    struct exported *entry = find(handle);
    if (!allocation.type || (entry && entry->allocation.id == allocation.id))
        return;
    export_log_add(handle, &allocation);
    if (entry || (entry = add(handle)))
        entry->allocation = allocation;
}

enum export_state exports_find(const CUipcMemHandle *handle, struct allocation *allocation)
{
    const struct exported *entry = find(handle);
    if (!entry)
        return EXPORT_FOREIGN;
    *allocation = entry->allocation;
    return allocation_at(allocation->base).id == allocation->id ? EXPORT_ALIVE : EXPORT_FREED;
}
