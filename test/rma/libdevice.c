/* Device memory for the Fortran program. */
#include "support/device.h"

void *device_bytes(int count)
{
    device_start(0);
    return device_alloc(KIND_DEVICE, (size_t)count);
}
