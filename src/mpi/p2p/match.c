#include "mpi/p2p/match.h"

#include <stdlib.h>

#include "base/table.h"
#include "mpi/datatype/bytes.h"
#include "node/inbox.h"
#include "real.h"

/* The unsettled receives that want one label, in posting order. */
struct lane {
    struct label wanted;
    struct posting *postings;
    UT_hash_handle hh;
};

/* Receives are sorted into lanes only when a token turns up, so that host-only traffic never pays for it. */
static struct posting *unsorted;
static struct lane *lanes;
static struct posting *awaited;
static uint64_t next_order;

void match_enter(struct posting *posting)
{
    posting->order = next_order++;
    posting->lane = NULL;
    DL_APPEND(unsorted, posting);
}

bool match_any_posted(void)
{
    return unsorted || lanes || awaited;
}

static struct lane *find_lane(const struct label *wanted)
{
    struct lane *lane;
    HASH_FIND(hh, lanes, wanted, sizeof *wanted, lane);
    return lane;
}

/* What it finds no memory for stays unsorted. */
static void sort_into_lanes(void)
{
    while (unsorted) {
        struct posting *posting = unsorted;
        struct lane *lane = find_lane(&posting->wanted);
        if (!lane) {
            if (!(lane = calloc(1, sizeof *lane)))
                return;
            lane->wanted = posting->wanted;
            HASH_ADD(hh, lanes, wanted, sizeof lane->wanted, lane);
            if (!TABLE_ADDED(lane)) {
                free(lane);
                return;
            }
        }
        DL_DELETE(unsorted, posting);
        DL_APPEND(lane->postings, posting);
        posting->lane = lane;
    }
}

static void leave(struct posting *posting)
{
    struct lane *lane = posting->lane;
    if (!lane) {
        DL_DELETE(unsorted, posting);
        return;
    }
    DL_DELETE(lane->postings, posting);
    if (!lane->postings) {
        HASH_DEL(lanes, lane);
        free(lane);
    }
}

static bool accepts(const struct label *wanted, const struct label *label)
{
    return wanted->comm == label->comm && (wanted->source == label->source || wanted->source == MPI_ANY_SOURCE) &&
           (wanted->tag == label->tag || wanted->tag == MPI_ANY_TAG);
}

/* The earliest unsettled receive that a message with this label could match, or NULL. */
static struct posting *find_earliest(const struct label *label)
{
    struct posting *earliest = NULL;
    if (unsorted && unsorted->next)
        sort_into_lanes();
    for (int wild = 0; lanes && wild < 4; wild++) {
        struct label wanted = {label->comm, wild & 1 ? MPI_ANY_SOURCE : label->source,
                               wild & 2 ? MPI_ANY_TAG : label->tag};
        const struct lane *lane = find_lane(&wanted);
        if (lane && (!earliest || lane->postings->order < earliest->order))
            earliest = lane->postings;
    }
    for (struct posting *posting = unsorted; posting && !earliest; posting = posting->next)
        if (accepts(&posting->wanted, label))
            earliest = posting;
    return earliest;
}

static bool has_arrived(struct posting *posting)
{
    if (posting->state == POSTING_OPEN) {
        /* An error handler that the test runs may make calls that lead back here. */
        int done = 0;
        posting->state = POSTING_TESTING;
        posting->rc = real.Test(&posting->inner, &done, &posting->status);
        posting->state = done || posting->rc != MPI_SUCCESS ? POSTING_ARRIVED : POSTING_OPEN;
    }
    return posting->state >= POSTING_ARRIVED;
}

void match_note_awaited(struct posting *posting)
{
    if ((posting->awaited = posting->record && posting->record->state == RECORD_PULLABLE))
        DL_APPEND(awaited, posting);
}

static void finish(struct posting *posting, struct record *record)
{
    leave(posting);
    posting->state = POSTING_SETTLED;
    posting->record = record;
    match_note_awaited(posting);
}

/* Settles `posting`, or else the first in the chain of receives that stand before it. False if none could be. */
static bool settle_one(struct posting *posting)
{
    while (has_arrived(posting)) {
        if (posting->rc != MPI_SUCCESS || !bytes_none_in(&posting->status)) {
            finish(posting, NULL);
            return true;
        }
        struct label label = {posting->wanted.comm, posting->status.MPI_SOURCE, posting->status.MPI_TAG};
        inbox_collect();
        struct posting *earliest = inbox_has_token(&label) ? find_earliest(&label) : NULL;
        if (!earliest || earliest == posting) {
            finish(posting, inbox_first(&label, true));
            return true;
        }
        posting = earliest;
    }
    return false;
}

static void claim(struct posting *posting)
{
    if (posting->awaited)
        DL_DELETE(awaited, posting);
    posting->awaited = false;
}

bool match_settle(struct posting *posting)
{
    if (!posting->linked && has_arrived(posting))
        posting->state = POSTING_SETTLED;
    while (posting->linked && posting->state != POSTING_SETTLED && settle_one(posting))
        continue;
    claim(posting);
    return posting->state == POSTING_SETTLED;
}

bool match_probe(const struct label *label, bool take, struct record **record)
{
    inbox_collect();
    for (struct posting *earliest; inbox_has_token(label) && (earliest = find_earliest(label));)
        if (!settle_one(earliest))
            return false;
    *record = inbox_first(label, take);
    return true;
}

struct posting *match_take_awaited(void)
{
    struct label label;
    struct posting *posting;
    if (!awaited && match_any_posted()) {
        inbox_collect();
        if (inbox_next_awaited(&label) && (posting = find_earliest(&label)))
            settle_one(posting);
    }
    if ((posting = awaited))
        claim(posting);
    return posting;
}
