#include "mpi/rma/rma_marks.h"

#include <stdlib.h>

#include "base/tuning.h"
#include "mpi/core/lock.h"
#include "mpi/core/progress.h"
#include "mpi/datatype/type.h"
#include "pack/digests.h"
#include "real.h"

enum { WORDS = WINDOW_MARKS / 64 };

struct rma_marks {
    MPI_Comm comm;
    MPI_Aint unit;
    size_t largest;
    size_t stretch; /* a multiple of DIGEST_GRANULE */
    _Atomic uint64_t own[WORDS];
    uint64_t closed[WORDS], pool[WORDS];
    struct rma_footprint footprint;
    const volatile char *own_footprint;
};

static atomic_int open_count;

/* A split copies no attribute. Where another thread may use the handler meanwhile, that has to stay. */
static bool copy_comm(MPI_Comm comm, MPI_Comm *copy)
{
    MPI_Errhandler handler;
    bool muted = !lock_needed && PMPI_Comm_get_errhandler(comm, &handler) == MPI_SUCCESS;
    if (muted)
        PMPI_Comm_set_errhandler(comm, MPI_ERRORS_RETURN);
    bool made = real.Comm_split(comm, 0, 0, copy) == MPI_SUCCESS;
    if (muted) {
        PMPI_Comm_set_errhandler(comm, handler);
        PMPI_Errhandler_free(&handler);
    }
    if (made)
        PMPI_Comm_set_errhandler(*copy, MPI_ERRORS_RETURN);
    return made;
}

size_t rma_marks_room(size_t bytes)
{
    return bytes < WINDOW_MARKS_MIN ? 0 : bytes / WINDOW_SIZES_SPREAD + (size_t)(WINDOW_MARKS + 1) * FOOTPRINT_UNIT_MAX;
}

static void place_footprint(struct rma_marks *marks, size_t smallest_end, const char *exposed)
{
    size_t unit = (size_t)marks->unit;
    if (unit == 0 || unit > FOOTPRINT_UNIT_MAX)
        return;
    size_t units = (marks->largest + unit - 1) / unit;
    if ((units + WINDOW_MARKS) * unit > smallest_end)
        return;
    marks->footprint = (struct rma_footprint){.displacement = (MPI_Aint)units, .unit = (int)unit};
    marks->own_footprint = exposed ? exposed + units * unit : NULL;
}

/*
 * An origin knows neither a target's size nor its unit, so they go by the largest size, and need one unit. Host memory
 * has no room for a footprint.
 */
struct rma_marks *rma_marks_open(MPI_Comm comm, const char *exposed, MPI_Aint size, MPI_Aint unit, bool able)
{
    struct rma_marks *marks = able && open_count < MARKED_WINDOWS_MAX ? calloc(1, sizeof *marks) : NULL;
    int64_t bytes = exposed ? size : 0, end = bytes + (int64_t)rma_marks_room((size_t)bytes);
    enum { UNABLE, BYTES, UNIT, NEGATED_UNIT, NEGATED_END, FIELDS };
    int64_t most[FIELDS] = {!marks, bytes, bytes ? unit : 0, bytes ? -unit : INT64_MIN, size > 0 ? -end : INT64_MIN};
    progress_hand_over();
    if (real.Allreduce(MPI_IN_PLACE, most, FIELDS, MPI_INT64_T, MPI_MAX, comm) != MPI_SUCCESS || !marks ||
        most[UNABLE] || (size_t)most[BYTES] < WINDOW_MARKS_MIN || most[UNIT] != -most[NEGATED_UNIT] ||
        !copy_comm(comm, &marks->comm)) {
        free(marks);
        return NULL;
    }
    open_count++;
    marks->unit = (MPI_Aint)most[UNIT];
    marks->largest = (size_t)most[BYTES];
    marks->stretch =
        (marks->largest + WINDOW_MARKS * DIGEST_GRANULE - 1) / (WINDOW_MARKS * DIGEST_GRANULE) * DIGEST_GRANULE;
    place_footprint(marks, (size_t)-most[NEGATED_END], exposed);
    return marks;
}

