/*
 * How the ranks of a communicator agree, with no MPI message, whether a collective runs on their node or in the MPI.
 *
 * Every rank numbers the communicator's collectives. One joins the ballots when it first brings device memory, and then
 * takes part in each. Until all have joined the result is no, unless the ballot summons: in that kind every rank votes,
 * even a dormant one, which only leaves word. Nobody who votes no ever waits.
 *
 * In a unanimous ballot a rank that votes yes waits for the others. In any other, the first rank to come decides for
 * all, so that nobody waits, and the rest follow whatever memory they have brought.
 */
#ifndef GPUFERRY_NODE_BALLOT_H
#define GPUFERRY_NODE_BALLOT_H

#include <stdbool.h>
#include <stdint.h>

/* One rank's part in a communicator's ballots. It starts as all zeros. */
struct ballot {
    struct ballot_box *box;
    uint64_t comm, number;
    int voters;
    bool joined, retracted, acquainted;

    /* Once the result is yes: what the deciding rank took the call for, and what else it has decided. */
    bool carried;
    uint64_t signature;
    uint32_t terms;
};

/* The kind is the same on every rank. The signature stands for the arguments that must be. */
enum ballot_kind { BALLOT_FIRST_DECIDES, BALLOT_UNANIMOUS, BALLOT_SUMMONS };
struct vote {
    enum ballot_kind kind;
    uint64_t signature;
    bool yes;   /* only from a rank that has joined */
    bool quiet; /* the rank has no kernel under way */
};

enum ballot_result { BALLOT_OPEN, BALLOT_YES, BALLOT_NO, BALLOT_TO_DECIDE };

/* Comes first in every collective of the communicator `id`. */
static inline void ballot_begin(struct ballot *ballot, uint64_t id, int voters)
{
    ballot->comm = id;
    ballot->voters = voters;
    ballot->number += !ballot->retracted;
    ballot->carried &= ballot->retracted;
    ballot->retracted = false;
}

/* For a call that has failed without taking part: the next one takes its place. */
static inline void ballot_retract(struct ballot *ballot)
{
    ballot->retracted = true;
}

/* From this ballot on, unless no box is left. `repeats` says that some rank is this one's neighbour more than once. */
void ballot_join(struct ballot *ballot, bool repeats);

/* Whether any rank that has joined has said so. */
bool ballot_has_repeats(const struct ballot *ballot);

/* For a rank that has joined: whether the result is known to be no, so that it need not prepare a vote. */
bool ballot_is_lost(struct ballot *ballot);

/* For a rank that has joined, or is summoned. BALLOT_TO_DECIDE calls for ballot_decide at once, as others wait for it.
 */
enum ballot_result ballot_cast(struct ballot *ballot, struct vote vote);
enum ballot_result ballot_decide(struct ballot *ballot, bool yes, uint32_t terms, const int local_ranks[]);

/* After BALLOT_TO_DECIDE: whether every rank has voted, and is quiet. */
bool ballot_is_quiet(const struct ballot *ballot);

/* After BALLOT_OPEN. Every rank gets the same result. */
enum ballot_result ballot_result(struct ballot *ballot);

/* Names the current collective in the envelopes of its records. */
uint64_t ballot_name(const struct ballot *ballot);

/*
 * Whether all ranks have joined, in a way that is the same on each and on every run, as a mere look into the box is
 * not. That is from the end of a blocking call that none can leave before all have come, or else long after.
 */
bool ballot_is_acquainted(struct ballot *ballot);
void ballot_note_all_came(struct ballot *ballot);

/* For a rank that may have lost count: all later ballots of the communicator, or of every one, end in no. */
void ballot_close(struct ballot *ballot);
void ballot_close_all(void);

/* When the communicator is freed. */
void ballot_leave(struct ballot *ballot);

#endif
