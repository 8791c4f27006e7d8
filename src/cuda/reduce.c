#include "cuda/reduce.h"

#include <stdatomic.h>

#include "base/clock.h"
#include "cuda/kernel.h"

static const struct kernel kernel = {
#include "reduce.ptx.inc"
    , "gpuferry_reduce"};

/* The MPI would round differently, so the kernel is waited for: but only once, as the context may never fall idle. */
bool reduce_ready(struct cuda_context *cuda)
{
    static atomic_bool waited_in_vain;
    bool ready = kernel_ready(cuda, &kernel, waited_in_vain ? 0 : 5 * SECOND);
    waited_in_vain = !ready;
    return ready;
}

enum status reduce_queue(struct cuda_context *cuda, struct reduce_argument *argument)
{
    uint64_t bits = argument->reduction.width | argument->reduction.extra | sizeof(uint64_t);
    for (uint32_t way = 0; way < argument->source_count; way++)
        bits |= argument->sources[way];
    for (uint32_t way = 0; way < argument->target_count; way++)
        bits |= argument->targets[way];
    argument->grain = (uint32_t)(bits & -bits);
    return kernel_launch(cuda, &kernel, argument->count, argument);
}
