/* A datatype, decoded once and kept for as long as the type or any of its users lives. */
#ifndef GPUFERRY_MPI_DATATYPE_LAYOUT_H
#define GPUFERRY_MPI_DATATYPE_LAYOUT_H

#include <stdatomic.h>

#include "mpi/datatype/typemap.h"

struct layout {
    struct typemap map;
    struct shape shape;
    bool predefined; /* and so never freed */
    atomic_size_t references;
    atomic_flag leaving;
    struct layout *next; /* among the detached */
};

/* Outside these two, derived types are decoded at each use. */
void layout_start(void);
void layout_stop(void);

/* A type that is not committed gives STATUS_OK and NULL: the MPI is to reject it. */
enum status layout_get(MPI_Datatype type, struct layout **layout);

/*
 * For a derived type that is about to be freed. Otherwise the attribute's destructor runs when the last transfer ends,
 * inside the progress engine, where MPICH drops its lock for it and lets a second thread in; or never, if the MPI
 * leaks a reference.
 */
void layout_detach(MPI_Datatype type);

/* Ignores NULL. */
void layout_release(struct layout *layout);

#endif
