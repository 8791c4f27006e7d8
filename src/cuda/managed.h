/* When the CPU may, and had better, work on managed memory itself. */
#ifndef GPUFERRY_CUDA_MANAGED_H
#define GPUFERRY_CUDA_MANAGED_H

#include "cuda/cuda_context.h"

/* Whether it is managed memory that the CPU may touch at any time. On some GPUs that is fatal while any kernel runs. */
static inline bool managed_open_to_cpu(const struct cuda_context *cuda, const struct memory *memory)
{
    return memory->kind == MEMORY_MANAGED && cuda_identity(cuda)->concurrent_managed_access;
}

/*
 * Whether it is, and holds these bytes, and their pages are on the CPU now. Only speed depends on the last: a page that
 * is elsewhere comes back when it is touched.
 */
bool managed_on_cpu(const struct cuda_context *cuda, const struct memory *memory, uintptr_t address, size_t bytes);

/* The same for a few bytes, more cheaply: a yes is believed for this thread's next few questions about that page. */
bool managed_lately_on_cpu(const struct cuda_context *cuda, const struct memory *memory, uintptr_t address,
                           size_t bytes);

#endif
