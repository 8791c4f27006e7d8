/* The two constructors that select from an array of several dimensions. */
#ifndef GPUFERRY_MPI_DATATYPE_TYPEMAP_ARRAY_H
#define GPUFERRY_MPI_DATATYPE_TYPEMAP_ARRAY_H

#include "mpi/datatype/type_contents.h"
#include "pack/shape.h"

/* A subarray or a distributed array of `element`. */
struct shape_part typemap_array(struct shape *shape, const struct type_contents *contents, struct shape_part element,
                                int64_t extent);

#endif
