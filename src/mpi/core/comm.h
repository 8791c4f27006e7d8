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
struct link {
    uint64_t comm;
    int own_rank;
    int member; /* -1 for MPI_ANY_SOURCE */
};

void comm_start(void);
void comm_stop(void);

/* Whether zero-length messages to or from `rank`, which may be MPI_ANY_SOURCE, may be tokens. */
bool comm_link(MPI_Comm comm, int rank, struct link *link);

/* The communicator's size if all of its ranks are members of this node's transport; else 0. */
int comm_team_size(MPI_Comm comm);

/* For such a communicator: this rank, and each rank's member. False, on all of them, if any member has declined. */
bool comm_team_members(MPI_Comm comm, int *rank, int members[]);

/* Follow a constructor that returned `rc`, and return its result. A duplicate may not be usable yet. */
int comm_created(MPI_Comm parent, int rc, const MPI_Comm *child);
int comm_duplicated(MPI_Comm parent, int rc, const MPI_Comm *child);

/* Calls `destroy`, which is the MPI's Comm_free or Comm_disconnect. */
int comm_destroy(int (*destroy)(MPI_Comm *), MPI_Comm *comm);

/* What this thread creates in between is the MPI's own affair, and stays unknown. */
void comm_tracking_pause(void);
void comm_tracking_resume(void);

#endif
