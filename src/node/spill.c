#include "node/spill.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/tuning.h"
#include "node/segment.h"

static uint64_t rounded(uint64_t bytes)
{
    return (bytes + SHARED_ALIGNMENT - 1) / SHARED_ALIGNMENT * SHARED_ALIGNMENT;
}

static bool within_span(uint64_t place, uint64_t bytes)
{
    return place % SHARED_ALIGNMENT == 0 && place <= SPILL_SPAN && bytes <= SPILL_SPAN - place;
}

/* Whether no earlier spill is still unread there. */
static bool is_hole(uint64_t start, uint64_t bytes)
{
    off_t data = lseek(segment.fd, (off_t)start, SEEK_DATA);
    return data < 0 ? errno == ENXIO : (uint64_t)data >= start + bytes;
}

/* Places go round the span; the file itself knows which are still taken. */
static bool find_place(uint64_t bytes, uint64_t *place)
{
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    static uint64_t next;
    static bool wrapped;
    pthread_mutex_lock(&lock);
    if (!within_span(next, bytes)) {
        next = 0;
        wrapped = true;
    }
    *place = next;
    next += bytes;
    bool found = within_span(*place, bytes) && (!wrapped || is_hole(segment_spills(segment.self) + *place, bytes));
    pthread_mutex_unlock(&lock);
    return found;
}

enum status spill_create(size_t bytes, uint64_t *place)
{
    if (!find_place(rounded(bytes), place) ||
        fallocate(segment.fd, 0, (off_t)(segment_spills(segment.self) + *place), (off_t)bytes) != 0)
        return status_no_memory("a message that waits for its receiver");
    return STATUS_OK;
}

enum status spill_move(int local_rank, uint64_t place, struct buffer *buffer, size_t offset, size_t *length,
                       bool unpacking)
{
    size_t bytes = *length = *length < SPILL_PIECE ? *length : SPILL_PIECE;
    if (!within_span(place, offset) || !within_span(place + offset, bytes))
        return segment_corrupt("spill");
    char *piece = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_POPULATE, segment.fd,
                       (off_t)(segment_spills(local_rank) + place + offset));
    if (piece == MAP_FAILED)
        return status_no_memory("mapping a message in shared memory");
    enum status status = unpacking ? buffer_unpack(buffer, offset, bytes, piece, PACKED_ON_HOST)
                                   : buffer_pack(buffer, offset, bytes, piece, PACKED_ON_HOST);
    if (status == STATUS_OK)
        status = buffer_finish(buffer);
    munmap(piece, bytes);
    return status;
}

void spill_discard(int local_rank, uint64_t place, size_t bytes)
{
    if (within_span(place, bytes))
        fallocate(segment.fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, (off_t)(segment_spills(local_rank) + place),
                  (off_t)rounded(bytes));
}
