#include "hooks/pin_fallback.h"

#include <execinfo.h>

#include "base/message.h"
#include "base/once.h"
#include "base/settings.h"
#include "hooks/hostmap.h"
#include "loader/library.h"

enum { FRAMES_MAX = 24 };

static bool in_mpi_stack(const struct object *object)
{
    static const char *const prefixes[] = {"libmpi.",  "libmpi_",    "libmpich", "libopen-pal", "libmca_",
                                           "mca_",     "libuct",     "libucp.",  "libucs.",     "libucc",
                                           "libhcoll", "libfabric.", "libpsm",   "libpami.s",   "libmpl."};
    for (size_t i = 0; i < sizeof prefixes / sizeof *prefixes; i++)
        if (object_named(object, prefixes[i]))
            return true;
    struct object mpi;
    return object->path[0] && library_find_mpi(&mpi) && mpi.segments == object->segments;
}

/* The shim, the shared runtime and other hooks only pass a call on. */
static bool passes_calls_on(const struct object *object)
{
    return object->path[0] && (object_symbol(object, "cuMemHostRegister_v2") ||
                               object_symbol(object, "cudaHostRegister") || object_symbol(object, "dlsym"));
}

/* The code that made the call decides, not what called that: an MPI also runs the application's callbacks. */
static bool called_by_mpi(void)
{
    void *frames[FRAMES_MAX];
    int count = backtrace(frames, FRAMES_MAX);
    bool past_shim = false; /* a sanitizer's frame may come first */
    struct object object;
    for (int i = 0; i < count && object_at(frames[i], &object); i++) {
        past_shim |= object_is_shim(frames[i]);
        if (past_shim && in_mpi_stack(&object))
            return true;
        if (past_shim && !passes_calls_on(&object))
            break;
    }
    return false;
}

static enum cause cause_of(CUresult result, struct range range, unsigned flags)
{
    const unsigned for_copies = CU_MEMHOSTREGISTER_PORTABLE | CU_MEMHOSTREGISTER_READ_ONLY;
    const unsigned for_kernels = CU_MEMHOSTREGISTER_DEVICEMAP | CU_MEMHOSTREGISTER_IOMEMORY;
    if ((result != CUDA_ERROR_NOT_SUPPORTED && result != CUDA_ERROR_INVALID_VALUE) ||
        flags & ~(for_copies | for_kernels))
        return CAUSE_UNKNOWN;
    enum hostmap_kind kind = hostmap_kind(range);
    if (kind == HOSTMAP_INVALID)
        return CAUSE_NOT_HOST_RANGE;
    if (result == CUDA_ERROR_INVALID_VALUE && kind != HOSTMAP_FILE)
        return CAUSE_UNKNOWN;
    return flags & for_kernels ? CAUSE_UNPINNABLE_MAPPED : CAUSE_UNPINNABLE;
}

bool pin_fallback_allowed(CUresult result, struct range range, unsigned flags, enum cause *cause)
{
    int whose = settings_get()->pin_fallback;
    *cause = cause_of(result, range, flags);
    if (*cause != CAUSE_UNPINNABLE || whose == PIN_FALLBACK_OFF || (whose == PIN_FALLBACK_MPI && !called_by_mpi()))
        return false;
    if (settings_get()->log >= LOG_WARN && once_per_node("pin fallback"))
        message_log(LOG_WARN,
                    "the driver cannot pin some host memory (error %d), so copies to and from it go through pageable "
                    "memory. Results are not affected.",
                    result);
    return true;
}
