#include "mpi/core/comm.h"

#include <stdlib.h>

#include "base/table.h"
#include "mpi/core/error.h"
#include "mpi/core/lock.h"
#include "mpi/core/progress.h"
#include "node/segment.h"

#define WORLD_ID UINT64_C(0x6770756665727279)

struct neighbour {
    int rank;
    int local_rank;
};

struct known {
    MPI_Comm handle;
    uint64_t id;
    uint64_t children;
    int size;
    int own_rank;
    int count;
    struct known *outer_dying;
    UT_hash_handle hh;
    struct neighbour neighbours[]; /* the other local ranks, by rank */
};

static struct known *world, *others;
static _Thread_local int paused;

/* What this thread is freeing: attribute destructors may still use it, while other threads may be given its handle. */
static _Thread_local struct known *dying;

static struct known *find(MPI_Comm comm)
{
    if (comm == MPI_COMM_WORLD || !world)
        return world;
    struct known *known;
    lock_take();
    HASH_FIND(hh, others, &comm, sizeof comm, known);
    lock_drop();
    for (struct known *other = known ? NULL : dying; other && !known; other = other->outer_dying)
        if (other->handle == comm)
            known = other;
    return known;
}

bool comm_local_peer(MPI_Comm comm, int rank, struct local_peer *peer)
{
    const struct known *known = find(comm);
    if (!known)
        return false;
    *peer = (struct local_peer){known->id, known->own_rank, -1};
    if (rank == MPI_ANY_SOURCE)
        return known->count > 0;

    for (int low = 0, high = known->count; low < high;) {
        int middle = (low + high) / 2;
        const struct neighbour *neighbour = &known->neighbours[middle];
        if (neighbour->rank == rank) {
            peer->local_rank = neighbour->local_rank;
            return segment_state(peer->local_rank) != LOCAL_RANK_DECLINED;
        }
        if (neighbour->rank < rank)
            low = middle + 1;
        else
            high = middle;
    }
    return false;
}

int comm_local_size(MPI_Comm comm)
{
    const struct known *known = find(comm);
    return known && known->count + 1 == known->size ? known->size : 0;
}

bool comm_local_ranks(MPI_Comm comm, int *rank, int local_ranks[])
{
    const struct known *known = find(comm);
    *rank = known->own_rank;
    local_ranks[known->own_rank] = segment.self;
    for (const struct neighbour *other = known->neighbours; other < known->neighbours + known->count; other++) {
        /* One that has yet to say is on its way out of MPI_Init. */
        while (segment_state(other->local_rank) == LOCAL_RANK_JOINED)
            progress_mpi();
        if (segment_state(other->local_rank) != LOCAL_RANK_READY)
            return false;
        local_ranks[other->rank] = other->local_rank;
    }
    return true;
}

static int by_rank(const void *a, const void *b)
{
    return ((const struct neighbour *)a)->rank - ((const struct neighbour *)b)->rank;
}

static struct known *allocate(MPI_Comm comm, uint64_t id, int capacity)
{
    struct known *known = calloc(1, sizeof *known + (size_t)capacity * sizeof(struct neighbour));
    if (known) {
        known->handle = comm;
        known->id = id;
    }
    return known;
}

/* This must not fail, as the peers already count on this rank to know a token. */
void comm_start(void)
{
    static union {
        struct known known;
        char room[sizeof(struct known) + LOCAL_RANKS_MAX * sizeof(struct neighbour)];
    } storage;
    if (!segment.count)
        return;
    struct known *known = &storage.known;
    known->handle = MPI_COMM_WORLD;
    known->id = WORLD_ID;
    PMPI_Comm_size(MPI_COMM_WORLD, &known->size);
    known->own_rank = segment_world_rank(segment.self);
    for (int local_rank = 0; local_rank < segment.count; local_rank++) {
        int rank = segment_world_rank(local_rank);
        if (local_rank != segment.self && rank >= 0 && rank < known->size)
            known->neighbours[known->count++] = (struct neighbour){rank, local_rank};
    }
    qsort(known->neighbours, (size_t)known->count, sizeof(struct neighbour), by_rank);
    world = known;
}

