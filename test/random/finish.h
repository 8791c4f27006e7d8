/* Every way to complete requests. */
#ifndef GPUFERRY_TEST_RANDOM_FINISH_H
#define GPUFERRY_TEST_RANDOM_FINISH_H

#include "support/mpi_random_type.h"

enum { PENDING_MAX = 256 };

struct pending {
    MPI_Request request;
    bool active;
    bool due;   /* waiting for it cannot deadlock */
    bool alone; /* kept out of arrays: when a request fails, which others complete is up to the MPI */

    /* Runs as soon as the call that completed the request has returned. */
    void (*done)(struct pending *pending, int rc, const MPI_Status *status);
};

/* Completes `wanted` by a random call, and with it whichever of the others that call reports. */
void finish_one(struct choices *choices, struct pending *wanted, struct pending *const *all, int count);

/* Tests one request a few times, and completes it if it is done. */
void finish_if_done(struct pending *pending);

/* Completes what one test finds. */
void finish_some(struct pending *const *all, int count);

#endif
