/*
 * A duplicate of MPI_COMM_WORLD for what the ranks' engines tell each other across nodes. It exists only where every
 * rank runs gpuferry. One that was made in a later call could deadlock with a constructor of the application's.
 */
#ifndef GPUFERRY_MPI_CORE_PRIVATE_COMM_H
#define GPUFERRY_MPI_CORE_PRIVATE_COMM_H

#include <mpi.h>
#include <stdbool.h>

#include "base/status.h"
#include "base/table.h"

/* Landings have the tags from 1 to PRIVATE_LANDING_TAGS, two each, and hierarchies those above. */
enum { PRIVATE_NOTE_TAG = 0, PRIVATE_LANDING_TAGS = 16383, PRIVATE_NOTE_BYTES = 56 };

extern bool private_comm_exists;
extern MPI_Comm private_comm;

/* Every rank calls both, or none does. The second discards all that has not been received. */
bool private_comm_start(void);
void private_comm_stop(void);

/* Records the failure of an MPI call on it, if `rc` is one. */
enum status private_comm_check(int rc);

/* Posts a send or a receive of any number of bytes. */
enum private_way { PRIVATE_SEND, PRIVATE_SYNCHRONOUS_SEND, PRIVATE_RECEIVE };
enum status private_comm_post(enum private_way way, void *data, size_t bytes, int rank, int tag, MPI_Request *request);

/* The caller of the rest holds the lock. */

/* A rank of MPI_COMM_WORLD that may be sent notes. */
struct contact {
    int rank;
    bool asked; /* and has yet to answer. A dormant rank never does, and must not be buried in questions. */
    MPI_Request farewell;
    UT_hash_handle hh;
};

/* It lasts until the end. NULL if there is no memory. */
struct contact *private_contact(int rank);

/* Memory for a note, or NULL. It is either posted or freed with free(). */
struct private_note *private_note_take(void);

/* Those to one rank arrive in order. Like any small message, one needs its sender again only behind a backlog. */
enum status private_note_post(struct private_note *note, struct contact *to, const void *data, size_t bytes);

#endif
