#include "mpi/datatype/type.h"

#include "mpi/datatype/type_contents.h"

_Atomic(MPI_Datatype) type_known[TYPES_KNOWN];

static bool has_no_size(MPI_Datatype type)
{
    MPI_Count size = 1;
    PMPI_Type_size_x(type, &size);
    return size == 0;
}

bool type_is_named(MPI_Datatype type)
{
    if (type_is_known(type))
        return true;
    if (type_contents_combiner(type) != MPI_COMBINER_NAMED)
        return false;
    if (!has_no_size(type))
        atomic_store_explicit(type_place(type), type, memory_order_relaxed);
    return true;
}

bool type_has_no_data(MPI_Datatype type)
{
    type_is_named(type);
    return has_no_size(type);
}
