/*
 * An MPI buffer argument, and moving its data to and from packed form: the bytes of its type map, in order, with no
 * gaps. That is what travels when it is sent as MPI_BYTE.
 */
#ifndef GPUFERRY_MPI_DATATYPE_BUFFER_H
#define GPUFERRY_MPI_DATATYPE_BUFFER_H

#include <mpi.h>
#include <stdbool.h>
#include <stddef.h>

#include "base/status.h"
#include "cuda/cuda_context.h"
#include "cuda/pointer.h"

enum buffer_place { BUFFER_HOST, BUFFER_DEVICE, BUFFER_MIXED /* host and device, or several contexts */ };

struct buffer {
    char *origin; /* as the application gave it; may be MPI_BOTTOM */
    size_t count;
    struct layout *layout;
    size_t bytes;     /* the packed size */
    char *contiguous; /* the first byte, if the data is in packed form already and in one place; else NULL */
    enum buffer_place place;
    struct memory memory;      /* of the first byte on a device, unless the place is BUFFER_HOST */
    struct cuda_context *cuda; /* likewise; NULL for BUFFER_HOST */
};

/* Bracket the life of the MPI: the layout cache is an attribute of each datatype. Neither touches CUDA. */
void buffer_start(void);
void buffer_stop(void);

/*
 * Whether any of the data is in device memory; the host path of every call. False when there is no data, and for
 * arguments that the MPI will reject by itself: a negative count, a null datatype, a null buffer of a predefined type.
 * True when it cannot tell, so that buffer_open gets to say why.
 */
bool buffer_on_device(const void *origin, MPI_Count count, MPI_Datatype type);

/* Works for any place. The result stays valid after `type` is freed. Device data past its allocation is refused. */
enum status buffer_open(const void *origin, MPI_Count count, MPI_Datatype type, struct buffer *buffer);

/* Ignores a buffer that is all zeros, and leaves it so. */
void buffer_close(struct buffer *buffer);

/*
 * Queue the move of packed bytes [offset, offset + length), after the application's earlier GPU work. `packed` holds
 * just those bytes; it may be pageable, within one pinned range or, unless the place is BUFFER_HOST, on a device.
 * No byte outside that part of the type map is written. After a failure nothing is left running.
 */
enum status buffer_pack(const struct buffer *buffer, size_t offset, size_t length, void *packed);
enum status buffer_unpack(const struct buffer *buffer, size_t offset, size_t length, const void *packed);

/* Blocks until the queued moves are done. */
enum status buffer_finish(const struct buffer *buffer);

#endif
