/*
 * A canary is a small allocation of the shim's own that holds a known pattern. Another process maps it to learn whether
 * data really crosses between the two GPUs: with an IOMMU or ACS in the way, every driver call may succeed while the
 * bytes go astray. After the pattern it has a place for each of those processes to write to. Thread-safe.
 */
#ifndef GPUFERRY_CUDA_CANARY_H
#define GPUFERRY_CUDA_CANARY_H

#include "base/status.h"
#include "cuda/cuda_context.h"

/* The context's canary, which is made on first need and goes with the context. `places` is the same in every call. */
enum status canary_export(struct cuda_context *cuda, int places, CUipcMemHandle *handle);

/*
 * Reads and writes another process's canary, by copy and by kernel, and waits for that. The context must be idle. On
 * success `*damage` is NULL, or names the first access that gave wrong bytes, such as "a kernel's write".
 */
enum status canary_test(struct cuda_context *cuda, const CUipcMemHandle *handle, int place, const char **damage);

#endif
