/* Packing, and the buffer for buffered sends. */
#ifndef GPUFERRY_MPI_LOCAL_LOCAL_H
#define GPUFERRY_MPI_LOCAL_LOCAL_H

#include <mpi.h>
#include <stddef.h>

#include "mpi/stage/blocks.h"
#include "real.h"

/* Where the errors go of a call that may have no communicator, and so a zero in that field. */
static inline MPI_Comm local_comm(MPI_Comm comm)
{
    return comm ? comm : MPI_COMM_NULL;
}

/* A call of MPI_Pack or MPI_Unpack, or of their external forms. The table names each parameter after its field. */
struct packing {
    int (*invoke)(const struct packing *call);
    const char *representation;
    struct side data;
    void *packed;
    MPI_Count size;
    void *position; /* an integer as wide as the call says */
    MPI_Comm comm;
};

enum { PACKING_PACK = 0, PACKING_UNPACK = 1, PACKING_EXTERNAL = 2 };

int local_pack(const struct packing *call, unsigned kind, size_t position_width);

/* A call that attaches a buffer to the process, a communicator or a session. */
struct attachment {
    int (*invoke)(const struct attachment *call);
    void *buffer;
    MPI_Count size;
    MPI_Comm comm;
    MPI_Session session;
};

/* The MPI writes into the buffer with the CPU, so device memory gets a host substitute until it is detached. */
int local_attach(const struct attachment *call);

/* Follows a detach call that returned `rc`, and puts the application's own address in `*address`. Returns `rc`. */
int local_detached(int rc, void *address);

#endif
