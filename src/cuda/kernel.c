#include "cuda/kernel.h"

#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdlib.h>

#include "base/clock.h"
#include "base/message.h"
#include "base/tuning.h"
#include "cuda/capture.h"
#include "cuda/driver.h"

/* The outcome of loading a kernel for a context. Like the context it is never freed, and a reset makes it unreachable.
 */
struct loaded {
    struct loaded *next;
    const struct cuda_context *cuda;
    const struct kernel *kernel;
    CUmodule module;
    CUfunction function; /* NULL if the driver refused */
};

static struct loaded *_Atomic all_loaded;
static pthread_mutex_t loading = PTHREAD_MUTEX_INITIALIZER;

static const struct loaded *find(const struct cuda_context *cuda, const struct kernel *kernel)
{
    const struct loaded *loaded = all_loaded;
    while (loaded && (loaded->cuda != cuda || loaded->kernel != kernel))
        loaded = loaded->next;
    return loaded;
}

static enum status find_module(struct loaded *loaded)
{
    for (const struct loaded *other = all_loaded; other && !loaded->module; other = other->next)
        if (other->cuda == loaded->cuda && other->kernel->ptx == loaded->kernel->ptx)
            loaded->module = other->module;
    return loaded->module ? STATUS_OK : DRIVER(cuModuleLoadData, &loaded->module, loaded->kernel->ptx);
}

static void load(struct cuda_context *cuda, const struct kernel *kernel)
{
    struct loaded *loaded = malloc(sizeof *loaded);
    if (!loaded)
        return;
    *loaded = (struct loaded){.next = all_loaded, .cuda = cuda, .kernel = kernel};
    if (find_module(loaded) != STATUS_OK ||
        DRIVER(cuModuleGetFunction, &loaded->function, loaded->module, kernel->name) != STATUS_OK) {
        loaded->function = NULL;
        message_log(LOG_INFO, "the kernel %s is not in use: %s", kernel->name, status_cause());
    }
    all_loaded = loaded;
}

/* Drivers before CUDA 12.5 cannot tell, and are taken to be idle. */
static bool context_falls_idle(uint64_t patience)
{
    CUcontext context = NULL;
    CUevent event = NULL;
    if (!driver.cuCtxRecordEvent)
        return true;
    if (driver.cuCtxGetCurrent(&context) != CUDA_SUCCESS ||
        driver.cuEventCreate(&event, CU_EVENT_DISABLE_TIMING) != CUDA_SUCCESS)
        return false;

    CUresult result = capture_record_context(context, event);
    if (result == CUDA_SUCCESS) {
        uint64_t deadline = clock_now() + patience;
        while (driver.cuEventQuery(event) == CUDA_ERROR_NOT_READY && clock_now() < deadline)
            sched_yield();
        result = driver.cuEventQuery(event);
    }
    driver.cuEventDestroy(event);
    return result == CUDA_SUCCESS || result == CUDA_ERROR_NOT_SUPPORTED;
}

bool kernel_ready(struct cuda_context *cuda, const struct kernel *kernel, uint64_t patience)
{
    const struct loaded *loaded = find(cuda, kernel);
    struct cuda_scope scope;
    if (!loaded && cuda_await_application(cuda) == STATUS_OK && cuda_enter(cuda, &scope) == STATUS_OK) {
        pthread_mutex_lock(&loading);
        if (!find(cuda, kernel) && context_falls_idle(patience))
            load(cuda, kernel);
        pthread_mutex_unlock(&loading);
        cuda_leave(&scope);
        loaded = find(cuda, kernel);
    }
    return loaded && loaded->function;
}

enum status kernel_launch(struct cuda_context *cuda, const struct kernel *kernel, size_t items, const void *argument)
{
    struct cuda_scope scope;
    enum status status = cuda_enter(cuda, &scope);
    if (status != STATUS_OK)
        return status;
    size_t blocks = (items + KERNEL_BLOCK_THREADS - 1) / KERNEL_BLOCK_THREADS;
    void *arguments[] = {(void *)argument};
    status = DRIVER(cuLaunchKernel, find(cuda, kernel)->function,
                    blocks < KERNEL_BLOCKS_MAX ? (unsigned)blocks : KERNEL_BLOCKS_MAX, 1, 1, KERNEL_BLOCK_THREADS, 1, 1,
                    0, cuda_stream(cuda, &scope, WORK_KERNEL), arguments, NULL);
    cuda_leave(&scope);
    return status;
}

uint64_t kernel_address(struct cuda_context *cuda, const void *address, size_t bytes)
{
    struct memory memory;
    struct cuda_context *owner = NULL;
    pointer_describe(address, &memory);
    if (memory.kind == MEMORY_PAGEABLE || !memory_holds(&memory, (uintptr_t)address, bytes))
        return 0;
    if (memory_on_device(&memory))
        return cuda_for(&memory, &owner) == STATUS_OK && owner == cuda ? (uintptr_t)address : 0;

    struct cuda_scope scope;
    CUdeviceptr mapped = 0;
    if (cuda_enter(cuda, &scope) != STATUS_OK)
        return 0;
    CUresult result = driver.cuMemHostGetDevicePointer(&mapped, (void *)address, 0);
    cuda_leave(&scope);
    return result == CUDA_SUCCESS ? mapped : 0;
}
