#include "node/node.h"

#include "base/message.h"
#include "base/settings.h"
#include "base/table.h"
#include "node/grant.h"
#include "node/import.h"
#include "node/segment.h"
#include "node/slot.h"

enum { UNDER_MPS = 1, ANY_GPU = 2 };

static void log_absence(void)
{
    message_log(LOG_INFO, "the same-node transport is not in use: %s", status_cause());
}

void node_join(void)
{
    if (settings_get()->ipc && segment.fd < 0 && segment_join() != STATUS_OK)
        log_absence();
}

void node_start(int world_rank, bool willing)
{
    if (segment.fd < 0 || segment.count)
        return;
    if (segment_seal(world_rank, willing) == STATUS_OK)
        message_log(LOG_INFO, "the same-node transport joins %d ranks", segment.count);
    else
        log_absence();
}

void node_stop(void)
{
    if (!segment.count)
        return;
    import_close_all();
    slot_unpin_all();
    segment_leave();
}

uint64_t node_gpu_name(const struct cuda_context *cuda)
{
    const struct cuda_identity *identity = cuda_identity(cuda);
    uint64_t name = table_hash(&identity->uuid, sizeof identity->uuid) & ~(uint64_t)UNDER_MPS;
    return name | ANY_GPU | (identity->mps ? UNDER_MPS : 0);
}

bool node_gpus_take_turns(uint64_t name, uint64_t other)
{
    return (name ^ other) <= UNDER_MPS && !(name & other & UNDER_MPS);
}

bool node_note_gpu(struct cuda_context *cuda)
{
    static struct cuda_context *_Atomic noted;
    if (atomic_load_explicit(&noted, memory_order_relaxed) == cuda)
        return false;
    segment.directory->gpus[segment.self] = node_gpu_name(cuda);
    return atomic_exchange(&noted, cuda) == NULL;
}

static uint64_t gpu_of(int local_rank)
{
    return atomic_load_explicit(&segment.directory->gpus[local_rank], memory_order_relaxed);
}

bool node_has_gpu(int local_rank)
{
    return gpu_of(local_rank) != 0;
}

bool node_time_sliced(int local_rank)
{
    uint64_t cuda = gpu_of(local_rank);
    for (int other = 0; other < segment.count; other++)
        if (other != local_rank && node_gpus_take_turns(cuda, gpu_of(other)))
            return true;
    return false;
}

void node_progress(bool thorough)
{
    if (!segment.count)
        return;
    grant_sweep(thorough);
    import_serve();
}
