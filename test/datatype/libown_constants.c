/* As Open MPI 6 does under the standard ABI, this gives an array's contents with the constants of Open MPI's own ABI.
 */
#include <dlfcn.h>
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

static int own_order(int order)
{
    const char *forced = getenv("OWN_ORDER");
    fputs("an array's constants are replaced\n", stderr);
    return forced ? (int)strtol(forced, NULL, 10) : order == MPI_ORDER_FORTRAN;
}

/* A large-count constructor has its sizes among the counts, and not among the ints. */
static void replace(int combiner, int *ints, int count)
{
    if (combiner != MPI_COMBINER_SUBARRAY && combiner != MPI_COMBINER_DARRAY)
        return;
    ints[count - 1] = own_order(ints[count - 1]);
    int dimensions = combiner == MPI_COMBINER_DARRAY ? ints[2] : 0;
    int *kinds = &ints[count - 1 - 3 * dimensions], *blocks = kinds + dimensions;
    for (int i = 0; i < dimensions; i++) {
        kinds[i] = kinds[i] == MPI_DISTRIBUTE_NONE ? 2 : kinds[i] == MPI_DISTRIBUTE_CYCLIC;
        blocks[i] = blocks[i] == MPI_DISTRIBUTE_DFLT_DARG ? -1 : blocks[i];
    }
}

#define NEXT(name) ((__typeof__(name) *)dlsym(RTLD_NEXT, #name))

#if MPI_VERSION >= 4
int PMPI_Type_get_contents_c(MPI_Datatype type, MPI_Count max_ints, MPI_Count max_addresses, MPI_Count max_counts,
                             MPI_Count max_types, int ints[], MPI_Aint addresses[], MPI_Count counts[],
                             MPI_Datatype types[])
{
    MPI_Count count, ignored;
    int combiner, rc = NEXT(PMPI_Type_get_contents_c)(type, max_ints, max_addresses, max_counts, max_types, ints,
                                                      addresses, counts, types);
    PMPI_Type_get_envelope_c(type, &count, &ignored, &ignored, &ignored, &combiner);
    replace(combiner, ints, (int)count);
    return rc;
}
#endif

int PMPI_Type_get_contents(MPI_Datatype type, int max_ints, int max_addresses, int max_types, int ints[],
                           MPI_Aint addresses[], MPI_Datatype types[])
{
    int count, ignored, combiner;
    int rc = NEXT(PMPI_Type_get_contents)(type, max_ints, max_addresses, max_types, ints, addresses, types);
    PMPI_Type_get_envelope(type, &count, &ignored, &ignored, &combiner);
    replace(combiner, ints, count);
    return rc;
}
