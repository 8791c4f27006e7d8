/* Modules and launches. PTX is not interpreted: it only names the kernels that kernel.h has registered. */
#include "sim/module.h"

#include <ctype.h>
#include <setjmp.h>
#include <stdalign.h>
#include <stdlib.h>

#include "base/table.h"
#include "sim/devices.h"
#include "sim/handle.h"
#include "sim/managed.h"
#include "sim/pinned.h"
#include "sim/stream.h"

enum { GRID_X_MAX = 0x7fffffff, GRID_YZ_MAX = 65535, BLOCK_Z_MAX = 64, SHARED_BYTES_MAX = 48 << 10 };

static struct kernel {
    const char *name;
    size_t argument_bytes;
    sim_kernel *body;
    size_t state_bytes;
    sim_resident_kernel *step;
    struct kernel *next;
} * kernels;

struct function {
    const struct kernel *kernel;
    struct context *context;
    CUfunction handle;
    struct function *next;
};

struct module {
    struct function *functions;
};

struct launch {
    struct operation operation;
    CUfunction function;
    const struct kernel *kernel;
    struct sim_launch shape;
    alignas(max_align_t) char argument[]; /* and then a resident kernel's state */
};

/* Kernels run under the driver's lock, so one at a time. */
static struct {
    const struct context *context;
    const struct region *last_used, *last_migrated;
    const struct region *seen[16]; /* the search for each access would take most of a reduction's time */
    jmp_buf fault;
} running;

void sim_kernel_register(const char *name, size_t argument_bytes, sim_kernel *body)
{
    struct kernel *kernel = sim_allocate(sizeof *kernel);
    *kernel = (struct kernel){.name = name, .argument_bytes = argument_bytes, .body = body, .next = kernels};
    kernels = kernel;
}

void sim_kernel_register_resident(const char *name, size_t argument_bytes, size_t state_bytes,
                                  sim_resident_kernel *step)
{
    sim_kernel_register(name, argument_bytes, NULL);
    kernels->state_bytes = state_bytes;
    kernels->step = step;
}

static size_t state_offset(const struct kernel *kernel)
{
    return (kernel->argument_bytes + alignof(max_align_t) - 1) / alignof(max_align_t) * alignof(max_align_t);
}

static size_t launch_bytes(const struct kernel *kernel)
{
    return sizeof(struct launch) + state_offset(kernel) + kernel->state_bytes;
}

static bool kernels_may_use(const struct region *region, CUdeviceptr address, const struct context *context)
{
    if (region->kind <= REGION_MANAGED || region->context == context)
        return true;
    if (region->kind == REGION_POOL)
        return region->device == context->device;
    if (region->kind == REGION_RESERVED)
        return region_mapping_at(region, address)->devices >> context->device & 1;
    return region->kind == REGION_DEVICE && context->peers >> region->device & 1;
}

/* Host memory may have been remapped in part, and is looked at each time. */
static const struct region *find_region(CUdeviceptr address)
{
    size_t count = 0, room = sizeof running.seen / sizeof *running.seen;
    for (; count < room && running.seen[count]; count++)
        if (address - running.seen[count]->start < running.seen[count]->size)
            return running.seen[count];
    struct region *region = region_at(address);
    if (region && region_on_host(region))
        pinned_notice_remapping(region, address);
    else if (count < room)
        running.seen[count] = region;
    return region;
}

void *sim_kernel_memory(unsigned long long address, size_t bytes)
{
    if (!bytes)
        return NULL;
    const struct region *region = running.last_used;
    if (!region || address - region->start >= region->size) {
        region = running.last_used = find_region(address);
        if (region != running.last_migrated && region && region->kind == REGION_MANAGED)
            managed_migrate(running.last_migrated = region);
    }
    char *memory = region ? region_bytes(region, address, bytes) : NULL;
    if (!memory || !kernels_may_use(region, address, running.context))
        longjmp(running.fault, 1);
    return memory;
}

void *sim_kernel_access(unsigned long long address, size_t bytes, bool writes)
{
    static alignas(max_align_t) char nowhere[256];
    void *memory = sim_kernel_memory(address, bytes);
    if (!switches.peer_damage || !region_damages(running.last_used, writes ? DAMAGE_KERNEL_WRITE : DAMAGE_KERNEL_READ))
        return memory;
    if (bytes > sizeof nowhere)
        sim_abort("cannot damage an access of %zu bytes", bytes);
    return memset(nowhere, UINT8_MAX, bytes);
}

static CUresult run_launch(struct operation *operation, struct context *context)
{
    struct launch *launch = (struct launch *)operation;
    const struct kernel *kernel = launch->kernel;
    running.context = context_owner(context);
    running.last_used = running.last_migrated = NULL;
    memset(running.seen, 0, sizeof running.seen);
    if (setjmp(running.fault))
        return CUDA_ERROR_ILLEGAL_ADDRESS;
    if (kernel->step && !kernel->step(launch->argument, &launch->shape, launch->argument + state_offset(kernel)))
        return CUDA_ERROR_NOT_READY;
    if (kernel->body)
        kernel->body(launch->argument, &launch->shape);
    return CUDA_SUCCESS;
}

