/*
 * The communicators that the same-node transport serves: MPI_COMM_WORLD and what is derived from it by calls that all
 * of the parent's ranks make. Those calls come in one order everywhere, so the n-th child of a parent has the same ID
 * on every rank with no message sent. Any other communicator is unknown to all of its ranks alike, and is staged.
 */
#ifndef GPUFERRY_MPI_CORE_COMM_H
#define GPUFERRY_MPI_CORE_COMM_H

#include <mpi.h>
#include <stdbool.h>
#include <stdint.h>

/* The way to a peer on this node. */
struct local_peer {
    uint64_t comm;
    int own_rank;
    int local_rank; /* -1 for MPI_ANY_SOURCE */
};

void comm_start(void);
void comm_stop(void);

/* Whether zero-length messages to or from `rank`, which may be MPI_ANY_SOURCE, may be tokens. */
bool comm_local_peer(MPI_Comm comm, int rank, struct local_peer *peer);

/* The communicator's size if all of its ranks are local ranks of this node's transport; else 0. */
int comm_local_size(MPI_Comm comm);

/* For such a communicator: this rank, and each rank's local rank. False, on all of them, if any local rank has
 * declined. */
bool comm_local_ranks(MPI_Comm comm, int *rank, int local_ranks[]);

/* Follow a constructor that returned `rc`, and return its result. A duplicate may not be usable yet. */
int comm_created(MPI_Comm parent, int rc, const MPI_Comm *child);
int comm_duplicated(MPI_Comm parent, int rc, const MPI_Comm *child);

/* Calls `destroy`, which is the MPI's Comm_free or Comm_disconnect. */
int comm_destroy(int (*destroy)(MPI_Comm *), MPI_Comm *comm);

/* What this thread creates in between is the MPI's own affair, and stays unknown. */
void comm_tracking_pause(void);
void comm_tracking_resume(void);

#endif
