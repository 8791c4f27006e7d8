#include "sim/region.h"

#include <search.h>
#include <stdlib.h>
#include <sys/mman.h>

#include "base/table.h"
#include "sim/context.h"

static void *tree;
static struct region *regions;

/* Ranges that overlap are equal. */
static int compare(const void *left, const void *right)
{
    const struct region *a = left, *b = right;
    if (a->start < b->start)
        return b->start - a->start < a->size ? 0 : -1;
    return a->start - b->start < b->size ? 0 : 1;
}

unsigned long long region_new_id(void)
{
    static unsigned long long last;
    return ++last;
}

static void account(const struct region *region, long long sign)
{
    long long bytes = sign * (long long)region->size;
    if (region_on_host(region)) {
        counters[SIMCUDA_PINNED_BYTES] += bytes;
        counters[SIMCUDA_REGISTRATIONS] += region->kind == REGION_REGISTERED ? sign : 0;
    } else if (region->kind == REGION_IMPORTED) {
        counters[SIMCUDA_MAPPINGS] += sign;
    } else if (region->kind != REGION_RESERVED) {
        counters[SIMCUDA_ALLOCATIONS] += sign;
        counters[SIMCUDA_DEVICE_BYTES] += bytes;
    }
}

struct region *region_add(const struct region *model)
{
    /* Memory that was unmapped while registered may be handed out again by the kernel. */
    for (struct region *stale = NULL; (stale = region_overlapping(model->start, model->size));)
        region_remove(stale);

    struct region *region = sim_allocate(sizeof *region);
    *region = *model;
    region->id = region_new_id();
    if (!tsearch(region, &tree, compare))
        sim_abort("cannot record an allocation");
    DL_APPEND(regions, region);
    account(region, 1);
    return region;
}

void region_remove(struct region *region)
{
    tdelete(region, &tree, compare);
    DL_DELETE(regions, region);
    account(region, -1);
    if (region->release)
        region->release(region);
    free(region);
}

void region_remove_all(const struct context *context)
{
    struct region *region = NULL, *next = NULL;
    DL_FOREACH_SAFE (regions, region, next)
        if (region->context == context)
            region_remove(region);
}

struct region *region_overlapping(CUdeviceptr start, size_t size)
{
    struct region key;
    key.start = start;
    key.size = size;
    struct region **found = tfind(&key, &tree, compare);
    return found ? *found : NULL;
}

struct region *region_at(CUdeviceptr address)
{
    return region_overlapping(address, 1);
}

struct region *region_starting(CUdeviceptr start, enum region_kind kind)
{
    struct region *region = region_at(start);
    return region && region->start == start && region->kind == kind ? region : NULL;
}

struct mapping *region_mapping_at(const struct region *region, CUdeviceptr address)
{
    struct mapping *mapping = region->mappings;
    while (mapping && address - mapping->start >= mapping->size)
        mapping = mapping->next;
    return mapping;
}

char *region_bytes(const struct region *region, CUdeviceptr start, size_t size)
{
    if (size > region->size - (start - region->start))
        return NULL;
    for (CUdeviceptr at = start; region->kind == REGION_RESERVED && at < start + size;) {
        const struct mapping *mapping = region_mapping_at(region, at);
        if (!mapping || !mapping->devices)
            return NULL;
        at = mapping->start + mapping->size;
    }
    return region->bytes + (start - region->start);
}

bool region_damages(const struct region *region, enum damage access)
{
    return switches.peer_damage & access && region && region->kind == REGION_IMPORTED &&
           region->device != region->context->device;
}

char *region_reserve(size_t size, size_t alignment, int protection)
{
    char *range = mmap(NULL, size + alignment, protection, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (range == MAP_FAILED)
        return NULL;
    size_t lead = round_up(as_address(range), alignment) - as_address(range);
    if (lead)
        munmap(range, lead);
    munmap(range + lead + size, alignment - lead);
    return range + lead;
}
