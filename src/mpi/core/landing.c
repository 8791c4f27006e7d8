#include "mpi/core/landing.h"

#include <stdlib.h>

#include "base/settings.h"
#include "base/table.h"
#include "mpi/core/lock.h"
#include "mpi/core/private_comm.h"
#include "real.h"

enum { PAGE = 4096 };

static struct landing *all;
static size_t bytes_held, count;

/* Lengths that differ by a little get the same capacity. */
static struct credit measure(size_t length, bool speculative)
{
    size_t step = (size_t)1 << (63 - __builtin_clzll(length | PAGE)) >> 2;
    size_t capacity = (length + step - 1) / step * step, pieces = capacity / PIPELINE_PIECE_MIN;
    pieces = pieces > PIPELINE_PIECES_MAX ? PIPELINE_PIECES_MAX : pieces + (pieces == 0);
    size_t piece = (capacity + pieces * PAGE - 1) / (pieces * PAGE) * PAGE, ahead = SPECULATION_MAX / piece;
    ahead = ahead > pieces ? pieces : ahead + (ahead == 0);
    return (struct credit){.stale_max = speculative ? (int)ahead : 0, .capacity = capacity, .piece = piece};
}

static size_t room_of(const struct credit *credit)
{
    return credit_room(credit, credit->stale_max, credit->capacity);
}

static int unused_tag(void)
{
    static int latest = -1;
    for (;;) {
        latest = latest + 2 < PRIVATE_LANDING_TAGS ? latest + 2 : 1;
        const struct landing *holder = all;
        while (holder && holder->credit.tag != latest)
            holder = holder->newer;
        if (!holder)
            return latest;
    }
}

static void cancel(MPI_Request *request)
{
    if (*request != MPI_REQUEST_NULL && real.Cancel(request) == MPI_SUCCESS)
        real.Wait(request, MPI_STATUS_IGNORE);
    *request = MPI_REQUEST_NULL;
}

static void call_off(struct landing *landing)
{
    while (landing->posted > 0)
        cancel(&landing->requests[--landing->posted]);
    cancel(&landing->verdict);
}

bool landing_renew(struct landing *landing)
{
    const struct credit *credit = &landing->credit;
    size_t room = room_of(credit);
    ASSERT(lock_held());
    call_off(landing);
    for (int piece = 0; piece < credit_pieces(credit, room); landing->posted = ++piece)
        if (private_comm_post(PRIVATE_RECEIVE, landing->host.data + credit_start(credit, piece, room),
                              credit_bytes(credit, piece, room), landing->world_rank, credit->tag,
                              &landing->requests[piece]) != STATUS_OK)
            return false;
    return !credit->stale_max ||
           private_comm_post(PRIVATE_RECEIVE, landing->verdict_bytes, (size_t)credit->stale_max, landing->world_rank,
                             credit_verdict_tag(credit), &landing->verdict) == STATUS_OK;
}

/* They stay while they are idle, so they leave half of the pinned memory to the rest. */
struct landing *landing_open(int world_rank, size_t length, bool speculative)
{
    struct credit credit = measure(length, speculative);
    ASSERT(lock_held());
    if (count >= landing_share(LANDINGS_MAX, speculative) ||
        bytes_held + room_of(&credit) > landing_share(settings_get()->pinned_max / 2, speculative))
        return NULL;
    struct landing *landing = malloc(sizeof *landing);
    if (!landing)
        return NULL;
    credit.tag = unused_tag();
    *landing = (struct landing){credit, world_rank, .verdict = MPI_REQUEST_NULL};
    DL_APPEND2(all, landing, older, newer);
    bytes_held += room_of(&credit);
    count++;
    if (pool_take(cuda_latest(), room_of(&credit), &landing->host) == STATUS_OK && landing_renew(landing))
        return landing;
    landing_close(landing);
    return NULL;
}

void landing_close(struct landing *landing)
{
    ASSERT(lock_held());
    call_off(landing);
    pool_give(&landing->host);
    DL_DELETE2(all, landing, older, newer);
    bytes_held -= room_of(&landing->credit);
    count--;
    free(landing);
}
