/*
 * A large message between nodes, as a token and pieces on the private communicator, so that its download, the wire and
 * its upload overlap. Each side needs no more of the other than with a staged message: the receives of the pieces are
 * posted beforehand, and all of them are with the MPI before the sender returns to the application.
 *
 * A speculative pipeline also overlaps the GPU work ahead of the send, which often has nothing to do with its buffer.
 * Until that work ends, pieces go as they are. Then a kernel compares the buffer with the very bytes that went, and a
 * verdict tells the receiver, which uploads nothing before it. If any byte differs, or the kernel cannot run, all those
 * pieces are stale, and the whole message follows them.
 */
#ifndef GPUFERRY_MPI_P2P_PIPELINE_H
#define GPUFERRY_MPI_P2P_PIPELINE_H

#include "mpi/core/comm.h"
#include "pack/buffer.h"

/*
 * The sender, in order: pipeline_open; pipeline_begin; pipeline_publish and the token, as one step under the lock;
 * pipeline_step until it is true; pipeline_poll likewise; pipeline_close. That may also come before it is published, or
 * after pipeline_withdraw, which is for a token that is refused.
 */
struct pipeline;

/* Gives NULL, or says why that rank cannot be sent a pipeline now. The communicator and the buffer outlive it. */
const char *pipeline_open(struct communicator *comm, int rank, int tag, struct buffer *buffer, bool speculative,
                          struct pipeline **pipeline);

/*
 * Waits for the buffer's fence, and queues the first copy, so that a failure as a rule comes before the token. A
 * speculative one does not wait, and speculation_admit has noted its fence.
 */
enum status pipeline_begin(struct pipeline *pipeline);

/* Gives NULL, or says why the token may not go after all. */
const char *pipeline_publish(struct pipeline *pipeline);
void pipeline_withdraw(struct pipeline *pipeline);

/* True once every piece has been posted. After a failure the rest are empty, which fails the receive. */
bool pipeline_step(struct pipeline *pipeline, struct outcome *outcome);

/* True once they have all left. */
bool pipeline_poll(struct pipeline *pipeline, struct outcome *outcome);

/* It takes NULL. */
void pipeline_close(struct pipeline *pipeline);

#endif
