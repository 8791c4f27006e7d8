#include "hooks/explain.h"

#include <stdio.h>

#include "base/message.h"
#include "base/once.h"
#include "base/settings.h"
#include "cuda/driver.h"
#include "hooks/allocation.h"
#include "hooks/caller.h"
#include "hooks/live_contexts.h"

struct explanation {
    const char *cause, *remedy;
};

static const struct explanation by_cause[] = {
    [CAUSE_NOT_DEVICE_MEMORY] = {"the address is not in device memory",
                                 "Export only memory from cuMemAlloc or cudaMalloc, before it is freed."},
    [CAUSE_MANAGED] = {"managed memory has no IPC handle",
                       "Allocate this buffer with cudaMalloc, or set GPUFERRY_ROUTE=stage if the MPI made the call."},
    [CAUSE_POOL_OR_VMM] =
        {"memory from cudaMallocAsync or cuMemCreate has no IPC handle",
         "Allocate this buffer with cudaMalloc, or set GPUFERRY_ROUTE=stage if the MPI made the call."},
    [CAUSE_OWN_FREED] = {"this process exported the handle, and has since freed the allocation",
                         "Keep the allocation until every user has closed it, and export each new allocation."},
    [CAUSE_OWN_UNREACHABLE] = {"this process exported the handle on a GPU that the current one cannot reach",
                               "Open it on the exporting GPU, or copy with cudaMemcpyPeer."},
    [CAUSE_OWN_EVENT_ELSEWHERE] =
        {"this process exported the event in another context, and it works only there",
         "Between the contexts of one process, share an event made without the interprocess flag."},
    [CAUSE_OPEN_ELSEWHERE] = {"the handle is open in another context of this process",
                              "Use one context for each GPU, such as the primary one, or close the handle first."},
    [CAUSE_NOT_HOST_RANGE] = {"the range is empty, not all mapped, or memory that CUDA allocated",
                              "Register only the process's own host memory, with its true size."},
    [CAUSE_UNPINNABLE] = {"this system cannot pin such memory (a mapped file, or any memory on older Tegra)",
                          "Use cudaMallocHost, or set GPUFERRY_PIN_FALLBACK=all if the memory is used only in copies."},
    [CAUSE_UNPINNABLE_MAPPED] = {"this system cannot pin such memory, and the flags ask for kernels to use it",
                                 "Allocate it with cudaHostAlloc and cudaHostAllocMapped instead."},
    [CAUSE_CANNOT_MERGE] = {"the range overlaps a registration that cannot be safely extended to cover both",
                            "Unregister the earlier range first, or register the whole buffer once."},
    [CAUSE_GRAPHS] = {"the range overlaps a registration, which a CUDA graph may depend on",
                      "Unregister the earlier range first, or register the whole buffer once."},
    [CAUSE_GPU_BUSY] = {"the range overlaps a registration, and the GPU work that may be using that did not finish",
                        "Register memory before starting long kernels, or register the whole buffer once."},
};

/* The first row that fits is used; HOOK_COUNT fits any call. */
static const struct {
    enum hook hook;
    CUresult result;
    struct explanation explanation;
} by_result[] = {
    {HOOK_MEMORY_EXPORT,
     CUDA_ERROR_INVALID_VALUE,
     {"the memory cannot be exported, as when it was itself opened from a handle",
      "Pass on the handle of the process that allocated it."}},
    {HOOK_MEMORY_OPEN,
     CUDA_ERROR_ALREADY_MAPPED,
     {"an earlier mapping is in the way, and could not be shown to be stale and idle",
      "Close a handle before its exporter frees it, or preload gpuferry in the exporter too."}},
    {HOOK_MEMORY_CLOSE,
     CUDA_ERROR_INVALID_VALUE,
     {"no handle is open at this address", "Close each open once, with the address that the open returned."}},
    {HOOK_EVENT_EXPORT,
     CUDA_ERROR_INVALID_VALUE,
     {"the event cannot be shared", "Create it with the flags for interprocess use and for no timing."}},
    {HOOK_EVENT_EXPORT,
     CUDA_ERROR_INVALID_HANDLE,
     {"the event is destroyed, or cannot be shared", "Create it with the flags for interprocess use and no timing."}},
    {HOOK_REGISTER,
     CUDA_ERROR_INVALID_VALUE,
     {"the driver refused the flags or this kind of memory", "Register writable memory, with valid flags."}},
    {HOOK_REGISTER,
     CUDA_ERROR_HOST_MEMORY_ALREADY_REGISTERED,
     {"the range overlaps a registration that gpuferry did not see being made",
      "Unregister that first, and put libgpuferry.so before other CUDA hooks in LD_PRELOAD."}},
    {HOOK_REGISTER,
     CUDA_ERROR_OUT_OF_MEMORY,
     {"no more memory can be pinned", "Pin less in each rank, or raise the job's memory limit."}},
    {HOOK_REGISTER,
     CUDA_ERROR_OPERATING_SYSTEM,
     {"the kernel refused to pin the pages", "Check that they are writable, and the limit shown by `ulimit -l`."}},
    {HOOK_UNREGISTER,
     CUDA_ERROR_INVALID_VALUE,
     {"the address is not the start of a registered range", "Pass the address that was registered."}},
    {HOOK_UNREGISTER,
     CUDA_ERROR_HOST_MEMORY_NOT_REGISTERED,
     {"the memory is not registered", "Unregister each successful registration once, before any device reset."}},
    {HOOK_COUNT, CUDA_ERROR_NOT_INITIALIZED, {"CUDA is not initialised", "Call cuInit first, and after any fork."}},
    {HOOK_COUNT,
     CUDA_ERROR_OUT_OF_MEMORY,
     {"memory has run out", "Close unused handles, or put fewer ranks on a GPU."}},
    {HOOK_COUNT,
     CUDA_ERROR_INVALID_DEVICE,
     {"the exporting GPU is not visible to this process",
      "Ranks were probably bound to GPUs through cgroups. Let every rank see all of the node's GPUs."}},
    {HOOK_COUNT,
     CUDA_ERROR_INVALID_CONTEXT,
     {"the handle or the memory does not belong with the current context",
      "Check that the exporter is alive, and let every rank see all of the node's GPUs."}},
    {HOOK_COUNT,
     CUDA_ERROR_PEER_ACCESS_UNSUPPORTED,
     {"the two GPUs cannot reach each other's memory", "Set GPUFERRY_ROUTE=stage, or turn off the MPI's CUDA IPC."}},
    {HOOK_COUNT,
     CUDA_ERROR_TOO_MANY_PEERS,
     {"the GPU has as many peers as it can have", "Set GPUFERRY_ROUTE=stage, or turn off the MPI's CUDA IPC."}},
    {HOOK_COUNT,
     CUDA_ERROR_NOT_SUPPORTED,
     {"this GPU or platform does not support it", "Set GPUFERRY_ROUTE=stage if the MPI made the call."}},
    {HOOK_COUNT,
     CUDA_ERROR_CONTEXT_IS_DESTROYED,
     {"the current context has been destroyed", "Release handles and registrations before resetting the device."}},
    {HOOK_COUNT,
     CUDA_ERROR_ILLEGAL_ADDRESS,
     {"an earlier kernel faulted, which ruins the context", "Find it with compute-sanitizer."}},
};

