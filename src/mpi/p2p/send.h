/* Sends from device memory, and messages of no bytes to a rank that could take them for tokens. */
#ifndef GPUFERRY_MPI_P2P_SEND_H
#define GPUFERRY_MPI_P2P_SEND_H

#include "cuda/pool.h"
#include "cuda/scratch.h"
#include "mpi/p2p/transfer.h"
#include "node/node_send.h"

enum send_mode {
    SEND_STANDARD,
    SEND_BUFFERED,
    SEND_SYNCHRONOUS,
    SEND_READY,
    SEND_FROM_COPY, /* standard, but the buffer, device or host, may be overwritten as soon as the send has begun */
};

struct send {
    MPI_Request inner; /* null once it has completed, with this result */
    int rc;
    MPI_Status status;
    MPI_Comm comm;
    bool is_token; /* or a message of no bytes that has a record */
    bool holds_comm;
    struct buffer buffer;
    struct pool_block block;
    struct scratch scratch;
    struct node_send outgoing;
};

int send_blocking(enum send_mode mode, const struct transfer *transfer);
int send_nonblocking(enum send_mode mode, const struct transfer *transfer, MPI_Request *handle);

bool send_needs_shim(const struct transfer *transfer);

/* One send as a part of a larger operation. The last three are a request_kind's hooks. */
int send_begin(struct send *send, enum send_mode mode, const struct transfer *transfer);
bool send_poll(void *send, int *rc, MPI_Status *status);
int send_cancel(void *send);
bool send_detach(void *send);

#endif
