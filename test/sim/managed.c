/*
 * Managed memory. It is shared memory that is mapped twice, for the program and for the driver. A page counts as on the
 * CPU while the program's mapping of it is in the page table, as on a GPU. Linux's mincore would answer for the shared
 * memory instead, so the driver stands in for it.
 */
#include "sim/managed.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/memfd.h"
#include "sim/context.h"

enum { MANAGED_UNIT = 64 << 10, ATTACH_HOST = 2 };

static void release_managed(struct region *region)
{
    munmap(as_pointer(region->start), round_up(region->size, MANAGED_UNIT));
    munmap(region->bytes, round_up(region->size, MANAGED_UNIT));
}

CUresult cuMemAllocManaged(CUdeviceptr *address, size_t bytes, unsigned flags)
{
    ENTER(NEED_CONTEXT);
    REQUIRE(address && bytes && (flags == CU_MEM_ATTACH_GLOBAL || flags == ATTACH_HOST));
    size_t size = round_up(bytes, MANAGED_UNIT);
    char *start = bytes < SIZE_MAX / 2 ? region_reserve(size, MANAGED_UNIT, PROT_NONE) : NULL;
    if (!start)
        return CUDA_ERROR_OUT_OF_MEMORY;
    int file = memfd_create("simcuda-managed", MFD_CLOEXEC);
    char *own = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    if (own == MAP_FAILED || ftruncate(file, (off_t)size) ||
        mmap(start, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED, file, 0) == MAP_FAILED)
        sim_abort("cannot map %zu bytes of managed memory", bytes);
    close(file);
    *address = as_address(start);
    region_add(&(struct region){.kind = REGION_MANAGED,
                                .start = *address,
                                .size = bytes,
                                .bytes = own,
                                .context = context_owner(call.context),
                                .device = call.context->device,
                                .release = release_managed});
    return CUDA_SUCCESS;
}

void managed_migrate(const struct region *region)
{
    if (region && region->kind == REGION_MANAGED)
        madvise(as_pointer(region->start), round_up(region->size, MANAGED_UNIT), MADV_DONTNEED);
}

static bool is_managed(const void *address)
{
    pthread_mutex_lock(&driver_lock);
    const struct region *region = region_at(as_address(address));
    bool managed = region && region->kind == REGION_MANAGED;
    pthread_mutex_unlock(&driver_lock);
    return managed;
}

__attribute__((visibility("default"))) int mincore(void *start, size_t length, unsigned char *vector)
{
    enum { PRESENT_BIT = 63 };
    int result = (int)syscall(SYS_mincore, start, length, vector);
    if (result != 0 || !is_managed(start))
        return result;
    size_t page = (size_t)getpagesize();
    int table = open("/proc/self/pagemap", O_RDONLY | O_CLOEXEC);
    for (size_t i = 0; i * page < length; i++) {
        uint64_t entry = 0;
        if (pread(table, &entry, sizeof entry, (off_t)((as_address(start) / page + i) * sizeof entry)) < 0)
            sim_abort("cannot read /proc/self/pagemap");
        vector[i] = entry >> PRESENT_BIT;
    }
    close(table);
    return 0;
}
