/* Green contexts. Their share of the GPU's processors means nothing here, so a resource holds only its type. */
#include "sim/context.h"
#include "sim/devices.h"

static char any_description;

CUresult cuDeviceGetDevResource(CUdevice device, CUdevResource *resource, int type)
{
    ENTER(NEED_INIT);
    REQUIRE(resource && type == CU_DEV_RESOURCE_TYPE_SM);
    *resource = (CUdevResource){.type = type};
    return device_exists(device) ? CUDA_SUCCESS : CUDA_ERROR_INVALID_DEVICE;
}

CUresult cuDevSmResourceSplitByCount(CUdevResource *groups, unsigned *count, const CUdevResource *whole,
                                     CUdevResource *rest, unsigned flags, unsigned least)
{
    ENTER(NEED_INIT);
    (void)flags;
    (void)least;
    REQUIRE(count && whole && whole->type == CU_DEV_RESOURCE_TYPE_SM && (!groups || *count));
    *count = 1;
    if (groups)
        *groups = *whole;
    if (rest)
        *rest = *whole;
    return CUDA_SUCCESS;
}

CUresult cuDevResourceGenerateDesc(CUdevResourceDesc *description, CUdevResource *resources, unsigned count)
{
    ENTER(NEED_INIT);
    REQUIRE(description && resources && count && resources->type == CU_DEV_RESOURCE_TYPE_SM);
    *description = (CUdevResourceDesc)&any_description;
    return CUDA_SUCCESS;
}

CUresult cuGreenCtxCreate(CUgreenCtx *green, CUdevResourceDesc description, CUdevice device, unsigned flags)
{
    ENTER(NEED_INIT);
    struct context *context = NULL;
    REQUIRE(green && description == (CUdevResourceDesc)&any_description && flags == CU_GREEN_CTX_DEFAULT_STREAM);
    TRY(context_begin_green(device, &context));
    *green = (CUgreenCtx)context;
    return CUDA_SUCCESS;
}

CUresult cuCtxFromGreenCtx(CUcontext *handle, CUgreenCtx green)
{
    ENTER(NEED_INIT);
    struct context *context = context_find_green(green);
    REQUIRE(handle && context);
    *handle = context_handle(context);
    return CUDA_SUCCESS;
}

CUresult cuGreenCtxDestroy(CUgreenCtx green)
{
    ENTER(NEED_INIT);
    struct context *context = context_find_green(green);
    if (!context)
        return CUDA_ERROR_INVALID_CONTEXT;
    context_end_green(context);
    return CUDA_SUCCESS;
}
