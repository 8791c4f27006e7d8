#include "pack/snapshot.h"

#include "base/assertion.h"
#include "base/tuning.h"
#include "cuda/copy.h"
#include "cuda/kernels/compare.h"
#include "cuda/submission.h"

static const struct kernel kernel = {
#include "compare.ptx.inc"
    , "gpuferry_compare", sizeof(struct compare_argument)};

/* Without concurrent access, a kernel would bar the CPU from all managed memory. */
bool snapshot_suits(const struct buffer *buffer)
{
    return (uintptr_t)buffer->contiguous % sizeof(uint32_t) == 0 && cuda_exclusive(buffer->cuda) &&
           cuda_identity(buffer->cuda)->concurrent_managed_access && fence_can_follow_every_stream() &&
           kernel_ready(buffer->cuda, &kernel);
}

static uint64_t address_of_result(const struct snapshot *snapshot)
{
    return kernel_address(snapshot->buffer->cuda, snapshot->differs.data, 1);
}

bool snapshot_open(struct snapshot *snapshot, struct buffer *buffer, size_t bytes)
{
    *snapshot = (struct snapshot){.buffer = buffer};
    if (pool_take(buffer->cuda, 1, &snapshot->differs) != STATUS_OK || !address_of_result(snapshot) ||
        scratch_take(buffer->cuda, bytes, &snapshot->copy) != STATUS_OK) {
        snapshot_close(snapshot);
        return false;
    }
    *snapshot->differs.data = false;
    return true;
}

/* The transfer does not depend on the upload, so a failure only makes the snapshot stale. */
enum status snapshot_download(struct snapshot *snapshot, char *host, size_t bytes, uint64_t *ticket)
{
    const struct buffer *buffer = snapshot->buffer;
    size_t offset = snapshot->bytes;
    ASSERT(snapshot->state == SNAPSHOT_GROWING && offset + bytes <= buffer->bytes);
    snapshot->bytes += bytes;
    enum status status = copy_bytes(buffer->cuda, COPY_DOWNLOAD, host, buffer->contiguous + offset, bytes);
    if (status != STATUS_OK)
        return status;
    *ticket = stream_mark(buffer->cuda);
    if (copy_bytes(buffer->cuda, COPY_UPLOAD, snapshot->copy.data + offset, host, bytes) != STATUS_OK)
        *snapshot->differs.data = true;
    return STATUS_OK;
}

static bool launch(const struct snapshot *snapshot)
{
    struct cuda_context *cuda = snapshot->buffer->cuda;
    struct compare_argument argument = {.first = (uintptr_t)snapshot->buffer->contiguous,
                                        .second = (uintptr_t)snapshot->copy.data,
                                        .bytes = snapshot->bytes,
                                        .differs = address_of_result(snapshot)};
    return argument.differs && cuda_exclusive(cuda) && submissions_begun() == snapshot->submissions &&
           batch_launch_behind(cuda, &kernel, snapshot->bytes / COMPARE_BYTES_PER_THREAD + 1, &argument.ring) ==
               STATUS_OK;
}

static void await_stream(struct snapshot *snapshot, bool launched)
{
    if (!launched)
        *snapshot->differs.data = true;
    fence_clear(&snapshot->all_work);
    snapshot->ticket = buffer_ticket(snapshot->buffer);
    snapshot->state = SNAPSHOT_COMPARING;
}

/* Work on another stream may leave the kernel no cores, and may be waiting for this very transfer. */
bool snapshot_check(struct snapshot *snapshot, bool *stale, enum status *status)
{
    ASSERT(!snapshot->buffer->unordered && !snapshot->buffer->fence.events);
    if (snapshot->state == SNAPSHOT_GROWING) {
        snapshot->submissions = submissions_ended();
        snapshot->deadline = clock_now() + COMPARE_PATIENCE + snapshot->bytes / COMPARE_BYTES_PER_NANOSECOND;
        snapshot->state = SNAPSHOT_AWAITING_IDLE;
        if (!fence_add_every_stream(&snapshot->all_work, snapshot->buffer->cuda))
            await_stream(snapshot, false);
    } else if (snapshot->state == SNAPSHOT_AWAITING_IDLE) {
        bool overdue = clock_now() > snapshot->deadline, idle = fence_passed(&snapshot->all_work, status);
        if (idle || overdue)
            await_stream(snapshot, idle && *status == STATUS_OK && launch(snapshot));
    } else if (buffer_reached(snapshot->buffer, snapshot->ticket, status)) {
        *stale = *snapshot->differs.data;
        snapshot->state = SNAPSHOT_CHECKED;
    }
    return snapshot->state == SNAPSHOT_CHECKED;
}

void snapshot_close(struct snapshot *snapshot)
{
    if (snapshot->bytes && snapshot->state != SNAPSHOT_CHECKED)
        buffer_abandon(snapshot->buffer);
    fence_clear(&snapshot->all_work);
    scratch_give(&snapshot->copy);
    pool_give(&snapshot->differs);
    *snapshot = (struct snapshot){0};
}
