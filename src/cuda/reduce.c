/* A fused multiply-add, which the kernel is compiled without, would round differently. */
#ifdef __clang__
#pragma STDC FP_CONTRACT OFF
#else
#pragma GCC optimize("fp-contract=off")
#endif

#include "cuda/reduce.h"

/* The functions of fenv.h would need libm. Elsewhere than on x86 there is just one control word. */
#ifdef __x86_64__
#include <xmmintrin.h>
#define FPU_DEFAULT _MM_MASK_MASK
#define FPU_GET(word) ((word) = _mm_getcsr())
#define FPU_SET(word) _mm_setcsr((unsigned)(word))
#else
#include <fpu_control.h>
#define FPU_DEFAULT _FPU_DEFAULT
#define FPU_GET(word) _FPU_GETCW(word)
#define FPU_SET(word) _FPU_SETCW(word)
#endif

#include "base/tuning.h"
#include "cuda/batch.h"
#include "cuda/copy.h"
#include "cuda/pool.h"

static const struct kernel kernel = {
#include "reduce.ptx.inc"
    , "gpuferry_reduce", sizeof(struct reduce_argument)};

void reduce_set_grain(struct reduce_argument *argument)
{
    uint64_t bits = argument->reduction.width | argument->reduction.extra | sizeof(uint64_t);
    for (uint32_t way = 0; way < argument->source_count; way++)
        bits |= argument->sources[way];
    for (uint32_t way = 0; way < argument->target_count; way++)
        bits |= argument->targets[way];
    argument->grain = (uint32_t)(bits & -bits);
}

static __attribute__((noinline)) void reduce_all(const struct reduce_argument *argument)
{
    reduce_thread(argument, 0, 1);
}

/* The kernel neither flushes to zero nor traps, as this thread may have been told to. */
void reduce_by_cpu(struct reduce_argument *argument)
{
    unsigned long own, standard = FPU_DEFAULT;
    reduce_set_grain(argument);
    FPU_GET(own);
    FPU_SET(standard);
    reduce_all(argument);
    FPU_SET(own);
}

/* `host` has room for a piece of each source, and the first of them takes the result. */
static enum status reduce_piece(struct cuda_context *cuda, const struct reduce_argument *whole, size_t first,
                                size_t count, char *host)
{
    size_t element = whole->reduction.width + whole->reduction.extra, offset = first * element, bytes = count * element;
    struct reduce_argument piece = {.reduction = whole->reduction,
                                    .source_count = whole->source_count,
                                    .target_count = 1,
                                    .count = count,
                                    .targets = {(uintptr_t)host}};
    enum status status = STATUS_OK;
    for (uint32_t way = 0; way < whole->source_count && status == STATUS_OK; way++) {
        piece.sources[way] = (uintptr_t)host + way * bytes;
        status = copy_bytes(cuda, COPY_DOWNLOAD, host + way * bytes,
                            (const char *)(uintptr_t)whole->sources[way] + offset, bytes);
    }
    if ((status = stream_settle(cuda, status)) != STATUS_OK)
        return status;
    reduce_by_cpu(&piece);
    for (uint32_t way = 0; way < whole->target_count && status == STATUS_OK; way++)
        status = copy_bytes(cuda, COPY_UPLOAD, (char *)(uintptr_t)whole->targets[way] + offset, host, bytes);
    return stream_settle(cuda, status);
}

static enum status reduce_on_host(struct cuda_context *cuda, const struct reduce_argument *argument)
{
    size_t step = REDUCE_HOST_BYTES / argument->source_count / (argument->reduction.width + argument->reduction.extra);
    struct pool_block block;
    enum status status = pool_take(cuda, REDUCE_HOST_BYTES, &block);
    for (size_t first = 0; first < argument->count && status == STATUS_OK; first += step)
        status = reduce_piece(cuda, argument, first, argument->count - first < step ? argument->count - first : step,
                              block.data);
    pool_give(&block);
    return status;
}

bool reduce_has_kernel(struct cuda_context *cuda)
{
    return kernel_ready(cuda, &kernel);
}

enum status reduce_launch(struct cuda_context *cuda, struct reduce_argument *argument)
{
    reduce_set_grain(argument);
    return batch_launch_behind(cuda, &kernel, argument->count, &argument->ring);
}

enum status reduce_queue(struct cuda_context *cuda, struct reduce_argument *argument)
{
    bool launched = reduce_has_kernel(cuda) && reduce_launch(cuda, argument) == STATUS_OK;
    return launched ? STATUS_OK : reduce_on_host(cuda, argument);
}
