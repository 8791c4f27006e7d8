#include "node/sharing.h"

#include "base/job.h"
#include "base/message.h"
#include "base/table.h"
#include "cuda/driver.h"
#include "node/segment.h"

enum { UNDER_MPS = 1, ANY_GPU = 2 };

/* How many ranks the node has at most, if the directory does not list them all; else 0. Sessions tell nothing. */
static int crowd = INT32_MAX;

void sharing_start(int world_size)
{
    int ranks = job_local_size();
    if (!ranks)
        ranks = segment.seated ? segment.seated : world_size;
    crowd = ranks > segment.seated ? ranks : 0;
}

static uint64_t name_of(const CUuuid *uuid)
{
    return (table_hash(uuid, sizeof *uuid) & ~(uint64_t)UNDER_MPS) | ANY_GPU;
}

uint64_t sharing_gpu_name(const struct cuda_context *cuda)
{
    const struct cuda_identity *identity = cuda_identity(cuda);
    return name_of(&identity->uuid) | (identity->mps ? UNDER_MPS : 0);
}

bool sharing_same_gpu(uint64_t name, uint64_t other)
{
    return (name ^ other) <= UNDER_MPS;
}

bool sharing_takes_turns(uint64_t name, uint64_t other)
{
    return sharing_same_gpu(name, other) && !(name & other & UNDER_MPS);
}

uint64_t sharing_gpu_of(int local_rank)
{
    return atomic_load_explicit(&segment.directory->gpus[local_rank], memory_order_relaxed);
}

static bool is_seen_to_take_turns(uint64_t gpu, int local_rank)
{
    for (int other = 0; other < segment.seated; other++)
        if (other != local_rank && sharing_takes_turns(gpu, sharing_gpu_of(other)))
            return true;
    return false;
}

static bool is_time_sliced(uint64_t gpu, int local_rank)
{
    if (is_seen_to_take_turns(gpu, local_rank))
        return true;
    int gpus = 0;
    return crowd > 1 && !(gpu & UNDER_MPS) && (driver.cuDeviceGetCount(&gpus) != CUDA_SUCCESS || crowd > gpus);
}

/*
 * Under MPS, another client's kernel keeps its cores until it ends, and a rank's may be waiting for this one. Drivers
 * before CUDA 12.3 do not report MPS, so no rank may share the GPU in any way. The directory has only each
 * rank's latest GPU.
 */
static bool is_exclusive(uint64_t gpu)
{
    if (crowd > 1)
        return false;
    for (int other = 0; other < segment.seated; other++)
        if (other != segment.self && (!sharing_has_gpu(other) || sharing_same_gpu(gpu, sharing_gpu_of(other)) ||
                                      (gpu & UNDER_MPS && segment.directory->changed_gpu[other])))
            return false;
    return true;
}

static void log_change(bool time_sliced, bool mps, bool exclusive)
{
    static const char *_Atomic told;
    const char *news = time_sliced ? "time-slices its GPU"
                       : exclusive ? "has its GPU to itself"
                       : mps       ? "shares its GPU under MPS"
                                   : "knows of no other rank on its GPU";
    if (atomic_load_explicit(&told, memory_order_relaxed) != news && atomic_exchange(&told, news) != news)
        message_log(LOG_INFO, "this rank %s", news);
}

void sharing_note(struct cuda_context *cuda)
{
    uint64_t gpu = sharing_gpu_name(cuda);
    if (segment.seated && sharing_gpu_of(segment.self) != gpu) {
        if (sharing_has_gpu(segment.self))
            segment.directory->changed_gpu[segment.self] = true;
        segment.directory->gpus[segment.self] = gpu;
    }
    bool time_sliced = is_time_sliced(gpu, segment.self);
    if (time_sliced != cuda_time_sliced(cuda))
        cuda_set_time_sliced(cuda, time_sliced);
    bool exclusive = is_exclusive(gpu);
    if (exclusive != cuda_exclusive(cuda))
        cuda_set_exclusive(cuda, exclusive);
    log_change(time_sliced, gpu & UNDER_MPS, exclusive);
}

bool sharing_has_gpu(int local_rank)
{
    return sharing_gpu_of(local_rank) != 0;
}

bool sharing_time_sliced(int local_rank)
{
    return is_time_sliced(sharing_gpu_of(local_rank), local_rank);
}

bool sharing_surely_time_sliced(void)
{
    return segment.seated && sharing_has_gpu(segment.self) &&
           is_seen_to_take_turns(sharing_gpu_of(segment.self), segment.self);
}

static atomic_bool fails_to_map;

void sharing_note_failure_to_map(void)
{
    if (!sharing_fails_to_map())
        fails_to_map = true;
}

bool sharing_fails_to_map(void)
{
    return atomic_load_explicit(&fails_to_map, memory_order_relaxed);
}

static bool is_hidden(uint64_t gpu)
{
    int count = 0;
    if (driver.cuDeviceGetCount(&count) != CUDA_SUCCESS)
        return false;
    for (int ordinal = 0; ordinal < count; ordinal++) {
        CUdevice device;
        CUuuid uuid;
        if (driver.cuDeviceGet(&device, ordinal) != CUDA_SUCCESS || cuda_device_uuid(device, &uuid) != STATUS_OK ||
            sharing_same_gpu(gpu, name_of(&uuid)))
            return false;
    }
    return true;
}

/* The driver is asked again only once the ranks' GPUs have changed. The answer is the lowest bit of what is kept. */
bool sharing_hides_gpus(void)
{
    static _Atomic uint64_t kept;
    uint64_t gpus = 0;
    for (int rank = 0; rank < segment.seated; rank++)
        gpus = table_mix(gpus, sharing_gpu_of(rank));
    uint64_t answer = kept;
    if ((answer ^ gpus) > 1) {
        bool hidden = false;
        for (int rank = 0; rank < segment.seated && !hidden; rank++)
            hidden = sharing_has_gpu(rank) && is_hidden(sharing_gpu_of(rank));
        kept = answer = (gpus & ~UINT64_C(1)) | hidden;
    }
    return answer & 1;
}
