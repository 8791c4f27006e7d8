#include "mpi/datatype/probe_offsets.h"

#include "base/array.h"
#include "pack/region.h"

/* Past this many, a subtype brings only its outermost two, or a list of lists would cost the product of both. */
#define PLENTY ((size_t)1 << 20)

static uint64_t apart(int64_t low, int64_t high)
{
    return (uint64_t)high - (uint64_t)low;
}

bool probe_offsets_add(struct probe_offsets *probes, const struct probe_offsets *from, int64_t shift)
{
    size_t step = probes->count > PLENTY && from->count > 2 ? from->count - 1 : 1;
    if (!ARRAY_RESERVE(probes->offsets, probes->room, probes->count + from->count))
        return false;
    for (size_t i = 0; i < from->count; i += step)
        probes->offsets[probes->count++] = (int64_t)((uint64_t)from->offsets[i] + (uint64_t)shift);
    return true;
}

static int compare_offsets(const void *left, const void *right)
{
    int64_t a = *(const int64_t *)left, b = *(const int64_t *)right;
    return (a > b) - (a < b);
}

void probe_offsets_thin(struct probe_offsets *probes)
{
    if (probes->count < 2)
        return;
    int64_t *offsets = probes->offsets;
    qsort(offsets, probes->count, sizeof *offsets, compare_offsets);
    size_t kept = 1;
    for (size_t i = 1; i < probes->count; i++)
        if (i + 1 == probes->count || apart(offsets[kept - 1], offsets[i + 1]) > REGION_GRANULE)
            offsets[kept++] = offsets[i];
    probes->count = kept;

    offsets = realloc(offsets, kept * sizeof *offsets);
    if (offsets) {
        probes->offsets = offsets;
        probes->room = kept;
    }
}

uintptr_t probe_offsets_find(const struct probe_offsets *probes, uintptr_t origin, bool on_device)
{
    uintptr_t asked = UINTPTR_MAX;
    for (size_t i = 0; i < probes->count; i++) {
        uintptr_t address = origin + (uintptr_t)probes->offsets[i];
        if (address / REGION_GRANULE != asked && pointer_on_device((const void *)address) == on_device)
            return address;
        asked = address / REGION_GRANULE;
    }
    return 0;
}
