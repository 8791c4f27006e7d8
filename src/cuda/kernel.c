#include "cuda/kernel.h"

#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdlib.h>

#include "base/clock.h"
#include "base/message.h"
#include "cuda/capture.h"
#include "cuda/driver.h"

#define BLOCK_THREADS 256
#define BLOCKS_MAX 8192

/* The outcome of loading a kernel for a gpu. Like the gpu it is never freed, and a reset makes it unreachable. */
struct loaded {
    struct loaded *next;
    const struct gpu *gpu;
    const struct kernel *kernel;
    CUmodule module;
    CUfunction function; /* NULL if the driver refused */
};

static struct loaded *_Atomic all_loaded;
static pthread_mutex_t loading = PTHREAD_MUTEX_INITIALIZER;

static const struct loaded *find(const struct gpu *gpu, const struct kernel *kernel)
{
    const struct loaded *loaded = all_loaded;
    while (loaded && (loaded->gpu != gpu || loaded->kernel != kernel))
        loaded = loaded->next;
    return loaded;
}

static enum status find_module(struct loaded *loaded)
{
    for (const struct loaded *other = all_loaded; other && !loaded->module; other = other->next)
        if (other->gpu == loaded->gpu && other->kernel->ptx == loaded->kernel->ptx)
            loaded->module = other->module;
    return loaded->module ? STATUS_OK : DRIVER(cuModuleLoadData, &loaded->module, loaded->kernel->ptx);
}

static void load(struct gpu *gpu, const struct kernel *kernel)
{
    struct loaded *loaded = malloc(sizeof *loaded);
    if (!loaded)
        return;
    *loaded = (struct loaded){.next = all_loaded, .gpu = gpu, .kernel = kernel};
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

bool kernel_ready(struct gpu *gpu, const struct kernel *kernel, uint64_t patience)
{
    const struct loaded *loaded = find(gpu, kernel);
    struct gpu_scope scope;
    if (!loaded && gpu_await_application(gpu) == STATUS_OK && gpu_enter(gpu, &scope) == STATUS_OK) {
        pthread_mutex_lock(&loading);
        if (!find(gpu, kernel) && context_falls_idle(patience))
            load(gpu, kernel);
        pthread_mutex_unlock(&loading);
        gpu_leave(&scope);
        loaded = find(gpu, kernel);
    }
    return loaded && loaded->function;
}

enum status kernel_launch(struct gpu *gpu, const struct kernel *kernel, size_t items, const void *argument)
{
    struct gpu_scope scope;
    enum status status = gpu_enter(gpu, &scope);
    if (status != STATUS_OK)
        return status;
    size_t blocks = (items + BLOCK_THREADS - 1) / BLOCK_THREADS;
    void *arguments[] = {(void *)argument};
    status = DRIVER(cuLaunchKernel, find(gpu, kernel)->function, blocks < BLOCKS_MAX ? (unsigned)blocks : BLOCKS_MAX, 1,
                    1, BLOCK_THREADS, 1, 1, 0, gpu_stream(gpu, &scope, GPU_KERNEL), arguments, NULL);
    gpu_leave(&scope);
    return status;
}

uint64_t kernel_address(struct gpu *gpu, const void *address, size_t bytes)
{
    struct memory memory;
    struct gpu *owner = NULL;
    pointer_describe(address, &memory);
    if (memory.kind == MEMORY_PAGEABLE || !memory_holds(&memory, (uintptr_t)address, bytes))
        return 0;
    if (memory_on_device(&memory))
        return gpu_for(&memory, &owner) == STATUS_OK && owner == gpu ? (uintptr_t)address : 0;

    struct gpu_scope scope;
    CUdeviceptr mapped = 0;
    if (gpu_enter(gpu, &scope) != STATUS_OK)
        return 0;
    CUresult result = driver.cuMemHostGetDevicePointer(&mapped, (void *)address, 0);
    gpu_leave(&scope);
    return result == CUDA_SUCCESS ? mapped : 0;
}
