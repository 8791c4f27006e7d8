/*
 * A number that changes usually keeps some of its bytes, so real data has a run of changed bytes for each element. A
 * kernel finds those by itself. A few short runs, or any where the kernel cannot be used, are described as a shape and
 * moved like a datatype.
 */
#include "pack/changes.h"

#include <string.h>

#include "base/tuning.h"
#include "cuda/batch.h"
#include "cuda/kernels/changes.h"
#include "pack/pack.h"

enum { LINE = 64 };

static const struct kernel kernel = {
#include "changes.ptx.inc"
    , "gpuferry_changes", sizeof(struct changes_argument)};

static size_t next_change(const char *fresh, const char *old, size_t at, size_t end)
{
    if (at < end && fresh[at] != old[at])
        return at;
    while (end - at >= LINE && memcmp(fresh + at, old + at, LINE) == 0)
        at += LINE;
    while (at < end && fresh[at] == old[at])
        at++;
    return at;
}

/* A run of changes is scanned a byte at a time, and then packed. */
static bool kernel_pays(const char *fresh, const char *old, size_t bytes)
{
    size_t at = 0, changed = 0;
    for (int runs = 0; runs < CHANGES_FEW_RUNS; runs++)
        for (at = next_change(fresh, old, at, bytes); at < bytes && fresh[at] != old[at]; at++)
            if (++changed > CHANGES_FEW_BYTES)
                return true;
    return at < bytes;
}

enum status changes_copy(struct cuda_context *cuda, const struct memory *memory, char *device, const char *fresh,
                         char *old, size_t bytes)
{
    struct shape shape = {0};
    struct shape_list runs = {0};
    size_t packed = 0;
    for (size_t at = next_change(fresh, old, 0, bytes); at < bytes; at = next_change(fresh, old, at, bytes)) {
        size_t first = at;
        while (at < bytes && fresh[at] != old[at])
            old[packed++] = fresh[at++];
        shape_append(&shape, &runs, shape_shift(&shape, shape_run(at - first), (int64_t)first));
    }
    if (packed == 0)
        return STATUS_OK;

    struct pack pack = {.range = {&shape, shape_join(&shape, &runs), (uintptr_t)device, 0, packed},
                        .packed = old,
                        .unpacking = true,
                        .cuda = cuda,
                        .memory = memory};
    enum status status = shape_seal(&shape);
    if (status == STATUS_OK)
        status = stream_settle(cuda, pack_move(&pack));
    shape_free(&shape);
    return status;
}

bool changes_launch(struct cuda_context *cuda, char *device, const char *fresh, const char *old, size_t bytes)
{
    if (!kernel_pays(fresh, old, bytes))
        return false;
    struct changes_argument argument = {.to = kernel_address(cuda, device, bytes),
                                        .fresh = kernel_address(cuda, fresh, bytes),
                                        .old = kernel_address(cuda, old, bytes),
                                        .bytes = bytes};
    return argument.to && argument.fresh && argument.old && (argument.fresh | argument.old) % sizeof(uint64_t) == 0 &&
           kernel_ready(cuda, &kernel) &&
           batch_launch_behind(cuda, &kernel, bytes / COMPARE_BYTES_PER_THREAD + 1, &argument.ring) == STATUS_OK;
}
