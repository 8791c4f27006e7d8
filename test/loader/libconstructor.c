/* While this constructor holds the dynamic linker's lock, a call fails in another thread, and then one in this. */
#include <pthread.h>
#include <unistd.h>

#include "support/device.h"

static pthread_t thread;

static void *fail_to_close(void *unused)
{
    device_start(0);
    EXPECT(cuIpcCloseMemHandle(1) != CUDA_SUCCESS);
    return unused;
}

__attribute__((constructor)) static void start(void)
{
    device_start(0);
    OK(cuMemcpyHtoD(as_address(device_alloc(KIND_DEVICE, 1)), "", 1));
    OK(pthread_create(&thread, NULL, fail_to_close, NULL));
    usleep(200000);
    EXPECT(cuMemHostUnregister(&thread) != CUDA_SUCCESS);
}

__attribute__((destructor)) static void stop(void)
{
    OK(pthread_join(thread, NULL));
}