void comm_stop(void)
{
    struct known *known = others;
    HASH_CLEAR(hh, others);
    while (known) {
        struct known *next = known->hh.next;
        free(known);
        known = next;
    }
    world = NULL;
}

static bool translate(const struct known *parent, struct known *child)
{
    int ranks[LOCAL_RANKS_MAX], translated[LOCAL_RANKS_MAX];
    for (int i = 0; i < parent->count; i++)
        ranks[i] = parent->neighbours[i].rank;

    MPI_Group from = MPI_GROUP_NULL, to = MPI_GROUP_NULL;
    bool done = PMPI_Comm_size(child->handle, &child->size) == MPI_SUCCESS &&
                PMPI_Comm_rank(child->handle, &child->own_rank) == MPI_SUCCESS &&
                PMPI_Comm_group(parent->handle, &from) == MPI_SUCCESS &&
                PMPI_Comm_group(child->handle, &to) == MPI_SUCCESS &&
                PMPI_Group_translate_ranks(from, parent->count, ranks, to, translated) == MPI_SUCCESS;
    if (from != MPI_GROUP_NULL)
        PMPI_Group_free(&from);
    if (to != MPI_GROUP_NULL)
        PMPI_Group_free(&to);

    for (int i = 0; done && i < parent->count; i++)
        if (translated[i] != MPI_UNDEFINED)
            child->neighbours[child->count++] = (struct neighbour){translated[i], parent->neighbours[i].local_rank};
    qsort(child->neighbours, (size_t)child->count, sizeof(struct neighbour), by_rank);
    return done;
}

static bool copy_ranks(const struct known *parent, struct known *child)
{
    child->size = parent->size;
    child->own_rank = parent->own_rank;
    child->count = parent->count;
    memcpy(child->neighbours, parent->neighbours, (size_t)parent->count * sizeof(struct neighbour));
    return true;
}

static bool add(struct known *known)
{
    lock_take();
    HASH_ADD(hh, others, handle, sizeof known->handle, known);
    lock_drop();
    return TABLE_ADDED(known);
}

/* A failure here is an error, not a fall-back: the peers would send tokens that this rank took for empty messages. */
static int adopt(MPI_Comm comm, int rc, const MPI_Comm *handle, bool (*fill)(const struct known *, struct known *))
{
    struct known *parent = paused ? NULL : find(comm);
    if (!parent || parent->count == 0)
        return rc;
    uint64_t id = table_mix(parent->id, ++parent->children);
    if (rc != MPI_SUCCESS || *handle == MPI_COMM_NULL)
        return rc;

    struct known *child = allocate(*handle, id, parent->count);
    if (child && fill(parent, child) && add(child))
        return rc;
    free(child);
    return error_raise(comm, status_no_memory("the table of communicators"));
}

int comm_created(MPI_Comm parent, int rc, const MPI_Comm *child)
{
    return adopt(parent, rc, child, translate);
}

int comm_duplicated(MPI_Comm parent, int rc, const MPI_Comm *child)
{
    return adopt(parent, rc, child, copy_ranks);
}

int comm_destroy(int (*destroy)(MPI_Comm *), MPI_Comm *comm)
{
    struct known *known = NULL;
    lock_take();
    if (comm)
        HASH_FIND(hh, others, comm, sizeof *comm, known);
    if (known)
        HASH_DEL(others, known);
    lock_drop();
    if (!known)
        return destroy(comm);

    known->outer_dying = dying;
    dying = known;
    int rc = destroy(comm);
    dying = known->outer_dying;
    if (rc == MPI_SUCCESS || *comm == MPI_COMM_NULL || !add(known))
        free(known);
    return rc;
}

void comm_tracking_pause(void)
{
    paused++;
}

void comm_tracking_resume(void)
{
    paused--;
}
