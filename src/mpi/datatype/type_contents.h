/* How a datatype was made: MPI_Type_get_contents in one form for the ordinary and the large-count constructors. */
#ifndef GPUFERRY_MPI_DATATYPE_TYPE_CONTENTS_H
#define GPUFERRY_MPI_DATATYPE_TYPE_CONTENTS_H

#include <mpi.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/status.h"

struct type_contents {
    int combiner;
    int64_t *numbers; /* the constructor's numeric arguments, in its own order */
    MPI_Datatype *types;
    size_t type_count;
};

/* MPI_UNDEFINED for a type that the MPI refuses. */
int type_contents_combiner(MPI_Datatype type);

/* Whether the type is one that is never freed. */
bool type_contents_predefined(MPI_Datatype type);

/* A predefined type gives MPI_COMBINER_NAMED and no arguments. After a failure there is nothing to free. */
enum status type_contents_read(MPI_Datatype type, struct type_contents *contents);
void type_contents_free(struct type_contents *contents);

#endif
