/* Reads and writes of files, whatever memory their buffer is in. */
#ifndef GPUFERRY_MPI_IO_FILE_H
#define GPUFERRY_MPI_IO_FILE_H

#include <mpi.h>

#include "cuda/pointer.h"
#include "mpi/stage/blocks.h"

enum { FILE_READ = 0, FILE_WRITE = 1, FILE_COLLECTIVE = 2, FILE_NONBLOCKING = 4, FILE_SPLIT = 8 };

/* One call. The table names each parameter after its field here; a field that the call lacks is zero. */
struct file_access {
    int (*invoke)(const struct file_access *call);
    MPI_File file;
    MPI_Offset offset;
    struct side data;
    MPI_Status *status;
    MPI_Request *request;
};

/*
 * A rank that cannot stage its part of a collective takes part with no data and then raises the error, so its request
 * or split collective is active all the same.
 */
int file_examine(const struct file_access *call, unsigned kind);

static inline int file_run(const struct file_access *call, unsigned kind)
{
    return pointer_devices_possible() ? file_examine(call, kind) : call->invoke(call);
}

/* The end of any split collective. */
int file_end(const struct file_access *call);

int file_open(MPI_Comm comm, const char *name, int mode, MPI_Info info, MPI_File *file);
int file_close(MPI_File *file);

#endif