void rma_marks_close(struct rma_marks *marks)
{
    if (!marks)
        return;
    real.Comm_free(&marks->comm);
    rma_footprint_close(&marks->footprint);
    open_count--;
    free(marks);
}

bool rma_marks_have_footprint(const struct rma_marks *marks)
{
    return marks && marks->footprint.displacement;
}

static int mark_at(const struct rma_marks *marks, __int128 offset)
{
    return offset <= 0                                         ? 0
           : offset >= (__int128)marks->stretch * WINDOW_MARKS ? WINDOW_MARKS - 1
                                                               : (int)((size_t)offset / marks->stretch);
}

/* MPIs count empty members in a true extent, so that proves an overrun only where the data fills it. */
struct rma_reach rma_marks_reach(const struct rma_marks *marks, MPI_Aint offset, MPI_Count count, MPI_Datatype type)
{
    MPI_Count lower, extent, true_lower, true_extent, size;
    if (count <= 0 || !type_is_set(type) || PMPI_Type_get_extent_x(type, &lower, &extent) != MPI_SUCCESS ||
        PMPI_Type_get_true_extent_x(type, &true_lower, &true_extent) != MPI_SUCCESS || true_extent <= 0)
        return (struct rma_reach){0};
    __int128 start = (__int128)offset * marks->unit + true_lower, stride = (__int128)(count - 1) * extent;
    __int128 first = start + (stride < 0 ? stride : 0), last = start + (stride > 0 ? stride : 0) + true_extent - 1;
    bool overruns = last >= (__int128)marks->largest && PMPI_Type_size_x(type, &size) == MPI_SUCCESS &&
                    (__int128)size * count == last - first + 1;
    return (struct rma_reach){true, mark_at(marks, first), mark_at(marks, last), overruns};
}

int rma_marks_announce(struct rma_marks *marks, MPI_Win win, int rank, bool accumulates, struct rma_reach reach)
{
    return reach.any ? rma_footprint_extend(&marks->footprint, win, rank, accumulates, reach.first, reach.last)
                     : MPI_SUCCESS;
}

void rma_marks_set(struct rma_marks *marks, struct rma_reach reach)
{
    int first = reach.first, last = reach.last;
    for (int word = first / 64; reach.any && word <= last / 64; word++)
        marks->own[word] |= (word == first / 64 ? UINT64_MAX << first % 64 : UINT64_MAX) &
                            (word == last / 64 ? UINT64_MAX >> (63 - last % 64) : UINT64_MAX);
}

void rma_marks_close_epoch(struct rma_marks *marks)
{
    for (int word = 0; word < WORDS; word++)
        marks->closed[word] |= atomic_exchange(&marks->own[word], 0);
}

/* What another thread has marked during the fence may belong to either epoch, and so counts in both. */
void rma_marks_pool(struct rma_marks *marks)
{
    uint64_t words[WORDS];
    for (int word = 0; word < WORDS; word++) {
        words[word] = marks->closed[word] | marks->own[word];
        marks->closed[word] = 0;
    }
    bool pooled = real.Allreduce(MPI_IN_PLACE, words, WORDS, MPI_UINT64_T, MPI_BOR, marks->comm) == MPI_SUCCESS;
    for (int word = 0; word < WORDS; word++)
        marks->pool[word] |= pooled ? words[word] : UINT64_MAX;
}

bool rma_marks_cover(const struct rma_marks *marks, bool in_fence, size_t offset)
{
    size_t mark = offset / marks->stretch;
    return marks->pool[mark / 64] >> mark % 64 & 1 || (!in_fence && marks->own_footprint[mark * (size_t)marks->unit]);
}

void rma_marks_empty(struct rma_marks *marks)
{
    memset(marks->pool, 0, sizeof marks->pool);
}
