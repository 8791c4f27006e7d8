/* Datatypes of two ints in several layouts, and an operator that does not commute and must know the layout. */
#ifndef GPUFERRY_TEST_COLL_ELEMENTS_H
#define GPUFERRY_TEST_COLL_ELEMENTS_H

#include <mpi.h>

#include "support/expect.h"

enum { DENSE, GAPPED, SWAPPED, SHIFTED, BACKWARDS, LAYOUTS, EXTENT_MAX = 20 };

static struct element {
    int first, second, extent; /* in ints */
    MPI_Datatype type;
} elements[LAYOUTS] = {
    [DENSE] = {.first = 0, .second = 1, .extent = 2},      [GAPPED] = {.first = 0, .second = 3, .extent = 5},
    [SWAPPED] = {.first = 1, .second = 0, .extent = 2},    [SHIFTED] = {.first = -4, .second = -3, .extent = 2},
    [BACKWARDS] = {.first = 0, .second = 2, .extent = -3},
};

static inline MPI_Datatype element_make(int layout)
{
    const struct element *element = &elements[layout];
    MPI_Datatype pair = MPI_DATATYPE_NULL, type = MPI_DATATYPE_NULL;
    int lowest = element->first < element->second ? element->first : element->second;
    OK(MPI_Type_create_indexed_block(2, 1, (int[]){element->first, element->second}, MPI_UNSIGNED, &pair));
    OK(MPI_Type_create_resized(pair, lowest * (MPI_Aint)sizeof(int), element->extent * (MPI_Aint)sizeof(int), &type));
    OK(MPI_Type_free(&pair));
    OK(MPI_Type_commit(&type));
    return type;
}

/* Each element is the map x -> first * x + second. */
static inline void element_compose(void *in, void *inout, int *count, MPI_Datatype *type)
{
    const struct element *element = elements;
    while (element->type != *type)
        EXPECT(++element < elements + LAYOUTS);
    for (long i = 0; i < *count; i++) {
        const unsigned *a = (const unsigned *)in + i * element->extent;
        unsigned *b = (unsigned *)inout + i * element->extent;
        b[element->second] += b[element->first] * a[element->second];
        b[element->first] *= a[element->first];
    }
}

static inline MPI_Op elements_start(void)
{
    MPI_Op op = MPI_OP_NULL;
    for (int layout = 0; layout < LAYOUTS; layout++)
        elements[layout].type = element_make(layout);
    OK(MPI_Op_create(element_compose, 0, &op));
    return op;
}

static inline void elements_stop(MPI_Op op)
{
    for (int layout = 0; layout < LAYOUTS; layout++)
        OK(MPI_Type_free(&elements[layout].type));
    OK(MPI_Op_free(&op));
}

#endif
