/*
 * A box says only how far the ballots have been decided, since a rank may be any number of collectives behind. The rank
 * that decides for yes first posts a verdict to each of the others, so one that finds none knows that it was no. Where
 * every rank has voted, none is behind, and the box has the verdict until they have all voted again.
 */
#include "node/ballot.h"

#include "base/table.h"
#include "base/tuning.h"
#include "node/inbox.h"
#include "node/record.h"
#include "node/segment.h"

static bool take_box(struct ballot *ballot)
{
    struct directory *directory = segment.directory;
    int own = -1, vacant = -1;
    if (ballot->box)
        return true;
    spinlock_take(&directory->boxes_lock);
    for (int i = 0; i < BALLOT_BOXES && own < 0; i++) {
        own = directory->box_comms[i] == ballot->comm ? i : -1;
        vacant = vacant >= 0 || directory->box_comms[i] ? vacant : i;
    }
    if (own < 0 && (own = vacant) >= 0) {
        directory->box_comms[own] = ballot->comm;
        directory->boxes[own] = (struct ballot_box){0};
    }
    if (own >= 0)
        (ballot->box = &directory->boxes[own])->holders++;
    spinlock_drop(&directory->boxes_lock);
    return own >= 0;
}

/* This rank has gone into the MPI for every earlier collective, and left no word of it. */
void ballot_join(struct ballot *ballot, bool repeats)
{
    if (!take_box(ballot))
        return;
    struct ballot_box *box = ballot->box;
    spinlock_take(&box->lock);
    box->joined++;
    box->repeats |= repeats;
    if (box->last_join < ballot->number)
        box->last_join = ballot->number;
    if (box->decided < ballot->number - 1)
        box->decided = ballot->number - 1;
    spinlock_drop(&box->lock);
    ballot->joined = true;
}

bool ballot_has_repeats(const struct ballot *ballot)
{
    return ballot->box && ballot->box->repeats;
}

uint64_t ballot_name(const struct ballot *ballot)
{
    return table_mix(ballot->comm, table_mix(0, ballot->number));
}

static struct envelope verdict_envelope(const struct ballot *ballot)
{
    return (struct envelope){ballot_name(ballot), 0, TAG_VERDICT};
}

static bool is_decided(const struct ballot *ballot)
{
    return ballot->box->decided >= ballot->number;
}

static enum ballot_result read_verdict(struct ballot *ballot)
{
    const struct ballot_box *box = ballot->box;
    if (!ballot->carried && box->carried == ballot->number) {
        ballot->carried = true;
        ballot->terms = box->terms;
    }
    struct record *record = ballot->joined && !ballot->carried ? inbox_take_collective(verdict_envelope(ballot)) : NULL;
    if (record) {
        ballot->carried = true;
        ballot->signature = record->offset;
        ballot->terms = record->grant;
        record_return(record);
    }
    return ballot->carried ? BALLOT_YES : BALLOT_NO;
}

bool ballot_is_lost(struct ballot *ballot)
{
    return is_decided(ballot) && read_verdict(ballot) == BALLOT_NO;
}

static bool is_closed(const struct ballot_box *box)
{
    return box->closed || segment.directory->ballots_closed;
}

/* The box stays locked for a rank that is to decide. */
static enum ballot_result count_vote(const struct ballot *ballot, struct vote vote)
{
    struct ballot_box *box = ballot->box;
    if (box->open != ballot->number) {
        box->open = ballot->number;
        box->signature = vote.signature;
        box->yeses = 0;
        box->quiet = true;
    }
    box->quiet &= vote.quiet;
    if (!vote.yes || is_closed(box) || vote.signature != box->signature ||
        (vote.kind != BALLOT_SUMMONS && box->joined < ballot->voters)) {
        box->decided = ballot->number;
        return BALLOT_NO;
    }
    return vote.kind == BALLOT_FIRST_DECIDES || ++box->yeses == ballot->voters ? BALLOT_TO_DECIDE : BALLOT_OPEN;
}

