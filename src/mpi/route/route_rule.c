#include "mpi/route/route_rule.h"

#include "base/settings.h"
#include "base/tuning.h"
#include "cuda/scratch.h"

/*
 * CUDA-aware MPIs reduce on the CPU or crash, fail to export pool and virtual memory, page managed memory back and
 * forth, and keep streams in the first context that they meet.
 */
static bool done_well_by_mpi(const struct route_case *transfer)
{
    bool large_move =
        transfer->operation == OPERATION_MOVE && (transfer->mps || transfer->bytes >= TIME_SLICED_DIRECT_MOVE_MIN);
    return transfer->cuda_aware && transfer->memory == MEMORY_DEVICE && transfer->familiar_context &&
           (transfer->operation == OPERATION_POINT_TO_POINT || large_move);
}

enum route route_rule(const struct route_case *transfer)
{
    bool forced = transfer->setting == ROUTE_SETTING_DIRECT;
    if (transfer->setting == ROUTE_SETTING_STAGE || !transfer->one_place || !(forced || done_well_by_mpi(transfer)))
        return ROUTE_STAGE;
    if (transfer->contiguous)
        return ROUTE_DIRECT;
    if (transfer->operation == OPERATION_POINT_TO_POINT && transfer->bytes <= SCRATCH_MAX)
        return ROUTE_DIRECT_PACKED;
    return forced ? ROUTE_DIRECT : ROUTE_STAGE;
}
