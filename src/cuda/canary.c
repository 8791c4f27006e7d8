/*
 * The owner takes no part in the test, since it may be anywhere by then. So a write is checked by reading it back,
 * which proves something only because reading has been tested first. Copies come before kernels, because a kernel that
 * faults ruins the application's context.
 */
#include "cuda/canary.h"

#include <pthread.h>
#include <stdlib.h>

#include "base/table.h"
#include "base/tuning.h"
#include "cuda/copy.h"
#include "cuda/driver.h"
#include "cuda/idle.h"
#include "cuda/ipc.h"
#include "cuda/pool.h"
#include "cuda/reduce.h"
#include "cuda/scratch.h"

enum { OWNERS_SEED = 1, WORDS = CANARY_BYTES / sizeof(uint64_t) };

static struct canary {
    struct canary *next;
    struct cuda_context *cuda;
    struct memory memory;
    bool filled;
} * canaries;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

static uint64_t pattern_word(uint64_t seed, size_t index)
{
    return table_mix(table_mix(0, seed), index);
}

static enum status write_pattern(struct cuda_context *cuda, void *device, uint64_t seed)
{
    struct pool_block host;
    enum status status = pool_take(cuda, CANARY_BYTES, &host);
    if (status != STATUS_OK)
        return status;
    for (size_t i = 0; i < WORDS; i++)
        ((uint64_t *)host.data)[i] = pattern_word(seed, i);
    status = stream_settle(cuda, copy_bytes(cuda, COPY_UPLOAD, device, host.data, CANARY_BYTES));
    pool_give(&host);
    return status;
}

static enum status compare_pattern(struct cuda_context *cuda, const void *device, uint64_t seed, bool *intact)
{
    struct pool_block host;
    enum status status = pool_take(cuda, CANARY_BYTES, &host);
    if (status != STATUS_OK)
        return status;
    memset(host.data, 0, CANARY_BYTES); /* the block may still hold this very pattern */
    status = stream_settle(cuda, copy_bytes(cuda, COPY_DOWNLOAD, host.data, device, CANARY_BYTES));
    for (size_t i = 0; i < WORDS; i++)
        *intact &= ((const uint64_t *)host.data)[i] == pattern_word(seed, i);
    pool_give(&host);
    return status;
}

static enum status allocate(struct cuda_context *cuda, int places, struct canary **allocated)
{
    struct canary *canary = calloc(1, sizeof *canary);
    if (!canary)
        return status_no_memory("a record of device memory");
    struct context_scope scope;
    CUdeviceptr base = 0;
    enum status status = cuda_enter(cuda, &scope);
    if (status == STATUS_OK) {
        status = DRIVER(cuMemAlloc, &base, (size_t)(1 + places) * CANARY_BYTES);
        context_leave(&scope);
    }
    if (status != STATUS_OK) {
        free(canary);
        return status;
    }
    canary->cuda = cuda;
    canary->memory = (struct memory){.kind = MEMORY_DEVICE, .base = base};
    LL_PREPEND(canaries, canary);
    *allocated = canary;
    return STATUS_OK;
}

enum status canary_export(struct cuda_context *cuda, int places, CUipcMemHandle *handle)
{
    struct canary *canary;
    pthread_mutex_lock(&lock);
    LL_SEARCH_SCALAR(canaries, canary, cuda, cuda);
    enum status status = canary ? STATUS_OK : allocate(cuda, places, &canary);
    if (status == STATUS_OK && !canary->filled)
        canary->filled = (status = write_pattern(cuda, (void *)canary->memory.base, OWNERS_SEED)) == STATUS_OK;
    pthread_mutex_unlock(&lock);
    return status == STATUS_OK ? ipc_export(cuda, &canary->memory, handle) : status;
}

static const struct access {
    const char *name;
    bool by_kernel, writes;
} accesses[] = {
    {"a copy's read", false, false},
    {"a copy's write", false, true},
    {"a kernel's read", true, false},
    {"a kernel's write", true, true},
};

/* A reduction of one source is a copy. */
static enum status cross(struct cuda_context *cuda, bool by_kernel, void *to, const void *from)
{
    struct reduce_argument argument = {
        .reduction = {.op = REDUCE_BIT_OR, .number = REDUCE_UNSIGNED, .width = sizeof(uint64_t)},
        .source_count = 1,
        .target_count = 1,
        .count = WORDS,
        .sources = {(uintptr_t)from},
        .targets = {(uintptr_t)to}};
    return stream_settle(cuda, by_kernel ? reduce_launch(cuda, &argument)
                                         : copy_bytes(cuda, COPY_ON_DEVICE, to, from, CANARY_BYTES));
}

/* Each access starts from a pattern that no earlier one has left anywhere. */
static enum status try_access(struct cuda_context *cuda, const struct access *access, char *own, char *mapped,
                              int place, bool *intact)
{
    uint64_t fresh = clock_now() + (uint64_t)(access - accesses);
    char *to = access->writes ? mapped + (size_t)(1 + place) * CANARY_BYTES : own;
    enum status status = write_pattern(cuda, own, fresh);
    if (status == STATUS_OK)
        status = cross(cuda, access->by_kernel, to, access->writes ? own : mapped);
    return status == STATUS_OK ? compare_pattern(cuda, to, access->writes ? fresh : OWNERS_SEED, intact) : status;
}

static enum status try_accesses(struct cuda_context *cuda, char *mapped, int place, const char **damage)
{
    struct scratch own;
    enum status status = scratch_take(cuda, CANARY_BYTES, &own);
    bool intact = true;
    for (size_t i = 0; i < sizeof accesses / sizeof *accesses && status == STATUS_OK && intact; i++) {
        status = try_access(cuda, &accesses[i], own.data, mapped, place, &intact);
        *damage = intact ? NULL : accesses[i].name;
    }
    scratch_give(&own);
    return status;
}

enum status canary_test(struct cuda_context *cuda, const CUipcMemHandle *handle, int place, const char **damage)
{
    if (!reduce_has_kernel(cuda))
        return status_fail(STATUS_UNSUPPORTED, "", "the kernel that tests a pair of GPUs is not loaded");
    void *mapped;
    enum status status = ipc_open(cuda, handle, &mapped);
    if (status != STATUS_OK)
        return status;
    status = try_accesses(cuda, mapped, place, damage);
    /* If another thread has launched work meanwhile, this little stays mapped. */
    if (cuda_pause(cuda)) {
        ipc_close(cuda, mapped);
        cuda_resume();
    }
    return status;
}
