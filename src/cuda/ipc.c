#include "cuda/ipc.h"

#include "cuda/driver.h"

static enum status refuse_old_driver(void)
{
    return status_fail(STATUS_UNSUPPORTED, "Use a driver for CUDA 11.1 or later.",
                       "this driver lets a process open an IPC handle only once");
}

/* The second version of the open came with the counting of opens. */
static bool opens_are_counted(void)
{
    return driver.cuIpcOpenMemHandle_v2 != NULL;
}

enum status ipc_export(struct cuda_context *cuda, const struct memory *memory, CUipcMemHandle *handle)
{
    if (!opens_are_counted())
        return refuse_old_driver();
    if (memory->kind != MEMORY_DEVICE)
        return status_fail(STATUS_UNSUPPORTED, "Allocate the buffer with cudaMalloc.",
                           "managed, pool and virtual memory have no IPC handle");
    struct context_scope scope;
    enum status status = cuda_enter(cuda, &scope);
    if (status != STATUS_OK)
        return status;
    status = DRIVER(cuIpcGetMemHandle, handle, memory->base);
    context_leave(&scope);
    return status;
}

enum status ipc_open(struct cuda_context *cuda, const CUipcMemHandle *handle, void **base)
{
    if (!opens_are_counted())
        return refuse_old_driver();
    struct context_scope scope;
    enum status status = cuda_enter(cuda, &scope);
    if (status != STATUS_OK)
        return status;
    CUdeviceptr address = 0;
    status = DRIVER(cuIpcOpenMemHandle_v2, &address, *handle, CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS);
    *base = (void *)(uintptr_t)address;
    context_leave(&scope);
    return status;
}

void ipc_close(struct cuda_context *cuda, void *base)
{
    struct context_scope scope;
    bool entered = cuda_enter(cuda, &scope) == STATUS_OK;
    /* Even if it could not be made current, the context may be so already, and the mapping holds a peer's memory. */
    if (entered || cuda_alive(cuda))
        driver.cuIpcCloseMemHandle((uintptr_t)base);
    if (entered)
        context_leave(&scope);
}
