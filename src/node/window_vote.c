#include "node/window_vote.h"

#include "node/segment.h"

/* The caller holds the lock. */
static struct window_tally *find_tally(uint64_t key)
{
    struct window_tally *tallies = segment.directory->window_tallies, *vacant = NULL;
    for (struct window_tally *tally = tallies; tally < tallies + WINDOW_VOTES_MAX; tally++) {
        if (tally->key == key)
            return tally;
        if (!tally->key && !vacant)
            vacant = tally;
    }
    if (vacant)
        *vacant = (struct window_tally){.key = key};
    return vacant;
}

void window_vote_cast(struct window_vote *vote, uint64_t key, int rank, int ranks, bool yes)
{
    *vote = (struct window_vote){0};
    if (!segment.seated)
        return;
    struct directory *directory = segment.directory;
    spinlock_take(&directory->window_tallies_lock);
    struct window_tally *tally = key ? find_tally(key) : NULL;
    if (tally) {
        tally->voters++;
        tally->came |= (rank_set)1 << rank;
        tally->yeses |= (rank_set)yes << rank;
        tally->refused |= !yes;
        *vote = (struct window_vote){.tally = tally, .everyone = (rank_set)((UINT64_C(1) << ranks) - 1)};
    }
    spinlock_drop(&directory->window_tallies_lock);
    if ((vote->uncounted = !tally))
        directory->uncounted_votes[segment.self]++;
}

enum window_vote_result window_vote_result(const struct window_vote *vote, bool close)
{
    struct window_tally *tally = vote->tally;
    if (!tally)
        return WINDOW_VOTE_NO;
    spinlock_take(&segment.directory->window_tallies_lock);
    bool complete = tally->yeses == vote->everyone, refused = tally->refused |= close && !complete;
    spinlock_drop(&segment.directory->window_tallies_lock);
    return refused ? WINDOW_VOTE_NO : complete ? WINDOW_VOTE_YES : WINDOW_VOTE_OPEN;
}

bool window_vote_uncounted(int local_rank)
{
    return segment.directory->uncounted_votes[local_rank] > 0;
}

void window_vote_leave(struct window_vote *vote, bool failed)
{
    struct window_tally *tally = vote->tally;
    if (vote->uncounted)
        segment.directory->uncounted_votes[segment.self]--;
    if (tally) {
        spinlock_take(&segment.directory->window_tallies_lock);
        tally->awaited |= failed;
        tally->refused |= failed && tally->came != vote->everyone;
        if (--tally->voters == 0 && (!tally->awaited || tally->came == vote->everyone))
            tally->key = 0;
        spinlock_drop(&segment.directory->window_tallies_lock);
    }
    *vote = (struct window_vote){0};
}
