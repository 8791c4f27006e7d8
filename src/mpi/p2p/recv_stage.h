/* Where the MPI puts a message for a device buffer, and the move from there, or from a token's record, to the buffer.
 */
#ifndef GPUFERRY_MPI_P2P_RECV_STAGE_H
#define GPUFERRY_MPI_P2P_RECV_STAGE_H

#include "mpi/core/progress.h"
#include "mpi/datatype/bytes.h"
#include "mpi/p2p/match.h"
#include "mpi/p2p/pipeline_recv.h"
#include "mpi/p2p/transfer.h"
#include "mpi/stage/bounce.h"
#include "node/node_recv.h"

struct recv_stage {
    struct account *account; /* the receive's */
    struct bounce bounce;
    struct node_recv incoming;   /* if the message is a token from this node */
    struct pipeline_recv pieces; /* and if it is one from another */
    struct progress_op op;
    struct bytes wire; /* until it is posted */
    size_t bytes;      /* being copied */
    bool truncated;
    bool maybe_direct; /* the MPI has the buffer, and only the message will tell the report what it has written */
    atomic_bool held;  /* the same call's send is still reading the buffer */
};

/* Who may have sent the message. One from this node is likely to be a token, which writes nothing where it lands. */
enum senders { SENDERS_FAR, SENDERS_NEAR, SENDERS_EITHER };

/*
 * Prepares a stage that has only its account for a device buffer, and gives the arguments to post in `wire`; once they
 * are posted, call recv_stage_posted. With the direct route nothing is left to do, unless a token comes.
 */
enum status recv_stage_open(struct recv_stage *stage, const struct transfer *transfer, enum senders senders,
                            struct transfer *wire);
void recv_stage_posted(struct recv_stage *stage);

/* For a settled receive: corrects its status, and starts `op`, unless there is nothing to move. */
void recv_stage_begin(struct recv_stage *stage, const struct transfer *transfer, struct posted_recv *posted);

/* Whether this thread has just stepped it, and found that pieces from another node have yet to come. */
bool recv_stage_lacked_pieces(const struct recv_stage *stage);

/* Once `op` has finished: MPI_SUCCESS, or the class of an error that has been explained and has yet to be raised. */
int recv_stage_end(struct recv_stage *stage);

#endif
