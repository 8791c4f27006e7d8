/* The ranges of addresses that the driver knows. All else is pageable memory. */
#ifndef GPUFERRY_SIM_REGION_H
#define GPUFERRY_SIM_REGION_H

#include "sim/heap.h"

enum region_kind {
    REGION_PINNED,
    REGION_REGISTERED,
    REGION_MANAGED,
    REGION_DEVICE,
    REGION_POOL,
    REGION_IMPORTED,
    REGION_RESERVED,
};

/* Physical memory mapped into a reservation. */
struct mapping {
    CUdeviceptr start;
    size_t size;
    unsigned devices; /* a bit for each that has access */
    unsigned long long id;
    struct physical *physical;
    int device;
    struct mapping *next;
};

struct region {
    CUdeviceptr start;
    size_t size;
    enum region_kind kind;
    char *bytes;             /* where the CPU reaches `start` */
    struct context *context; /* takes the region with it when it ends; NULL for pools and reservations */
    int device;
    unsigned flags;
    bool sync_memops;
    bool watched; /* a registration whose pages carry the mark of pinned.c */
    unsigned long long id;
    struct block block;       /* device, pool and imported memory */
    struct mapping *mappings; /* a reservation's */
    void (*release)(struct region *region);
    struct region *prev, *next;
};

/* Enters a copy of `model` under a new buffer ID. */
struct region *region_add(const struct region *model);

/* Releases and forgets it. */
void region_remove(struct region *region);
void region_remove_all(const struct context *context);

unsigned long long region_new_id(void);

/* Any one that overlaps the range, or NULL. */
struct region *region_overlapping(CUdeviceptr start, size_t size);
struct region *region_at(CUdeviceptr address);

/* The one of this kind that begins exactly there, or NULL. */
struct region *region_starting(CUdeviceptr start, enum region_kind kind);

struct mapping *region_mapping_at(const struct region *region, CUdeviceptr address);

/* Where the CPU reaches the range, or NULL if it leaves the region or the memory that is mapped there. */
char *region_bytes(const struct region *region, CUdeviceptr start, size_t size);

/* Fresh address space at a multiple of `alignment`, or NULL. No granule holds both host and device memory. */
char *region_reserve(size_t size, size_t alignment, int protection);

/* Whether this access to the region silently goes astray, because it is a mapping of another device's memory. */
bool region_damages(const struct region *region, enum damage access);

static inline bool region_on_host(const struct region *region)
{
    return !region || region->kind <= REGION_REGISTERED;
}

#endif
