/* chained linked|dlsym [repaired]: every preloaded tool sees each call once, and the shim still repairs if asked. */
#include "loader/unhooked.h"
#include "support/device.h"

extern int hook_lookups __attribute__((weak)), hook_calls __attribute__((weak)), tracer_calls __attribute__((weak));

#define EXPECT_SEEN(counter, count) EXPECT_EQ(&(counter) ? (counter) : (count), count)

int main(int argc, char **argv)
{
    static char memory[4096];
    EXPECT(argc >= 2);
    EXPECT_ONE_OF(argv[1], "linked|dlsym");
    bool linked = strcmp(argv[1], "linked") == 0;
    device_start(0);

    int traced = &tracer_calls ? tracer_calls : 0;
    EXPECT(getppid() > 0);
    EXPECT_SEEN(tracer_calls, traced + 1);

    EXPECT(!dlsym(RTLD_DEFAULT, "hook_watches_this"));
    EXPECT_SEEN(hook_lookups, 1);
    CUresult (*pin)(void *, size_t, unsigned) =
        linked ? (void *)cuMemHostRegister : dlsym(dlopen("libcuda.so.1", RTLD_NOW), "cuMemHostRegister_v2");
    EXPECT_SEEN(hook_lookups, linked ? 1 : 2);

    OK(pin(memory, sizeof memory, 0));
    EXPECT_SEEN(hook_calls, 1);
    EXPECT(!device_simulated() || simcuda_calls("cuMemHostRegister") == 1);
    if (argc > 2) {
        OK(pin(memory, sizeof memory / 2, 0));
        OK(cuMemHostUnregister(memory));
    }
    OK(cuMemHostUnregister(memory));
    return 0;
}
