/*
 * The driver tells of a copy's end microseconds after its data has come. So a few bytes are filled in beforehand, and
 * watched. A copy engine writes each byte once, so it is over when all have changed. A byte of data that equals the
 * filler only leaves the answer to the driver.
 */
#include "cuda/ordered_download.h"

#include <string.h>

#include "base/clock.h"
#include "base/settings.h"
#include "base/tuning.h"
#include "cuda/driver.h"
#include "cuda/fence.h"
#include "cuda/kernel.h"

/* Not a byte that small integers and round floating-point numbers are made of. */
enum { FILLER = 0xa7 };

bool ordered_download_is_possible(const struct context_scope *scope)
{
    const struct settings *settings = settings_get();
    int capturing = 0;
    return settings->sync == SYNC_DEFAULT_STREAM && !settings->check && !scope->pushed &&
           driver.cuStreamIsCapturing(CU_STREAM_PER_THREAD, &capturing) == CUDA_SUCCESS && !capturing;
}

bool ordered_download_begin(void *to, const void *from, size_t bytes, enum status *status)
{
    CUresult result = driver.cuMemcpyDtoHAsync(to, (uintptr_t)from, bytes, CU_STREAM_PER_THREAD);
    if (fence_lacks_own_stream(result))
        return false;
    *status = driver_check("cuMemcpyDtoHAsync", result);
    return true;
}

/*
 * Only from cuMemAlloc memory to pinned memory is the copy surely a copy engine's. On some GPUs the CPU may touch
 * managed memory only after the driver has seen a kernel end.
 */
size_t ordered_download_watch(struct cuda_context *cuda, void *to, const struct memory *source, size_t bytes)
{
    if (bytes > WATCHED_DOWNLOAD_MAX || source->kind != MEMORY_DEVICE ||
        !cuda_identity(cuda)->concurrent_managed_access || !kernel_address(cuda, to, bytes))
        return 0;
    memset(to, FILLER, bytes);
    return bytes;
}

static enum status synchronize(struct cuda_context *cuda)
{
    enum status status = DRIVER(cuStreamSynchronize, CU_STREAM_PER_THREAD);
    if (status == STATUS_OK)
        fence_note_download(cuda);
    else
        driver.cuStreamSynchronize(CU_STREAM_PER_THREAD); /* the memory is reused after a failure too */
    return status;
}

static size_t count_changed(const unsigned char *to, size_t bytes)
{
    size_t changed = 0;
    for (size_t at = 0; at < bytes; at++)
        changed += __atomic_load_n(&to[at], __ATOMIC_ACQUIRE) != FILLER;
    return changed;
}

/* The data mostly comes in the middle of a count, so there is one more. */
static bool is_seen_to_arrive(const unsigned char *to, size_t bytes)
{
    uint64_t deadline = clock_now() + DOORBELL_WATCH;
    while (count_changed(to, bytes) == 0)
        if (clock_now() > deadline)
            return false;
    return count_changed(to, bytes) == bytes;
}

enum status ordered_download_end(struct cuda_context *cuda, const void *to, size_t watched)
{
    if (!watched || !is_seen_to_arrive(to, watched))
        return synchronize(cuda);
    fence_note_download(cuda);
    return STATUS_OK;
}
