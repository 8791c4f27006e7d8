/* What each of MPI's datatype constructors means, as a shape. */
#ifndef GPUFERRY_MPI_DATATYPE_TYPEMAP_H
#define GPUFERRY_MPI_DATATYPE_TYPEMAP_H

#include <mpi.h>

#include "mpi/datatype/probe_offsets.h"
#include "pack/shape.h"

struct typemap {
    struct shape_part part;
    struct shape_part repeatable; /* the same, for counts above 1 */
    int64_t extent;
    struct probe_offsets probes; /* the caller frees their offsets */
    bool spaced;                 /* successive elements are so far apart that they may be different objects */
    bool scattered;              /* made from displacements, so it may rightly lie in several allocations */
    bool uneven;                 /* its numbers differ in size, or are as wide as a complex long double */
    MPI_Count number_size;       /* of the last of them */
};

/* A failure is left in the shape's status. */
void typemap_decode(MPI_Datatype type, struct shape *shape, struct typemap *map);

/* How many of `count` successive elements need their probe offsets looked at. */
static inline int64_t typemap_probed(const struct typemap *map, int64_t count)
{
    return map->spaced && count <= PROBE_OFFSETS_REPEATS_MAX ? count : 1;
}

#endif
