/* However a launch or a copy is looked up, the answer is the driver's own function. */
#include "hooks/route.h"

static void expect_in_driver(const void *function)
{
    Dl_info found;
    EXPECT(function && dladdr(function, &found) && strstr(basename(found.dli_fname), "libcuda.so"));
}

int main(void)
{
    static const struct {
        const char *call, *symbol;
    } calls[] = {{"cuLaunchKernel", "cuLaunchKernel"},
                 {"cuLaunchKernel", "cuLaunchKernel_ptsz"},
                 {"cuMemcpy", "cuMemcpy"},
                 {"cuMemcpyAsync", "cuMemcpyAsync_ptsz"},
                 {"cuMemcpyHtoD", "cuMemcpyHtoD_v2"},
                 {"cuMemcpyDtoHAsync", "cuMemcpyDtoHAsync_v2"},
                 {"cuMemcpy2DAsync", "cuMemcpy2DAsync_v2"},
                 {"cuMemsetD8Async", "cuMemsetD8Async"}};
    device_start(0);
    void *driver = dlopen("libcuda.so.1", RTLD_NOW);
    for (size_t i = 0; i < LENGTH(calls); i++) {
        expect_in_driver(dlsym(RTLD_DEFAULT, calls[i].symbol));
        expect_in_driver(dlsym(driver, calls[i].symbol));
        expect_in_driver(route_by_version(false, calls[i].call, 11030, CU_GET_PROC_ADDRESS_LEGACY_STREAM));
        expect_in_driver(route_by_version(true, calls[i].call, 11030, CU_GET_PROC_ADDRESS_PER_THREAD_DEFAULT_STREAM));
    }
    return 0;
}
