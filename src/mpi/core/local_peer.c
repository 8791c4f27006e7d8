#include "mpi/core/local_peer.h"

#include "mpi/core/call.h"
#include "node/node.h"
#include "node/segment.h"
#include "real.h"

/* Any tag will do; a probe that finds nothing is what drives progress. */
enum { UNLIKELY_TAG = 32749 };

static enum status pack(const void *buffer, size_t offset, size_t length, void *packed)
{
    return buffer_pack(buffer, offset, length, packed);
}

static enum status unpack(const void *buffer, size_t offset, size_t length, const void *packed)
{
    return buffer_unpack(buffer, offset, length, packed);
}

static enum status finish(const void *buffer)
{
    return buffer_finish(buffer);
}

struct cargo local_peer_cargo(const struct buffer *buffer)
{
    static const struct cargo_moves moves = {pack, unpack, finish};
    const struct memory *memory = buffer->place == BUFFER_DEVICE ? &buffer->memory : NULL;
    return (struct cargo){buffer->bytes, buffer->contiguous, buffer->cuda, memory, &moves, buffer};
}

void local_peer_note_gpu(struct cuda_context *cuda)
{
    if (node_note_gpu(cuda))
        call_chores++;
}

bool local_peer_may_pull(void)
{
    return segment.count && node_has_gpu(segment.self);
}

void progress_mpi(void)
{
    int found;
    real.Iprobe(0, UNLIKELY_TAG, MPI_COMM_SELF, &found, MPI_STATUS_IGNORE);
}