static struct explanation choose(enum hook hook, CUresult result, enum cause cause)
{
    bool opening = hook == HOOK_MEMORY_OPEN || hook == HOOK_EVENT_OPEN;
    if (cause != CAUSE_UNKNOWN && result != CUDA_ERROR_NOT_INITIALIZED)
        return by_cause[cause];
    if (result == CUDA_ERROR_INVALID_CONTEXT && !context_current().handle)
        return (struct explanation){"this thread has no current context, and none could be chosen for it",
                                    "Call cudaSetDevice or cuCtxSetCurrent in the thread first."};
    if (opening &&
        (result == CUDA_ERROR_INVALID_VALUE || result == CUDA_ERROR_INVALID_HANDLE || result == CUDA_ERROR_MAP_FAILED))
        return (struct explanation){
            "the arguments are wrong, or the handle is damaged, freed, or from a process that this one cannot see",
            "Keep the exporter and its memory alive, on this node, sharing PID and IPC namespaces and visible GPUs."};
    for (size_t i = 0; i < sizeof by_result / sizeof *by_result; i++)
        if (by_result[i].result == result && (by_result[i].hook == hook || by_result[i].hook == HOOK_COUNT))
            return by_result[i].explanation;
    return (struct explanation){"the driver refused", "Run `gpuferry doctor` on this node to check it and the GPU."};
}

/* Whether the remedy lies in a setting, the job's limits or the application's buffers, whoever made the call. */
static bool remedy_is_users(enum hook hook, CUresult result, enum cause cause)
{
    if (hook == HOOK_UNREGISTER || hook == HOOK_MEMORY_CLOSE || result == CUDA_ERROR_NOT_INITIALIZED ||
        result == CUDA_ERROR_CONTEXT_IS_DESTROYED)
        return false;
    if (hook == HOOK_REGISTER)
        return cause == CAUSE_UNPINNABLE || result == CUDA_ERROR_OUT_OF_MEMORY || result == CUDA_ERROR_OPERATING_SYSTEM;
    return hook != HOOK_EVENT_EXPORT && cause != CAUSE_NOT_DEVICE_MEMORY;
}

/* Memory that was not registered is as its caller wanted it. An MPI makes calls that it expects to fail. */
static bool needs_attention(enum hook hook, CUresult result, enum cause cause)
{
    return result != CUDA_ERROR_HOST_MEMORY_NOT_REGISTERED &&
           (remedy_is_users(hook, result, cause) || !caller_is_mpi());
}

CUresult explain(enum hook hook, CUresult result, enum cause cause)
{
    /* Clean-up code that runs at exit, after the driver's own, is routine and harmless. */
    if (result == CUDA_SUCCESS || result == CUDA_ERROR_DEINITIALIZED || settings_get()->log < LOG_ERROR)
        return result;
    if (settings_get()->log < LOG_INFO && !needs_attention(hook, result, cause))
        return result;

    struct explanation explanation = choose(hook, result, cause);
    char text[256], topic[320];
    snprintf(text, sizeof text, "%s (error %d, %s)", explanation.cause, result, driver_error_name(result));
    snprintf(topic, sizeof topic, "%s %s", hook_symbols[hook].call, text);
    if (once_per_node(topic))
        message_failure(hook_symbols[hook].call, text, explanation.remedy);
    return result;
}

enum cause explain_export(CUdeviceptr address)
{
    struct allocation allocation = allocation_at(address);
    if (allocation.managed)
        return CAUSE_MANAGED;
    if (allocation.type != CU_MEMORYTYPE_DEVICE)
        return CAUSE_NOT_DEVICE_MEMORY;
    return allocation.context ? CAUSE_UNKNOWN : CAUSE_POOL_OR_VMM;
}

bool explain_is_refusal(CUresult result)
{
    return result == CUDA_ERROR_INVALID_CONTEXT || result == CUDA_ERROR_INVALID_DEVICE ||
           result == CUDA_ERROR_INVALID_VALUE || result == CUDA_ERROR_INVALID_HANDLE ||
           result == CUDA_ERROR_MAP_FAILED || result == CUDA_ERROR_ALREADY_MAPPED;
}
