#include "pack/compare.h"

#include "base/assertion.h"
#include "base/tuning.h"
#include "cuda/idle.h"
#include "cuda/kernels/compare.h"

static const struct kernel kernel = {
#include "compare.ptx.inc"
    , "gpuferry_compare", sizeof(struct compare_argument)};

/* Without concurrent access, a kernel would bar the CPU from all managed memory. */
bool compare_suits(const struct buffer *buffer)
{
    return (uintptr_t)buffer->contiguous % sizeof(uint32_t) == 0 && cuda_exclusive(buffer->cuda) &&
           cuda_identity(buffer->cuda)->concurrent_managed_access && cuda_sees_every_stream() &&
           kernel_ready(buffer->cuda, &kernel);
}

/* Work on another stream may leave the kernel no cores, and may be waiting for this very transfer. */
static bool has_room(struct cuda_context *cuda, size_t bytes)
{
    return cuda_exclusive(cuda) &&
           cuda_idle_by(cuda, clock_now() + COMPARE_PATIENCE + bytes / COMPARE_BYTES_PER_NANOSECOND);
}

bool compare_launch(const struct buffer *buffer, const char *copy, size_t bytes, char *differs)
{
    struct cuda_context *cuda = buffer->cuda;
    ASSERT(!buffer->unordered && !buffer->fence.events && bytes > 0 && bytes <= buffer->bytes);
    struct compare_argument argument = {.first = (uintptr_t)buffer->contiguous,
                                        .second = (uintptr_t)copy,
                                        .bytes = bytes,
                                        .differs = kernel_address(cuda, differs, 1)};
    *differs = 0;
    return argument.differs && has_room(cuda, bytes) &&
           batch_launch_behind(cuda, &kernel, bytes / COMPARE_BYTES_PER_THREAD + 1, &argument.ring) == STATUS_OK;
}
