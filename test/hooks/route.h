/* The hooked calls, reached in each of the ways that programs reach the driver. */
#ifndef GPUFERRY_TEST_HOOKS_ROUTE_H
#define GPUFERRY_TEST_HOOKS_ROUTE_H

#include <dlfcn.h>
#include <pthread.h>

#include "support/device.h"

static struct {
    CUresult (*export_memory)(CUipcMemHandle *handle, CUdeviceptr address);
    CUresult (*open_memory)(CUdeviceptr *address, CUipcMemHandle handle, unsigned flags);
    CUresult (*close_memory)(CUdeviceptr address);
    CUresult (*export_event)(CUipcEventHandle *handle, CUevent event);
    CUresult (*open_event)(CUevent *event, CUipcEventHandle handle);
    CUresult (*destroy_event)(CUevent event);
    CUresult (*pin)(void *start, size_t bytes, unsigned flags);
    CUresult (*unpin)(void *start);
    CUresult (*upload)(CUdeviceptr to, const void *from, size_t bytes, CUstream stream);
    CUresult (*create_context)(CUcontext *context, unsigned flags, CUdevice device);
    CUresult (*destroy_context)(CUcontext context);
} cu;

static inline void *route_by_version(bool second_form, const char *call, int version, uint64_t flags)
{
    CUresult (*first)(const char *, void **, int, uint64_t) = NULL;
    CUresult (*second)(const char *, void **, int, uint64_t, int *) =
        dlsym(dlopen("libcuda.so.1", RTLD_NOW), "cuGetProcAddress_v2");
    void *function = NULL;
    int status = -1;
    EXPECT(second);

    /* As the runtime does, it asks for the look-up through itself. */
    OK(second("cuGetProcAddress", (void **)&first, 11030, 0, NULL));
    OK(second("cuGetProcAddress", (void **)&second, 12000, 0, NULL));
    OK(second_form ? second(call, &function, version, flags, &status) : first(call, &function, version, flags));
    EXPECT_EQ(status, second_form ? CU_GET_PROC_ADDRESS_SUCCESS : -1);
    return function;
}

/* `linked` is the function that the linker bound. `first` and `latest` are the versions of the call's two symbols. */
static inline void *route_find(const char *route, void *linked, const char *call, const char *suffix, int first,
                               int latest)
{
    char symbol[64];
    snprintf(symbol, sizeof symbol, "%s%s", call, strcmp(route, "dlsym-old") == 0 ? "" : suffix);
    void *function = NULL;
    if (strcmp(route, "linked") == 0)
        function = linked;
    else if (strcmp(route, "dlsym") == 0 || strcmp(route, "dlsym-old") == 0)
        function = dlsym(dlopen("libcuda.so.1", RTLD_NOW), symbol);
    else if (strcmp(route, "proc-address") == 0)
        function = route_by_version(false, call, first, CU_GET_PROC_ADDRESS_LEGACY_STREAM);
    else if (strcmp(route, "proc-address-v2") == 0)
        function = route_by_version(true, call, latest, CU_GET_PROC_ADDRESS_PER_THREAD_DEFAULT_STREAM);
    EXPECT(function);
    return function;
}

static inline void route_choose(const char *route)
{
    cu.export_memory = route_find(route, cuIpcGetMemHandle, "cuIpcGetMemHandle", "", 4010, 11030);
    cu.open_memory = route_find(route, cuIpcOpenMemHandle, "cuIpcOpenMemHandle", "_v2", 4010, 11030);
    cu.close_memory = route_find(route, cuIpcCloseMemHandle, "cuIpcCloseMemHandle", "", 4010, 11030);
    cu.export_event = route_find(route, cuIpcGetEventHandle, "cuIpcGetEventHandle", "", 4010, 11030);
    cu.open_event = route_find(route, cuIpcOpenEventHandle, "cuIpcOpenEventHandle", "", 4010, 11030);
    cu.destroy_event = route_find(route, cuEventDestroy, "cuEventDestroy", "_v2", 4000, 11030);
    cu.pin = route_find(route, cuMemHostRegister, "cuMemHostRegister", "_v2", 4000, 11030);
    cu.unpin = route_find(route, cuMemHostUnregister, "cuMemHostUnregister", "", 4000, 11030);
    /* The first symbols of these two have another ABI. */
    const char *modern = strcmp(route, "dlsym-old") == 0 ? "dlsym" : route;
    cu.upload = route_find(modern, cuMemcpyHtoDAsync, "cuMemcpyHtoDAsync", "_v2", 3020, 11030);
    cu.create_context = route_find(modern, cuCtxCreate, "cuCtxCreate", "_v2", 3020, 11030);
    cu.destroy_context = route_find(route, cuCtxDestroy, "cuCtxDestroy", "_v2", 4000, 11030);
}

struct scenario {
    const char *name;
    void (*run)(void);
};

/* The main of a program that is called as PROGRAM ROUTE SCENARIO... */
static inline int route_main(int argc, char **argv, const struct scenario *scenarios, size_t count)
{
    EXPECT(argc >= 3);
    route_choose(argv[1]);
    for (int i = 2; i < argc; i++) {
        size_t at = 0;
        while (at < count && strcmp(scenarios[at].name, argv[i]) != 0)
            at++;
        EXPECT(at < count);
        scenarios[at].run();
    }
    return 0;
}

static inline void in_threads(int count, void *(*run)(void *), void *argument)
{
    pthread_t threads[count];
    for (int i = 0; i < count; i++)
        OK(pthread_create(&threads[i], NULL, run, argument));
    for (int i = 0; i < count; i++)
        OK(pthread_join(threads[i], NULL));
}

static inline CUcontext current_context(void)
{
    CUcontext context = NULL;
    OK(cuCtxGetCurrent(&context));
    return context;
}

static inline CUcontext reset_device(void)
{
    /* The symbol that drivers of every age have. */
    CUresult (*reset)(CUdevice) = dlsym(RTLD_DEFAULT, "cuDevicePrimaryCtxReset");
    EXPECT(reset);
    OK(reset(0));
    return device_start(0);
}

/* The CU_MEMORYTYPE of an address, or 0. */
static inline unsigned memory_type(const void *pointer)
{
    int attribute = CU_POINTER_ATTRIBUTE_MEMORY_TYPE;
    unsigned type = 0;
    void *value = &type;
    OK(cuPointerGetAttributes(1, &attribute, &value, as_address(pointer)));
    return type;
}

#define EXPECT_SIMULATED_COUNT(counter, expected) EXPECT(!device_simulated() || simcuda_count(counter) == (expected))

#endif
