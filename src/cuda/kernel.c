#include "cuda/kernel.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>

#include "base/clock.h"
#include "base/message.h"
#include "base/tuning.h"
#include "cuda/driver.h"
#include "cuda/idle.h"
#include "cuda/pin.h"

/* A kernel that was wanted in a context. Like the context it is never freed, and a reset makes it unreachable. */
struct loaded {
    struct loaded *next;
    struct cuda_context *cuda;
    const struct kernel *kernel;
    CUmodule module;
    CUfunction function; /* NULL if the driver refused */
    atomic_bool tried;
};

static struct loaded *_Atomic all_loaded;
static atomic_int untried;
static pthread_mutex_t loading = PTHREAD_MUTEX_INITIALIZER;

static struct loaded *find(const struct cuda_context *cuda, const struct kernel *kernel)
{
    struct loaded *loaded = all_loaded;
    while (loaded && (loaded->cuda != cuda || loaded->kernel != kernel))
        loaded = loaded->next;
    return loaded;
}

static struct loaded *find_or_add(struct cuda_context *cuda, const struct kernel *kernel)
{
    struct loaded *loaded = find(cuda, kernel);
    if (!loaded && (loaded = malloc(sizeof *loaded))) {
        *loaded = (struct loaded){.next = all_loaded, .cuda = cuda, .kernel = kernel};
        all_loaded = loaded;
        untried++;
    }
    return loaded;
}

static void load_if_idle(struct loaded *loaded)
{
    if (loaded->tried || !cuda_pause(loaded->cuda))
        return;
    struct context_scope scope;
    enum status status = cuda_enter(loaded->cuda, &scope);
    if (status == STATUS_OK) {
        status = DRIVER(cuModuleLoadData, &loaded->module, loaded->kernel->ptx);
        if (status == STATUS_OK)
            status = DRIVER(cuModuleGetFunction, &loaded->function, loaded->module, loaded->kernel->name);
        context_leave(&scope);
    }
    cuda_resume();
    if (status != STATUS_OK) {
        loaded->function = NULL;
        message_log(LOG_INFO, "the kernel %s is not in use: %s", loaded->kernel->name, status_cause());
    }
    loaded->tried = true;
    untried--;
}

bool kernel_ready(struct cuda_context *cuda, const struct kernel *kernel)
{
    struct loaded *loaded = find(cuda, kernel);
    if (!loaded || !loaded->tried) {
        pthread_mutex_lock(&loading);
        if ((loaded = find_or_add(cuda, kernel)))
            load_if_idle(loaded);
        pthread_mutex_unlock(&loading);
    }
    return loaded && loaded->tried && loaded->function;
}

void kernel_progress(void)
{
    static _Atomic uint64_t due;
    if (!atomic_load_explicit(&untried, memory_order_relaxed) || !clock_is_due(&due, IDLE_CHECK_INTERVAL))
        return;
    pthread_mutex_lock(&loading);
    for (struct loaded *loaded = all_loaded; loaded; loaded = loaded->next)
        load_if_idle(loaded);
    pthread_mutex_unlock(&loading);
}

CUfunction kernel_function(const struct cuda_context *cuda, const struct kernel *kernel)
{
    return find(cuda, kernel)->function;
}

enum status kernel_launch_on(struct cuda_context *cuda, CUstream stream, const struct kernel *kernel, unsigned blocks,
                             unsigned threads, const void *argument)
{
    struct context_scope scope;
    enum status status = cuda_enter(cuda, &scope);
    if (status != STATUS_OK)
        return status;
    status = DRIVER(cuLaunchKernel, kernel_function(cuda, kernel), blocks, 1, 1, threads, 1, 1, 0, stream,
                    (void *[]){(void *)argument}, NULL);
    context_leave(&scope);
    return status;
}

uint64_t kernel_address(struct cuda_context *cuda, const void *address, size_t bytes)
{
    uint64_t known = pin_recent_address(cuda, address, bytes);
    if (known)
        return known;
    struct memory memory;
    struct cuda_context *owner = NULL;
    pointer_describe(address, &memory);
    if (memory.kind == MEMORY_PAGEABLE || !memory_holds(&memory, (uintptr_t)address, bytes))
        return 0;
    if (memory_on_device(&memory))
        return cuda_for(&memory, &owner) == STATUS_OK && owner == cuda ? (uintptr_t)address : 0;
    return pin_address(cuda, address);
}
