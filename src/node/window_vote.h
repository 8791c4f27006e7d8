/*
 * How the ranks that are making a window learn, with no message, whether all of them can map it. Each votes before the
 * MPI's constructor and leaves after it, which no rank returns from before all have entered. So one that says no waits
 * for nobody, and its vote is still there for the last to come. Thread-safe.
 */
#ifndef GPUFERRY_NODE_WINDOW_VOTE_H
#define GPUFERRY_NODE_WINDOW_VOTE_H

#include "node/shared_window.h"

/* All zeros is no vote. */
struct window_vote {
    struct window_tally *tally;
    rank_set everyone;
    bool uncounted;
};

enum window_vote_result { WINDOW_VOTE_OPEN, WINDOW_VOTE_YES, WINDOW_VOTE_NO };

/* `key` names the window alike on all ranks. A rank that does not know it gives 0, and is uncounted. */
void window_vote_cast(struct window_vote *vote, uint64_t key, int rank, int ranks, bool yes);

/* With `close`, a vote that is still open ends in no, for all ranks. */
enum window_vote_result window_vote_result(const struct window_vote *vote, bool close);

/* Whether that rank is making some window in whose vote it could not take part. */
bool window_vote_uncounted(int local_rank);

/* A constructor that has `failed` may not have waited, so then the vote is kept for those who have yet to come. */
void window_vote_leave(struct window_vote *vote, bool failed);

#endif