static bool has_entry(const char *ptx, const char *name)
{
    size_t length = strlen(name);
    while ((ptx = strstr(ptx, ".entry"))) {
        ptx += strlen(".entry");
        ptx += strspn(ptx, " \t\n");
        if (strncmp(ptx, name, length) == 0 && !isalnum((unsigned char)ptx[length]) && ptx[length] != '_')
            return true;
    }
    return false;
}

static CUresult load(struct context *context, CUmodule *handle, const char *ptx)
{
    REQUIRE(handle && ptx);
    if (!strstr(ptx, ".version"))
        return CUDA_ERROR_INVALID_IMAGE;
    if (!strstr(ptx, ".target"))
        return CUDA_ERROR_INVALID_PTX;
    TRY(queue_drain(context_owner(context)));
    struct module *module = sim_allocate(sizeof *module);
    for (const struct kernel *kernel = kernels; kernel; kernel = kernel->next) {
        if (!has_entry(ptx, kernel->name))
            continue;
        struct function *function = sim_allocate(sizeof *function);
        *function = (struct function){kernel, context, handle_open(HANDLE_FUNCTION, context, function, free),
                                      module->functions};
        module->functions = function;
    }
    *handle = handle_open(HANDLE_MODULE, context, module, free);
    return CUDA_SUCCESS;
}

CUresult cuModuleLoadData(CUmodule *module, const void *image)
{
    ENTER(NEED_CONTEXT);
    return load(call.context, module, image);
}

CUresult cuModuleLoadDataEx(CUmodule *module, const void *image, unsigned count, int *options, void **values)
{
    ENTER(NEED_CONTEXT);
    REQUIRE(count == 0 || (options && values));
    return load(call.context, module, image);
}

CUresult cuModuleUnload(CUmodule handle)
{
    ENTER(NEED_CONTEXT);
    struct module *module = handle_object(HANDLE_MODULE, handle);
    if (!module)
        return CUDA_ERROR_INVALID_HANDLE;
    struct function *function = NULL, *next = NULL;
    LL_FOREACH_SAFE (module->functions, function, next)
        handle_close(HANDLE_FUNCTION, function->handle);
    return handle_close(HANDLE_MODULE, handle);
}

CUresult cuModuleGetFunction(CUfunction *found, CUmodule handle, const char *name)
{
    ENTER(NEED_CONTEXT);
    REQUIRE(found && name);
    const struct module *module = handle_object(HANDLE_MODULE, handle);
    if (!module)
        return CUDA_ERROR_INVALID_HANDLE;
    for (const struct function *function = module->functions; function; function = function->next) {
        if (strcmp(function->kernel->name, name) == 0) {
            *found = function->handle;
            return CUDA_SUCCESS;
        }
    }
    return CUDA_ERROR_NOT_FOUND;
}

static bool launchable(const struct sim_launch *shape)
{
    const unsigned *grid = shape->grid, *block = shape->block;
    double threads = (double)block[0] * block[1] * block[2];
    return grid[0] && grid[1] && grid[2] && grid[0] <= GRID_X_MAX && grid[1] <= GRID_YZ_MAX && grid[2] <= GRID_YZ_MAX &&
           threads >= 1 && threads <= THREADS_PER_BLOCK_MAX && block[2] <= BLOCK_Z_MAX;
}

CUresult launch_describe(CUfunction handle, const struct sim_launch *shape, unsigned shared_bytes, void **arguments,
                         void **extra, struct launch **described)
{
    const struct function *function = handle_object(HANDLE_FUNCTION, handle);
    if (!function)
        return CUDA_ERROR_INVALID_HANDLE;
    REQUIRE(launchable(shape) && shared_bytes <= SHARED_BYTES_MAX && arguments && !extra);
    struct launch *launch = *described = sim_allocate(launch_bytes(function->kernel));
    launch->operation.run = run_launch;
    launch->operation.resident = function->kernel->step != NULL;
    launch->function = handle;
    launch->kernel = function->kernel;
    launch->shape = *shape;
    memcpy(launch->argument, arguments[0], function->kernel->argument_bytes);
    return CUDA_SUCCESS;
}

struct launch *launch_copy(const struct launch *launch)
{
    size_t bytes = launch_bytes(launch->kernel);
    return memcpy(sim_allocate(bytes), launch, bytes);
}

CUresult launch_queue(struct queue *queue, struct launch *launch)
{
    const struct function *function = handle_object(HANDLE_FUNCTION, launch->function);
    if (!function || function->context != queue_context(queue)) {
        free(launch);
        return CUDA_ERROR_INVALID_HANDLE;
    }
    count_context_switch();
    queue_add(queue, &launch->operation);
    return CUDA_SUCCESS;
}

CUresult cuLaunchKernel(CUfunction handle, unsigned grid_x, unsigned grid_y, unsigned grid_z, unsigned block_x,
                        unsigned block_y, unsigned block_z, unsigned shared_bytes, CUstream stream, void **arguments,
                        void **extra)
{
    ENTER(NEED_INIT);
    struct queue *queue = NULL;
    struct launch *launch = NULL;
    struct sim_launch shape = {{grid_x, grid_y, grid_z}, {block_x, block_y, block_z}};
    TRY(stream_queue(&call, stream, &queue));
    TRY(launch_describe(handle, &shape, shared_bytes, arguments, extra, &launch));
    return launch_queue(queue, launch);
}
