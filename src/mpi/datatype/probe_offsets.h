/*
 * The bytes of a datatype that settle whether it is all on the host.
 *
 * Displacements counted in elements stay within one array, so one byte speaks for them all. A displacement in bytes
 * may lead anywhere, and gets a probe offset of its own, unless the probe offsets on either side are too close for
 * other memory to lie between them.
 */
#ifndef GPUFERRY_MPI_DATATYPE_PROBE_OFFSETS_H
#define GPUFERRY_MPI_DATATYPE_PROBE_OFFSETS_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Equally spaced blocks are taken for one array once there are more of them than this. */
#define PROBE_OFFSETS_REPEATS_MAX 16

/* Starts as all zeros. */
struct probe_offsets {
    int64_t *offsets;
    size_t count, room;
};

/* Adds those of `from`, moved by `shift`. False if memory ran out. */
bool probe_offsets_add(struct probe_offsets *probes, const struct probe_offsets *from, int64_t shift);

/* Sorts them, and drops those that tell nothing new. */
void probe_offsets_thin(struct probe_offsets *probes);

/* The address of the first that is on a device, or on the host; 0 if there is none. */
uintptr_t probe_offsets_find(const struct probe_offsets *probes, uintptr_t origin, bool on_device);

#endif
