/* lookups SCENARIO [LIBRARY]: dlsym in a program that is linked to neither the driver nor an MPI. */
#include <dlfcn.h>
#include <errno.h>
#include <stdbool.h>

#include "cuda/abi.h"
#include "loader/unhooked.h"
#include "support/expect.h"

/* The shim's exports, to which the calls in any library that links the driver are bound. */
static CUresult (*linked_pin)(void *start, size_t bytes, unsigned flags);
static CUresult (*linked_unpin)(void *start);

static void *look_up(void *handle, const char *name, bool exists)
{
    EXPECT(!dlopen("libnowhere.so", RTLD_NOW));
    errno = EDOM;
    void *found = dlsym(handle, name);
    int after = errno;
    const char *error = dlerror();
    if (!found == exists || !error != exists)
        fprintf(stderr, "%s: %p, %s\n", name, found, error ? error : "no error");
    EXPECT(exists ? found && !error : !found && error && strstr(error, name));
    EXPECT_EQ(after, EDOM);
    EXPECT(!dlerror());
    return found;
}

static void absent(void)
{
    static const char *const names[] = {"cuGetProcAddress_v2", "cuIpcOpenMemHandle", "cuMemHostRegister_v2",
                                        "cuEventDestroy_v2",   "cuCtxCreate_v2",     "cuIpcNothing",
                                        "MPI_Type_free",       "PMPI_Type_free",     "MPI_Nothing"};
    void *const handles[] = {RTLD_DEFAULT, RTLD_NEXT, dlopen(NULL, RTLD_NOW), dlopen("libm.so.6", RTLD_NOW)};
    for (size_t handle = 0; handle < LENGTH(handles); handle++) {
        for (size_t i = 0; i < LENGTH(names); i++)
            look_up(handles[handle], names[i], false);
        look_up(handles[handle], "strtol", true);
    }
    EXPECT(!linked_unpin || linked_unpin(&errno) == CUDA_ERROR_NOT_INITIALIZED);
}

static void start_device(void *driver)
{
    CUcontext context = NULL;
    OK(((CUresult(*)(unsigned))look_up(driver, "cuInit", true))(0));
    OK(((CUresult(*)(CUcontext *, int))look_up(driver, "cuDevicePrimaryCtxRetain", true))(&context, 0));
    OK(((CUresult(*)(CUcontext))look_up(driver, "cuCtxSetCurrent", true))(context));
}

static void local(void)
{
    static char memory[4096];
    OK(dlclose(dlopen("libcuda.so.1", RTLD_NOW | RTLD_LOCAL)));
    void *driver = dlopen("libcuda.so.1", RTLD_NOW | RTLD_LOCAL);
    start_device(driver);
    CUresult (*pin)(void *, size_t, unsigned) = look_up(driver, "cuMemHostRegister_v2", true);
    look_up(driver, "cuMemHostRegister_v9", false);

    OK(pin(memory, sizeof memory, 0));
    OK(linked_unpin(memory));
    OK(pin(memory, sizeof memory, 0));
    EXPECT(!dlopen("libnowhere.so", RTLD_NOW));
    errno = EDOM;
    OK(linked_pin(memory, sizeof memory / 2, 0));
    OK(linked_unpin(memory));
    OK(linked_unpin(memory));
    EXPECT_EQ(errno, EDOM);
    const char *pending = dlerror();
    EXPECT(pending && strstr(pending, "libnowhere.so"));
}

/* A driver from before CUDA 11 lacks names that the shim exports. */
static void old_driver(void)
{
    void *driver = dlopen("libcuda.so.1", RTLD_NOW | RTLD_GLOBAL);
    look_up(driver, "cuIpcOpenMemHandle", true);
    look_up(driver, "cuIpcOpenMemHandle_v2", false);
    look_up(RTLD_DEFAULT, "cuGetProcAddress_v2", false);
}

int main(int argc, char **argv)
{
    linked_pin = libc_dlsym()(RTLD_DEFAULT, "cuMemHostRegister_v2");
    linked_unpin = libc_dlsym()(RTLD_DEFAULT, "cuMemHostUnregister");
    EXPECT(argc >= 2 && (argc == 2 || dlopen(argv[2], RTLD_NOW | RTLD_LOCAL)));
    EXPECT_ONE_OF(argv[1], "absent|old-driver|unloaded|local");
    if (strcmp(argv[1], "absent") == 0)
        absent();
    else if (strcmp(argv[1], "old-driver") == 0)
        old_driver();
    else if (strcmp(argv[1], "unloaded") == 0)
        EXPECT(linked_unpin(argv) == CUDA_ERROR_NOT_INITIALIZED && dlopen("libcuda.so.1", RTLD_NOW | RTLD_NOLOAD));
    else
        local();
    return 0;
}
