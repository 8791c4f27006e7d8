/* The known digests are made from host memory, and never from the device's, which may change while it is downloaded. */
#include "pack/digests.h"

#include <stdlib.h>
#include <sys/random.h>

#include "base/tuning.h"
#include "cuda/idle.h"

#define DIGEST_BYTES (DIGEST_WORDS * sizeof(uint64_t))

static const struct kernel kernel = {
#include "digest.ptx.inc"
    , "gpuferry_digest", sizeof(struct digest_argument)};

static size_t known_bytes(size_t granules)
{
    return granules * DIGEST_COLUMNS * DIGEST_BYTES;
}

static bool open_digests(struct digests *digests, const struct buffer *device)
{
    size_t granules = device->bytes / DIGEST_GRANULE;
    struct digest_argument *argument = digests->argument = malloc(sizeof *argument);
    if (!argument || getrandom(argument->key, sizeof argument->key, GRND_NONBLOCK) != sizeof argument->key ||
        pool_take(device->cuda, known_bytes(granules) + 2 * granules, &digests->block) != STATUS_OK) {
        digests_close(digests);
        return false;
    }
    digests->granules = granules;
    digests->changed = (uint8_t *)digests->block.data + known_bytes(granules);
    digests->outdated = memset(digests->changed + granules, 1, granules);
    return true;
}

/* A whole column would not stay in the CPU's first cache until its neighbour is read. */
static void renew(struct digests *digests, const char *copy, size_t granule)
{
    enum { ROWS = DIGEST_ROWS / 4 };
    uint64_t *known = memset(digests->block.data + known_bytes(granule), 0, known_bytes(1));
    for (uint32_t row = 0; row < DIGEST_ROWS; row += ROWS)
        for (uint32_t column = 0; column < DIGEST_COLUMNS; column++)
            digest_rows((const uint64_t *)(copy + granule * DIGEST_GRANULE), column, row, ROWS, digests->argument,
                        known + (size_t)column * DIGEST_WORDS);
    digests->outdated[granule] = 0;
}

/*
 * A download needs no cores, so it gets past the application's kernels. Unlike a kernel, it leaves managed pages where
 * they are, bars the CPU from none, and survives a hole in virtual memory.
 */
static bool kernel_suits(const struct buffer *device)
{
    uintptr_t start = (uintptr_t)device->contiguous;
    return device->bytes >= DIGESTS_MIN && start % sizeof(uint64_t) == 0 && device->memory.kind != MEMORY_MANAGED &&
           cuda_identity(device->cuda)->concurrent_managed_access && !pointer_is_virtual(&device->memory, start) &&
           cuda_idle_but_for_shim(device->cuda) && kernel_ready(device->cuda, &kernel);
}

static enum status launch(struct cuda_context *cuda, struct digest_argument *argument)
{
    return batch_launch_behind(cuda, &kernel, argument->granules * DIGEST_COLUMNS, &argument->ring);
}

bool digests_compare(struct digests *digests, const struct buffer *device, const char *copy)
{
    if (!kernel_suits(device) || (!digests->argument && !open_digests(digests, device)))
        return false;
    struct digest_argument *argument = digests->argument;
    size_t granules = argument->granules = digests->granules;
    argument->data = kernel_address(device->cuda, device->contiguous, granules * DIGEST_GRANULE);
    argument->known = kernel_address(device->cuda, digests->block.data, known_bytes(granules) + granules);
    argument->changed = argument->known + known_bytes(granules);
    if (!argument->data || !argument->known) {
        digests_close(digests); /* another block may be pinned */
        return false;
    }
    for (size_t granule = 0; granule < granules; granule++)
        if (digests->outdated[granule])
            renew(digests, copy, granule);
    memset(digests->changed, 0, granules);
    return stream_settle(device->cuda, launch(device->cuda, argument)) == STATUS_OK;
}

void digests_outdate(struct digests *digests, size_t offset, size_t bytes)
{
    for (size_t granule = offset / DIGEST_GRANULE;
         granule < digests->granules && granule * DIGEST_GRANULE < offset + bytes; granule++)
        digests->outdated[granule] = 1;
}

/* On a GPU that is shared, the kernel might wait for another rank's time slice. */
static bool launch_renewal(struct digests *digests, const struct buffer *device, size_t first, size_t granules,
                           const char *values)
{
    struct digest_argument *argument = digests->argument;
    if (granules < DIGESTS_RENEWAL_MIN || (uintptr_t)values % sizeof(uint64_t) != 0 || !cuda_exclusive(device->cuda) ||
        !kernel_suits(device))
        return false;
    argument->data = kernel_address(device->cuda, values, granules * DIGEST_GRANULE);
    argument->known = kernel_address(device->cuda, digests->block.data + known_bytes(first), known_bytes(granules));
    argument->changed = 0;
    argument->granules = granules;
    return argument->data && argument->known && launch(device->cuda, argument) == STATUS_OK;
}

/* The CPU copies while the kernel digests. */
static bool store_beside_kernel(struct digests *digests, const struct buffer *device, char *copy, size_t offset,
                                const char *values, size_t bytes)
{
    size_t first = (offset + DIGEST_GRANULE - 1) / DIGEST_GRANULE, end = (offset + bytes) / DIGEST_GRANULE;
    if (first >= end ||
        !launch_renewal(digests, device, first, end - first, values + (first * DIGEST_GRANULE - offset)))
        return false;
    memcpy(copy + offset, values, bytes);
    if (stream_finish(device->cuda) != STATUS_OK)
        return false;
    memset(digests->outdated + first, 0, end - first);
    return true;
}

void digests_store(struct digests *digests, const struct buffer *device, char *copy, size_t offset, const char *values,
                   size_t bytes)
{
    digests_outdate(digests, offset, bytes);
    if (digests->argument && store_beside_kernel(digests, device, copy, offset, values, bytes))
        return;
    for (size_t at = offset, end = offset + bytes, length; at < end; at += length) {
        length = DIGEST_GRANULE - at % DIGEST_GRANULE;
        length = length < end - at ? length : end - at;
        memcpy(copy + at, values + (at - offset), length);
        if (digests->argument && length == DIGEST_GRANULE)
            renew(digests, copy, at / DIGEST_GRANULE);
    }
}

void digests_close(struct digests *digests)
{
    pool_give(&digests->block);
    free(digests->argument);
    *digests = (struct digests){0};
}
