#include "mpi/datatype/type_contents.h"

#include <stdlib.h>

#include "real.h"

/* The running MPI may have these though the header lacks them, or the reverse. */
/* NOLINTBEGIN(readability-redundant-declaration) */
__attribute__((weak, visibility("default"))) int PMPI_Type_get_envelope_c(MPI_Datatype, MPI_Count *, MPI_Count *,
                                                                          MPI_Count *, MPI_Count *, int *);
__attribute__((weak, visibility("default"))) int PMPI_Type_get_contents_c(MPI_Datatype, MPI_Count, MPI_Count, MPI_Count,
                                                                          MPI_Count, int[], MPI_Aint[], MPI_Count[],
                                                                          MPI_Datatype[]);
/* NOLINTEND(readability-redundant-declaration) */

struct envelope {
    MPI_Count ints, addresses, counts, types;
    int combiner;
};

static int read_envelope(MPI_Datatype type, struct envelope *envelope)
{
    *envelope = (struct envelope){.combiner = MPI_COMBINER_NAMED};
    if (PMPI_Type_get_envelope_c)
        return PMPI_Type_get_envelope_c(type, &envelope->ints, &envelope->addresses, &envelope->counts,
                                        &envelope->types, &envelope->combiner);
    int ints = 0, addresses = 0, types = 0;
    int rc = PMPI_Type_get_envelope(type, &ints, &addresses, &types, &envelope->combiner);
    envelope->ints = ints;
    envelope->addresses = addresses;
    envelope->types = types;
    return rc;
}

static bool is_predefined(int combiner)
{
    return combiner == MPI_COMBINER_NAMED || combiner == MPI_COMBINER_F90_REAL ||
           combiner == MPI_COMBINER_F90_COMPLEX || combiner == MPI_COMBINER_F90_INTEGER;
}

int type_contents_combiner(MPI_Datatype type)
{
    struct envelope envelope;
    return read_envelope(type, &envelope) == MPI_SUCCESS ? envelope.combiner : MPI_UNDEFINED;
}

bool type_contents_predefined(MPI_Datatype type)
{
    return is_predefined(type_contents_combiner(type));
}

/* A large-count constructor's counts come after this many of its ints, and before the rest. */
static MPI_Count ints_before_counts(int combiner)
{
    if (combiner == MPI_COMBINER_SUBARRAY)
        return 1;
    return combiner == MPI_COMBINER_DARRAY ? 3 : 0;
}

static enum status fail_to_read(void)
{
    return status_fail(STATUS_BAD_BUFFER, "Check that the datatype is valid and has not been freed.",
                       "the MPI cannot say how the datatype was made");
}

static enum status read_contents(MPI_Datatype type, const struct envelope *sizes, void *scratch,
                                 struct type_contents *contents)
{
    MPI_Count *counts = scratch;
    MPI_Aint *addresses = (MPI_Aint *)(counts + sizes->counts);
    int *ints = (int *)(addresses + sizes->addresses);
    int rc = PMPI_Type_get_contents_c ? PMPI_Type_get_contents_c(type, sizes->ints, sizes->addresses, sizes->counts,
                                                                 sizes->types, ints, addresses, counts, contents->types)
                                      : PMPI_Type_get_contents(type, (int)sizes->ints, (int)sizes->addresses,
                                                               (int)sizes->types, ints, addresses, contents->types);
    if (rc != MPI_SUCCESS)
        return fail_to_read();
    contents->type_count = (size_t)sizes->types;

    int64_t *number = contents->numbers;
    MPI_Count leading = ints_before_counts(sizes->combiner);
    for (MPI_Count i = 0; i < leading; i++)
        *number++ = ints[i];
    for (MPI_Count i = 0; i < sizes->counts; i++)
        *number++ = counts[i];
    for (MPI_Count i = leading; i < sizes->ints; i++)
        *number++ = ints[i];
    for (MPI_Count i = 0; i < sizes->addresses; i++)
        *number++ = addresses[i];
    return STATUS_OK;
}

enum status type_contents_read(MPI_Datatype type, struct type_contents *contents)
{
    struct envelope sizes;
    *contents = (struct type_contents){.combiner = MPI_COMBINER_NAMED};
    if (read_envelope(type, &sizes) != MPI_SUCCESS)
        return fail_to_read();
    if (is_predefined(sizes.combiner))
        return STATUS_OK;

    size_t numbers = (size_t)(sizes.ints + sizes.addresses + sizes.counts);
    void *scratch = calloc(numbers + 1, sizeof(int64_t));
    contents->combiner = sizes.combiner;
    contents->numbers = calloc(numbers + 1, sizeof(int64_t));
    contents->types = calloc((size_t)sizes.types + 1, sizeof(MPI_Datatype));
    enum status status = scratch && contents->numbers && contents->types
                             ? read_contents(type, &sizes, scratch, contents)
                             : status_no_memory("the contents of a datatype");
    free(scratch);
    if (status != STATUS_OK)
        type_contents_free(contents);
    return status;
}

void type_contents_free(struct type_contents *contents)
{
    for (size_t i = 0; contents->types && i < contents->type_count; i++)
        if (!type_contents_predefined(contents->types[i]))
            real.Type_free(&contents->types[i]);
    free(contents->numbers);
    free(contents->types);
    *contents = (struct type_contents){0};
}