/* A rank that finds no box cannot leave word, and others could find one later and wait in it. */
enum ballot_result ballot_cast(struct ballot *ballot, struct vote vote)
{
    if (!take_box(ballot)) {
        ballot_close_all();
        return BALLOT_NO;
    }
    struct ballot_box *box = ballot->box;
    if (vote.kind == BALLOT_SUMMONS && !box->summoned)
        box->summoned = true;
    if (is_decided(ballot))
        return read_verdict(ballot);
    ballot->signature = vote.yes ? vote.signature : ballot->signature;
    spinlock_take(&box->lock);
    bool late = is_decided(ballot);
    enum ballot_result result = late ? BALLOT_NO : count_vote(ballot, vote);
    if (result != BALLOT_TO_DECIDE)
        spinlock_drop(&box->lock);
    return late ? read_verdict(ballot) : result;
}

bool ballot_is_quiet(const struct ballot *ballot)
{
    return ballot->box->quiet && ballot->box->yeses == ballot->voters;
}

/* To all of the others or to none. */
static bool post_verdicts(const struct ballot *ballot, const int local_ranks[])
{
    struct record *records[LOCAL_RANKS_MAX];
    int taken = 0;
    while (taken < ballot->voters && (records[taken] = record_take(FOR_COLLECTIVE)))
        taken++;
    for (int rank = 0; rank < taken; rank++) {
        if (taken < ballot->voters || local_ranks[rank] == segment.self) {
            record_give(records[rank]);
            continue;
        }
        records[rank]->offset = ballot->signature;
        records[rank]->grant = ballot->terms;
        record_post_note(records[rank], RECORD_NOTE, 0, verdict_envelope(ballot), local_ranks[rank]);
    }
    return taken == ballot->voters;
}

enum ballot_result ballot_decide(struct ballot *ballot, bool yes, uint32_t terms, const int local_ranks[])
{
    struct ballot_box *box = ballot->box;
    bool all_wait = box->yeses == ballot->voters;
    ballot->terms = terms;
    ballot->carried = yes && (all_wait || post_verdicts(ballot, local_ranks));
    if (ballot->carried && all_wait) {
        box->terms = terms;
        box->carried = ballot->number;
    }
    box->decided = ballot->number;
    spinlock_drop(&box->lock);
    return ballot->carried ? BALLOT_YES : BALLOT_NO;
}

enum ballot_result ballot_result(struct ballot *ballot)
{
    if (is_closed(ballot->box))
        return ballot_cast(ballot, (struct vote){.kind = BALLOT_UNANIMOUS});
    return is_decided(ballot) ? read_verdict(ballot) : BALLOT_OPEN;
}

static bool get_acquainted(struct ballot *ballot, uint64_t ballots_since)
{
    struct ballot_box *box = ballot->box;
    if (ballot->acquainted || !ballot->joined)
        return ballot->acquainted;
    spinlock_take(&box->lock);
    ballot->acquainted = box->joined == ballot->voters && box->last_join + ballots_since <= ballot->number;
    spinlock_drop(&box->lock);
    return ballot->acquainted;
}

bool ballot_is_acquainted(struct ballot *ballot)
{
    return get_acquainted(ballot, BALLOTS_TO_ACQUAINT);
}

void ballot_note_all_came(struct ballot *ballot)
{
    get_acquainted(ballot, 0);
}

void ballot_close(struct ballot *ballot)
{
    if (take_box(ballot))
        ballot->box->closed = true;
    else
        ballot_close_all();
}

void ballot_close_all(void)
{
    segment.directory->ballots_closed = true;
}

/* Word that was left for a rank that is summoned must still be there when it comes. */
void ballot_leave(struct ballot *ballot)
{
    struct directory *directory = segment.directory;
    struct ballot_box *box = ballot->box;
    if (!box)
        return;
    spinlock_take(&directory->boxes_lock);
    box->departed++;
    if (--box->holders == 0 && (!box->summoned || box->departed == ballot->voters))
        directory->box_comms[box - directory->boxes] = 0;
    spinlock_drop(&directory->boxes_lock);
    ballot->box = NULL;
}
