/*
 * Staging one buffer argument of a collective or local call through host memory.
 *
 * The MPI is handed the same counts as before, and elements of the same size, so it picks the same algorithm and the
 * same segments as on a rank that passed host memory.
 */
#ifndef GPUFERRY_MPI_STAGE_STAGE_H
#define GPUFERRY_MPI_STAGE_STAGE_H

#include <mpi.h>
#include <stdbool.h>
#include <stddef.h>

#include "base/status.h"
#include "cuda/pool.h"
#include "mpi/datatype/buffer.h"
#include "mpi/route/route.h"
#include "mpi/stage/blocks.h"
#include "mpi/stage/mirror.h"

/* Blocks that move in one copy. */
struct piece {
    struct buffer buffer;
    struct buffer mirrored; /* if the stage has a mirror */
    size_t offset;          /* in the packed data */
    unsigned flow;
};

/* All zeros is a stage that holds nothing and moves nothing. */
struct stage {
    struct blocks blocks;
    struct piece *pieces;
    int piece_count;
    size_t upload_limit;
    struct pool_block packed;

    /* For an exact role whose datatype is not plain: the application's layout, in host memory. */
    struct mirror mirror;

    /* What the MPI is handed in place of the application's arrays and datatypes. */
    void *displacements;
    MPI_Datatype *types;
    MPI_Datatype *made_types;
    int made_type_count;
};

/* Finds the data of a side for which side_on_device is true. Close the stage whatever the result. */
enum status stage_open(const struct side *side, const struct role *role, struct stage *stage);

/* Whether the MPI should get this side as it is. */
bool stage_goes_direct(const struct stage *stage, enum operation operation);

/* Takes host memory and rewrites `side` to describe it. What `side` then points to lives until stage_close. */
enum status stage_redirect(struct stage *stage, const struct role *role, struct side *side);

/* Gives `side` its own copy of the array of `count` datatypes that it has. */
enum status stage_keep_types(struct stage *stage, int count, struct side *side);

/* From now on, only the first `bytes` packed bytes are uploaded. */
static inline void stage_limit(struct stage *stage, size_t bytes)
{
    stage->upload_limit = bytes;
}

/* Each moves the blocks of `count` redirected stages that flow that way, and waits once for each GPU. */
enum status stage_download(const struct stage *stages, int count);
enum status stage_upload(const struct stage *stages, int count);

/* In place of stage_download for stages that go direct: waits for the application's earlier GPU work. */
enum status stage_await(const struct stage *stages, int count);

void stage_close(struct stage *stage);

#endif
