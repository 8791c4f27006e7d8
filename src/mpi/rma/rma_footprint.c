#include "mpi/rma/rma_footprint.h"

#include <stdint.h>
#include <stdlib.h>

#include "base/table.h"
#include "base/tuning.h"
#include "real.h"

/* Accumulates are ordered only among themselves, so they count on nothing that a put has set. */
struct footprint_target {
    int rank;
    uint64_t told[2][WINDOW_MARKS / 64];
    UT_hash_handle hh;
};

static bool has_told(struct rma_footprint *footprint, int rank, bool accumulates, int first, int last)
{
    struct footprint_target *target;
    spinlock_take(&footprint->lock);
    HASH_FIND_INT(footprint->targets, &rank, target);
    while (target && first <= last && target->told[accumulates][first / 64] >> first % 64 & 1)
        first++;
    spinlock_drop(&footprint->lock);
    return first > last;
}

/* Without memory for this, the target is told again the next time. */
static void note_told(struct rma_footprint *footprint, int rank, bool accumulates, int first, int last)
{
    struct footprint_target *target;
    spinlock_take(&footprint->lock);
    HASH_FIND_INT(footprint->targets, &rank, target);
    if (!target && (target = calloc(1, sizeof *target))) {
        target->rank = rank;
        HASH_ADD_INT(footprint->targets, rank, target);
        if (!TABLE_ADDED(target)) {
            free(target);
            target = NULL;
        }
    }
    for (int mark = first; target && mark <= last; mark++)
        target->told[accumulates][mark / 64] |= UINT64_C(1) << mark % 64;
    spinlock_drop(&footprint->lock);
}

int rma_footprint_extend(struct rma_footprint *footprint, MPI_Win win, int rank, bool accumulates, int first, int last)
{
    enum { AT_ONCE = 256 };
    static const uint8_t ones[AT_ONCE * FOOTPRINT_UNIT_MAX] = {[0 ... AT_ONCE * FOOTPRINT_UNIT_MAX - 1] = 1};
    if (has_told(footprint, rank, accumulates, first, last))
        return MPI_SUCCESS;
    int rc = MPI_SUCCESS;
    for (int mark = first; mark <= last && rc == MPI_SUCCESS; mark += AT_ONCE) {
        int count = (last - mark < AT_ONCE ? last - mark + 1 : AT_ONCE) * footprint->unit;
        MPI_Aint at = footprint->displacement + mark;
        rc = accumulates ? real.Accumulate(ones, count, MPI_UINT8_T, rank, at, count, MPI_UINT8_T, MPI_REPLACE, win)
                         : real.Put(ones, count, MPI_UINT8_T, rank, at, count, MPI_UINT8_T, win);
    }
    if (rc == MPI_SUCCESS)
        note_told(footprint, rank, accumulates, first, last);
    return rc;
}

void rma_footprint_close(struct rma_footprint *footprint)
{
    struct footprint_target *target = footprint->targets;
    HASH_CLEAR(hh, footprint->targets);
    for (struct footprint_target *next; target; target = next) {
        next = target->hh.next;
        free(target);
    }
}
