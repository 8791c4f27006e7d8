/*
 * A box holds the number of the latest ballot and its count of yeses, in one word. A rank that finds a later number
 * knows that its own ballot ended in no, since a yes would have kept the others waiting for it.
 */
#include "node/ballot.h"

#include <sched.h>

#include "node/segment.h"

#define TALLY(number, yeses) ((uint64_t)(number) << 8 | (yeses))
#define CLOSED UINT64_MAX

enum { REFUSED = 255 };

static void lock_boxes(void)
{
    while (atomic_exchange(&segment.directory->boxes_locked, true))
        sched_yield();
}

static void unlock_boxes(void)
{
    segment.directory->boxes_locked = false;
}

/* Once some rank has found no box, none is handed out, or a later rank could wait in one for that rank. */
static struct ballot_box *take_box(uint64_t id)
{
    struct directory *directory = segment.directory;
    struct ballot_box *own = NULL, *vacant = NULL;
    lock_boxes();
    for (struct ballot_box *box = directory->boxes; box < directory->boxes + BALLOT_BOXES && !own; box++) {
        own = box->comm == id ? box : NULL;
        vacant = vacant || box->comm ? vacant : box;
    }
    if (!own && vacant && !directory->ballots_closed) {
        own = vacant;
        own->comm = id;
        own->departed = 0;
        own->tally = 0;
    }
    if (!own)
        ballot_close_all();
    unlock_boxes();
    return own;
}

void ballot_cast(struct ballot *ballot, uint64_t id, int voters, bool yes)
{
    if (ballot->number++ == 0) {
        ballot->box = take_box(id);
        ballot->voters = voters;
    }
    if (!ballot->box)
        return;
    uint64_t none = TALLY(ballot->number, 0), refused = none + REFUSED, seen = ballot->box->tally;
    while (seen < refused &&
           !atomic_compare_exchange_weak(&ballot->box->tally, &seen, yes ? (seen < none ? none : seen) + 1 : refused))
        continue;
}

enum ballot_result ballot_result(const struct ballot *ballot)
{
    uint64_t refused = TALLY(ballot->number, REFUSED), seen = ballot->box ? ballot->box->tally : CLOSED;
    if (seen == TALLY(ballot->number, (unsigned)ballot->voters))
        return BALLOT_YES;
    if (seen < refused && segment.directory->ballots_closed)
        atomic_compare_exchange_strong(&ballot->box->tally, &seen, refused);
    return seen < refused ? BALLOT_OPEN : BALLOT_NO;
}

void ballot_close(const struct ballot *ballot)
{
    if (ballot->box)
        ballot->box->tally = CLOSED;
}

void ballot_close_all(void)
{
    segment.directory->ballots_closed = true;
}

void ballot_leave(struct ballot *ballot)
{
    if (!ballot->box)
        return;
    lock_boxes();
    if (++ballot->box->departed == ballot->voters)
        ballot->box->comm = 0;
    unlock_boxes();
    ballot->box = NULL;
}
