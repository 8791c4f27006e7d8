/* Quick questions about a datatype, for the host path. */
#ifndef GPUFERRY_MPI_DATATYPE_TYPE_H
#define GPUFERRY_MPI_DATATYPE_TYPE_H

#include <mpi.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

#include "base/table.h"

enum { TYPES_KNOWN = 256 };
extern _Atomic(MPI_Datatype) type_known[TYPES_KNOWN];

static inline _Atomic(MPI_Datatype) *type_place(MPI_Datatype type)
{
    return &type_known[table_mix(0, (uintptr_t)type) % TYPES_KNOWN];
}

/* True only of a predefined type that holds data, and as a rule of those that type_is_named has seen. */
static inline bool type_is_known(MPI_Datatype type)
{
    return atomic_load_explicit(type_place(type), memory_order_relaxed) == type;
}

/* Whether the type is predefined, and so is never freed. */
bool type_is_named(MPI_Datatype type);

/* False for MPI_DATATYPE_NULL, and for the zero that an unset handle usually holds. */
static inline bool type_is_set(MPI_Datatype type)
{
    return type != MPI_DATATYPE_NULL && type != (MPI_Datatype)0;
}

/* Whether these arguments describe no bytes. False for those that the MPI will reject. */
bool type_has_no_data(MPI_Datatype type);
static inline bool type_is_empty(MPI_Count count, MPI_Datatype type)
{
    if (count <= 0 || !type_is_set(type))
        return count == 0;
    return !type_is_known(type) && type_has_no_data(type);
}

#endif
