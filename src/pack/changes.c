/*
 * A number that changes usually keeps some of its bytes, so real data has a run of changed bytes for each element. A
 * kernel is given a mark for each byte. A few short runs, or any where the kernel cannot be used, are described as a
 * shape and moved like a datatype.
 */
#include "pack/changes.h"

#include <string.h>

#include "base/tuning.h"
#include "cuda/batch.h"
#include "pack/pack.h"

static const struct kernel kernel = {
#include "changes.ptx.inc"
    , "gpuferry_changes", sizeof(struct changes_argument)};

static size_t next_change(const char *fresh, const char *old, size_t at, size_t end)
{
    if (at < end && fresh[at] != old[at])
        return at;
    while (end - at >= CPU_LINE && memcmp(fresh + at, old + at, CPU_LINE) == 0)
        at += CPU_LINE;
    while (at < end && fresh[at] == old[at])
        at++;
    return at;
}

static bool all_bytes_differ(const char *fresh, const char *old)
{
    const uint64_t ones = UINT64_MAX / UINT8_MAX;
    uint64_t a, b;
    memcpy(&a, fresh, sizeof a);
    memcpy(&b, old, sizeof b);
    return !(((a ^ b) - ones) & ~(a ^ b) & ones << 7);
}

static size_t end_of_run(const char *fresh, const char *old, size_t at, size_t end)
{
    while (end - at >= sizeof(uint64_t) && all_bytes_differ(fresh + at, old + at))
        at += sizeof(uint64_t);
    while (at < end && fresh[at] != old[at])
        at++;
    return at;
}

static bool kernel_pays(const char *fresh, const char *old, size_t bytes)
{
    size_t at = 0, left = CHANGES_FEW_BYTES;
    for (int runs = 0; runs < CHANGES_FEW_RUNS; runs++) {
        size_t first = next_change(fresh, old, at, bytes);
        at = end_of_run(fresh, old, first, bytes - first > left ? first + left + 1 : bytes);
        if (at - first > left)
            return true;
        left -= at - first;
    }
    return at < bytes;
}

static enum status copy_runs(struct cuda_context *cuda, const struct memory *memory, char *device, const char *fresh,
                             const char *old, char *work, size_t bytes)
{
    struct shape shape = {0};
    struct shape_list runs = {0};
    size_t packed = 0;
    for (size_t at = next_change(fresh, old, 0, bytes); at < bytes; at = next_change(fresh, old, at, bytes)) {
        size_t first = at;
        at = end_of_run(fresh, old, first, bytes);
        memcpy(work + packed, fresh + first, at - first);
        packed += at - first;
        shape_append(&shape, &runs, shape_shift(&shape, shape_run(at - first), (int64_t)first));
    }
    if (packed == 0)
        return STATUS_OK;

    struct pack pack = {.range = {&shape, shape_join(&shape, &runs), (uintptr_t)device, 0, packed},
                        .packed = work,
                        .unpacking = true,
                        .cuda = cuda,
                        .memory = memory};
    enum status status = shape_seal(&shape);
    if (status == STATUS_OK)
        status = stream_settle(cuda, pack_move(&pack));
    shape_free(&shape);
    return status;
}

static void mark(unsigned char *marks, const char *fresh, const char *old, size_t bytes)
{
    typedef unsigned char row __attribute__((vector_size(CHANGES_ROW), aligned(1), may_alias));
    size_t at = 0;
    for (; bytes - at >= CHANGES_GROUP; at += CHANGES_GROUP, marks += CHANGES_ROW) {
        row same = {0};
#pragma GCC unroll 8
        for (int i = 0; i < CHANGES_ROWS; i++)
            same |= (row)(((const row *)(fresh + at))[i] == ((const row *)(old + at))[i]) & (unsigned char)(1 << i);
        *(row *)marks = ~same;
    }
    memset(marks, 0, at < bytes ? CHANGES_ROW : 0);
    for (; at < bytes; at++)
        marks[at % CHANGES_ROW] |= (fresh[at] != old[at]) << at / CHANGES_ROW % CHANGES_ROWS;
}

/* False if that would not pay, or cannot be done, as where the host memory is not pinned. */
static bool launch(struct cuda_context *cuda, char *device, const char *fresh, const char *old, char *work,
                   size_t bytes)
{
    if (!kernel_pays(fresh, old, bytes))
        return false;
    struct changes_argument argument = {.to = kernel_address(cuda, device, bytes),
                                        .fresh = kernel_address(cuda, fresh, changes_room(bytes)),
                                        .marks = kernel_address(cuda, work, changes_room(bytes)),
                                        .bytes = bytes};
    if (!argument.to || !argument.fresh || !argument.marks || !kernel_ready(cuda, &kernel))
        return false;
    mark((unsigned char *)work, fresh, old, bytes);
    return batch_launch_behind(cuda, &kernel, bytes / COMPARE_BYTES_PER_THREAD + 1, &argument.ring) == STATUS_OK;
}

enum status changes_upload(struct cuda_context *cuda, const struct memory *memory, char *device, const char *fresh,
                           const char *old, char *work, size_t bytes)
{
    return launch(cuda, device, fresh, old, work, bytes) ? STATUS_OK
                                                         : copy_runs(cuda, memory, device, fresh, old, work, bytes);
}
