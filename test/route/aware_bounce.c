#include "route/aware.h"

/* Open MPI writes all of a large message, even into a buffer that is too short for it. */
#define OVERRUN_ROOM ((size_t)8 << 20)

static atomic_long opened;

/* Without the primary context an eager message aborts, and a rendezvous carries on as if the copy had been made. */
static void copy(const struct bounce *bounce, void *to, const void *from, size_t bytes)
{
    int device = 0, active = 0;
    unsigned flags = 0;
    OK(cuPointerGetAttribute(&device, CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL, as_address(bounce->device)));
    OK(cuDevicePrimaryCtxGetState(device, &flags, &active));
    EXPECT(active || bytes > AWARE_EAGER_MAX);
    if (!active)
        return;
    CUcontext primary = NULL;
    OK(cuDevicePrimaryCtxRetain(&primary, device));
    OK(cuCtxPushCurrent(primary));
    device_copy(to, from, bytes);
    OK(cuCtxPopCurrent(&primary));
    OK(cuDevicePrimaryCtxRelease(device));
}

static struct bounce *open_range(char *device, size_t bytes)
{
    struct bounce *bounce = malloc(sizeof *bounce);
    EXPECT(bounce);
    *bounce = (struct bounce){device, device_alloc(KIND_PAGEABLE, bytes + OVERRUN_ROOM),
                              device_alloc(KIND_PAGEABLE, bytes), bytes};
    opened++;
    bounce_download(bounce);
    return bounce;
}

/* On UCX, Open MPI asks the driver about a buffer with a derived datatype, in a way that a graph capture forbids. */
static void examine(MPI_Datatype type)
{
    const char *messaging = getenv("OMPI_MCA_pml");
    int integers = 0, addresses = 0, types = 0, combiner = 0;
    if (!messaging || strcmp(messaging, "ucx") != 0)
        return;
    OK(PMPI_Type_get_envelope(type, &integers, &addresses, &types, &combiner));
    if (combiner != MPI_COMBINER_NAMED)
        cuStreamQuery(CU_STREAM_PER_THREAD);
}

struct bounce *bounce_of_elements(const void *buffer, MPI_Count count, MPI_Datatype type)
{
    MPI_Count lower, extent, first, span;
    if (count <= 0 || type == MPI_DATATYPE_NULL)
        return NULL;
    examine(type);
    OK(PMPI_Type_get_extent_x(type, &lower, &extent));
    OK(PMPI_Type_get_true_extent_x(type, &first, &span));
    MPI_Count reach = (count - 1) * extent;
    char *start = as_pointer(as_address(buffer) + (CUdeviceptr)(first + (reach < 0 ? reach : 0)));
    return span > 0 && device_owns(start) ? open_range(start, (size_t)(span + llabs(reach))) : NULL;
}

struct bounce *bounce_of_allocation(const void *buffer)
{
    CUdeviceptr base = 0;
    size_t bytes = 0;
    if (buffer == MPI_IN_PLACE || !device_owns(buffer))
        return NULL;
    OK(cuPointerGetAttribute(&base, CU_POINTER_ATTRIBUTE_RANGE_START_ADDR, as_address(buffer)));
    OK(cuPointerGetAttribute(&bytes, CU_POINTER_ATTRIBUTE_RANGE_SIZE, as_address(buffer)));
    return open_range(as_pointer(base), bytes);
}

void *bounce_address(const struct bounce *bounce, const void *buffer)
{
    return as_pointer(as_address(buffer) + (bounce ? as_address(bounce->host) - as_address(bounce->device) : 0));
}

void bounce_download(struct bounce *bounce)
{
    if (!bounce)
        return;
    copy(bounce, bounce->host, bounce->device, bounce->bytes);
    memcpy(bounce->before, bounce->host, bounce->bytes);
}

/* Other transfers may have written to the gaps meanwhile, so the changes are merged into what the device holds now. */
void bounce_upload(struct bounce *bounce)
{
    if (!bounce || memcmp(bounce->host, bounce->before, bounce->bytes) == 0)
        return;
    char *merged = device_alloc(KIND_PAGEABLE, bounce->bytes);
    copy(bounce, merged, bounce->device, bounce->bytes);
    for (size_t i = 0; i < bounce->bytes; i++)
        if (bounce->host[i] != bounce->before[i])
            merged[i] = bounce->before[i] = bounce->host[i];
    copy(bounce, bounce->device, merged, bounce->bytes);
    free(merged);
}

void bounce_free(struct bounce *bounce)
{
    if (!bounce)
        return;
    free(bounce->host);
    free(bounce->before);
    free(bounce);
}

long bounce_count(void)
{
    return opened;
}
