#include "mpi/p2p/speculation.h"

#include "base/table.h"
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
    return &backoffs[table_mix(0, (uintptr_t)buffer->contiguous) >> (64 - SPECULATION_BACKOFF_BITS)];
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
const char *speculation_admit(struct buffer *buffer)
{
    enum status status;
    if (progress_await_fence(buffer, clock_now() + SPECULATION_DELAY, &status))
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
