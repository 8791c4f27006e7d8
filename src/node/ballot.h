/*
 * How the ranks of a communicator learn whether all of them have brought device memory to a collective. It takes no
 * message, and a rank that has brought none only leaves word: it waits for nobody.
 */
#ifndef GPUFERRY_NODE_BALLOT_H
#define GPUFERRY_NODE_BALLOT_H

#include <stdbool.h>
#include <stdint.h>

/* One rank's part in a communicator's ballots. It starts as all zeros. */
struct ballot {
    struct ballot_box *box;
    uint64_t number;
    int voters;
};

/* Takes part in the next ballot of the communicator `id`. Every one of its ranks must take part in each. */
void ballot_cast(struct ballot *ballot, uint64_t id, int voters, bool yes);

/* Every rank that asks gets the same result. After a yes, none may cast again until all have seen it. */
enum ballot_result { BALLOT_OPEN, BALLOT_YES, BALLOT_NO };
enum ballot_result ballot_result(const struct ballot *ballot);

/* For a rank that may have lost count: all later ballots of the communicator, or of every one, end in no. */
void ballot_close(const struct ballot *ballot);
void ballot_close_all(void);

/* When the communicator is freed. */
void ballot_leave(struct ballot *ballot);

#endif
