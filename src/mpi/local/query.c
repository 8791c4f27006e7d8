#include "mpi/local/query.h"

#include <mpi.h>
#include <stdbool.h>

#include "base/settings.h"

enum { GPU_TYPE_CUDA = 0 /* MPICH's MPIX_GPU_SUPPORT_CUDA */ };

/* The driver is not consulted: a program may ask before it has loaded it. */
static bool advertising(void)
{
    const struct settings *settings = settings_get();
    return settings->advertise && settings->route != ROUTE_SETTING_DIRECT;
}

int query_cuda_support(int (*ask)(void))
{
    return advertising() ? 1 : ask();
}

int query_gpu_support(int (*ask)(int gpu_type, int *supported), int gpu_type, int *supported)
{
    if (gpu_type != GPU_TYPE_CUDA || !supported || !advertising())
        return ask(gpu_type, supported);
    *supported = 1;
    return MPI_SUCCESS;
}
