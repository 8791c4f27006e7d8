/*
 * A window on device memory. The application's memory is the private copy of MPI's separate memory model, and the MPI
 * is given a public copy on the host. The caller keeps two threads from working on one copy.
 */
#ifndef GPUFERRY_MPI_RMA_RMA_SEPARATE_H
#define GPUFERRY_MPI_RMA_RMA_SEPARATE_H

#include <stdbool.h>
#include <stddef.h>

#include "mpi/datatype/buffer.h"
#include "mpi/rma/rma_marks.h"
#include "pack/digests.h"

struct rma_separate {
    struct buffer device;   /* all zeros for a window on host memory */
    char *exposed;          /* the public copy */
    size_t room;            /* behind it, for a footprint */
    char *shadow;           /* what each byte was when the two last agreed */
    struct digests digests; /* of the shadow */
};

enum merge {
    MERGE_REFRESH,  /* remote updates reach the device; local stores may reach the public copy */
    MERGE_COMPLETE, /* the same, at the end of an epoch or operation, whose start followed the application's work */
    MERGE_BOTH,
    MERGE_UPDATES, /* remote updates alone, in a call that has just published the stores */
};

/* Takes over `device`, which is contiguous, unless it fails. The public copy gets so much `room` behind it, all zeros.
 */
enum status rma_separate_open(struct buffer *device, size_t room, struct rma_separate *copy);
void rma_separate_close(struct rma_separate *copy);

/* False once the application has freed the memory. */
bool rma_separate_backed(const struct rma_separate *copy);

/* Whether there are remote updates that the device has not seen. */
bool rma_separate_ahead(const struct rma_separate *copy);

/*
 * Merges bytes [first, end). A byte that changed on both sides takes the remote value; the merge goes on, and ends
 * with STATUS_UNSUPPORTED.
 */
enum status rma_separate_merge(struct rma_separate *copy, enum merge merge, size_t first, size_t end,
                               struct account *account);

/* The same for the whole window, less what can be told to be unchanged. It takes NULL for `marks`. */
enum status rma_separate_merge_changes(struct rma_separate *copy, enum merge merge, const struct rma_marks *marks,
                                       bool in_fence, struct account *account);

#endif
