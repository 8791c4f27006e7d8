/* The blocks of a buffer argument: where each is in the application's memory, and where it goes when packed. */
#ifndef GPUFERRY_MPI_STAGE_BLOCKS_H
#define GPUFERRY_MPI_STAGE_BLOCKS_H

#include <mpi.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/status.h"

/* An array of int, MPI_Aint or MPI_Count. The width is 0 where the call has no such argument. */
struct integers {
    const void *items;
    size_t width;
};

static inline MPI_Count integers_at(struct integers integers, int index)
{
    if (integers.width == sizeof(int))
        return ((const int *)integers.items)[index];
    return ((const MPI_Count *)integers.items)[index];
}

/* A buffer with the arguments that describe it: count and type; for a v form counts, displacements and type; for a w
 * form counts, displacements and types. */
struct side {
    void *buffer;
    MPI_Count count;
    struct integers counts;
    struct integers displacements;
    MPI_Datatype type;
    const MPI_Datatype *types;
};

/* What the call does with a block. One that does not flow has room on the host, and is copied neither way. */
enum { FLOW_NONE, FLOW_IN, FLOW_OUT, FLOW_BOTH };

/* What the call does with a side on this rank. With no blocks, the side's arguments are never looked at. */
struct role {
    int blocks;
    unsigned flow;
    bool in_place; /* block `own` is this rank's, and flows as `own_flow` says */
    int own;
    unsigned own_flow;
    const int *peers; /* unless NULL, each block's rank; the block of MPI_PROC_NULL does not flow */
    bool bound;       /* there is one block, whose count may be more than is moved: see buffer_open_bound */
    bool exact;       /* the MPI must see the application's datatype and layout */
    bool receives;    /* messages go there, whose senders may have given a larger count */
};

struct element {
    MPI_Datatype type;
    size_t size;
    MPI_Count extent;
    bool plain;  /* an array of these is in packed form as it stands */
    bool uneven; /* its numbers differ in size */
};

struct layout;
struct element element_of(MPI_Datatype type, const struct layout *layout);

struct block {
    int index;
    unsigned flow;
    struct element element;
    MPI_Count count;
    MPI_Count displacement; /* in elements; for a w form, in bytes */
    char *origin;
    size_t offset; /* in the packed data */
};

/* The one block of a buffer that was opened with these arguments. */
struct buffer;
struct block block_of(const struct buffer *buffer, MPI_Count count, MPI_Datatype type);

/* The blocks that hold data, by rising offset. Blocks that overlap in a v form overlap when packed, too. */
struct blocks {
    struct block *items;
    int count;
    size_t bytes;
};

/* The host path. False also for arguments that the MPI will reject by itself. */
bool side_on_device(const struct side *side, int blocks);

/* The caller frees `blocks->items`, whatever the result. */
enum status blocks_find(const struct side *side, const struct role *role, struct blocks *blocks);

/* `base + count * stride`, where the base may be MPI_BOTTOM and the result need not be in any object. */
static inline char *address_step(const void *base, MPI_Count count, MPI_Count stride)
{
    return (char *)((uintptr_t)base + (uintptr_t)count * (uintptr_t)stride); /* NOLINT(performance-no-int-to-ptr) */
}

#endif
