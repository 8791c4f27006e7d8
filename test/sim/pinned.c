/*
 * Page-locked host memory, allocated or registered.
 *
 * The real driver keeps using a registration's old pages after the program has unmapped them. To notice that, the pages
 * get a memory policy that changes nothing, which a new mapping lacks; from then on copies use pages of the driver's
 * own. It goes unnoticed where the kernel has no memory policies, and in a shared mapping, whose policy another process
 * can change.
 */
#include "sim/pinned.h"

#include <linux/mempolicy.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "sim/queue.h"

enum { ALLOCATE_FLAGS = 7, REGISTER_FLAGS = 15 };

static CUresult check_limit(size_t bytes)
{
    size_t pinned = (size_t)counters[SIMCUDA_PINNED_BYTES];
    return bytes > switches.pin_limit - pinned ? CUDA_ERROR_OUT_OF_MEMORY : CUDA_SUCCESS;
}

static void release_pinned(struct region *region)
{
    munmap(region->bytes, region->size);
}

static char *map_pages(size_t bytes)
{
    char *pages = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    return pages == MAP_FAILED ? NULL : pages;
}

static bool mark_pages(CUdeviceptr start, size_t bytes)
{
    size_t lead = start % (size_t)sysconf(_SC_PAGESIZE);
    return syscall(SYS_mbind, start - lead, lead + bytes, MPOL_LOCAL, NULL, 0UL, 0) == 0;
}

void pinned_notice_remapping(struct region *region, CUdeviceptr address)
{
    int policy = MPOL_DEFAULT;
    if (!region->watched)
        return;
    syscall(SYS_get_mempolicy, &policy, NULL, 0UL, address, (unsigned long)MPOL_F_ADDR);
    if (policy != MPOL_DEFAULT)
        return;
    region->watched = false;
    region->release = release_pinned;
    region->bytes = map_pages(region->size);
    if (!region->bytes)
        sim_abort("cannot stand in for %zu bytes that were unmapped while registered", region->size);
}

static void add(enum region_kind kind, struct context *context, void *memory, size_t bytes, unsigned flags,
                bool watched)
{
    region_add(&(struct region){.kind = kind,
                                .start = as_address(memory),
                                .size = bytes,
                                .bytes = memory,
                                .context = context_owner(context),
                                .device = context->device,
                                .flags = flags | CU_MEMHOSTALLOC_DEVICEMAP,
                                .watched = watched,
                                .release = kind == REGION_PINNED ? release_pinned : NULL});
}

static CUresult allocate(struct context *context, void **address, size_t bytes, unsigned flags)
{
    REQUIRE(address && flags <= ALLOCATE_FLAGS);
    *address = NULL;
    if (!bytes)
        return CUDA_SUCCESS;
    TRY(check_limit(bytes));
    void *memory = map_pages(bytes);
    if (!memory)
        return CUDA_ERROR_OUT_OF_MEMORY;
    add(REGION_PINNED, context, memory, bytes, flags, false);
    *address = memory;
    return CUDA_SUCCESS;
}

CUresult cuMemHostAlloc(void **address, size_t bytes, unsigned flags)
{
    ENTER(NEED_CONTEXT);
    return allocate(call.context, address, bytes, flags);
}

CUresult cuMemAllocHost(void **address, size_t bytes)
{
    ENTER(NEED_CONTEXT);
    return allocate(call.context, address, bytes, 0);
}

static CUresult unpin(void *address, enum region_kind kind)
{
    struct region *region = region_starting(as_address(address), kind);
    REQUIRE(region);
    queue_drain(region->context);
    region = region_starting(as_address(address), kind);
    REQUIRE(region);
    region_remove(region);
    return CUDA_SUCCESS;
}

CUresult cuMemFreeHost(void *address)
{
    ENTER(NEED_INIT);
    return address ? unpin(address, REGION_PINNED) : CUDA_SUCCESS;
}

static bool lives_in_memory(const char *line)
{
    const char *path = strchr(line, '/');
    return !path || !strncmp(path, "/dev/zero", 9) || !strncmp(path, "/dev/shm/", 9) || !strncmp(path, "/memfd:", 7) ||
           !strncmp(path, "/SYSV", 5);
}

/* Whether the whole range is mapped, with the access needed, and none of it is a shared mapping of a file on disk. */
static bool pinnable(CUdeviceptr start, CUdeviceptr end, bool read_only, bool *shared)
{
    FILE *maps = fopen("/proc/self/maps", "re");
    if (!maps)
        sim_abort("cannot read /proc/self/maps");
    char *line = NULL;
    size_t capacity = 0;
    while (start < end && getline(&line, &capacity, maps) > 0) {
        char *rest = NULL;
        CUdeviceptr low = strtoull(line, &rest, 16), high = strtoull(rest + 1, &rest, 16);
        const char *access = rest + 1;
        if (high <= start)
            continue;
        if (low > start || access[0] != 'r' || (access[1] != 'w' && !read_only) ||
            (access[3] == 's' && !lives_in_memory(line)))
            break;
        *shared |= access[3] == 's';
        start = high;
    }
    free(line);
    fclose(maps);
    return start >= end;
}

CUresult cuMemHostRegister(void *address, size_t bytes, unsigned flags)
{
    ENTER(NEED_CONTEXT);
    CUdeviceptr start = as_address(address);
    REQUIRE(address && start + bytes > start && flags <= REGISTER_FLAGS);
    if (switches.tegra)
        return CUDA_ERROR_NOT_SUPPORTED;
    const struct region *taken = region_overlapping(start, bytes);
    if (taken)
        return taken->kind == REGION_REGISTERED ? CUDA_ERROR_HOST_MEMORY_ALREADY_REGISTERED : CUDA_ERROR_INVALID_VALUE;
    bool shared = false;
    REQUIRE(pinnable(start, start + bytes, flags & CU_MEMHOSTREGISTER_READ_ONLY, &shared));
    TRY(check_limit(bytes));
    add(REGION_REGISTERED, call.context, address, bytes, flags, !shared && mark_pages(start, bytes));
    return CUDA_SUCCESS;
}

CUresult cuMemHostUnregister(void *address)
{
    ENTER(NEED_INIT);
    REQUIRE(address);
    if (!region_at(as_address(address)))
        return CUDA_ERROR_HOST_MEMORY_NOT_REGISTERED;
    return unpin(address, REGION_REGISTERED);
}

CUresult cuMemHostGetDevicePointer(CUdeviceptr *mapped, void *address, unsigned flags)
{
    ENTER(NEED_CONTEXT);
    const struct region *region = region_at(as_address(address));
    REQUIRE(mapped && flags == 0 && region && region->kind <= REGION_MANAGED);
    *mapped = as_address(address);
    return CUDA_SUCCESS;
}

CUresult cuMemHostGetFlags(unsigned *flags, void *address)
{
    ENTER(NEED_CONTEXT);
    const struct region *region = region_at(as_address(address));
    REQUIRE(flags && region && region_on_host(region));
    *flags = region->flags;
    return CUDA_SUCCESS;
}
