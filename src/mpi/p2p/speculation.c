#include "mpi/p2p/speculation.h"

#include "base/tuning.h"
#include "mpi/core/lock.h"
#include "mpi/core/progress.h"
#include "pack/snapshot.h"

/* Counted in sends that have GPU work ahead of them. Buffers whose addresses hash alike share one. */
static struct backoff {
    unsigned left, length;
} backoffs[1 << SPECULATION_BACKOFF_BITS];

static struct backoff *backoff_of(const struct buffer *buffer)
{
    ASSERT(lock_held());
    return &backoffs[(uintptr_t)buffer->contiguous * 0x9e3779b97f4a7c15U >> (64 - SPECULATION_BACKOFF_BITS)];
}

static bool backs_off(const struct buffer *buffer)
{
    lock_take();
    struct backoff *backoff = backoff_of(buffer);
    bool skips = backoff->left > 0;
    backoff->left -= skips;
    lock_drop();
    return skips;
}

/* A failure is left for the next route to meet. */
static bool is_behind_long_work(struct buffer *buffer)
{
    enum status status = buffer_order(buffer);
    uint64_t deadline = clock_now() + SPECULATION_DELAY;
    while (status == STATUS_OK && !fence_passed(&buffer->fence, &status)) {
        if (clock_now() > deadline)
            return true;
        progress_mpi();
    }
    return false;
}

const char *speculation_admit(struct buffer *buffer)
{
    if (!is_behind_long_work(buffer))
        return "";
    if (!snapshot_suits(buffer))
        return "data that was sent ahead of the GPU's work could not be checked by a kernel";
    return backs_off(buffer) ? "data that was sent ahead from this buffer has changed, or could not be checked" : NULL;
}

void speculation_note(const struct buffer *buffer, bool stale)
{
    lock_take();
    struct backoff *backoff = backoff_of(buffer);
    unsigned length = stale ? SPECULATION_SKIPS_GROWTH * (backoff->length + 1) : backoff->length / 2;
    backoff->length = length < SPECULATION_SKIPS_MAX ? length : SPECULATION_SKIPS_MAX;
    backoff->left = stale ? backoff->length : 0;
    lock_drop();
}
