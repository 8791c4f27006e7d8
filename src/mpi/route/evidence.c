#include "mpi/route/evidence.h"

#include <stdint.h>
#include <string.h>

#include "cuda/driver.h"
#include "cuda/pointer.h"
#include "mpi/route/ofi.h"
#include "mpi/route/verdict.h"

#define SELECTED_PML "mca_pml_base_selected_component"
#define UNKNOWN_TRANSPORT "Open MPI runs on a transport that cannot be checked for CUDA support"

/* How every Open MPI component has begun since version 2. */
struct component {
    int interface_version[3];
    char project[16];
    int project_version[3];
    char framework[32];
    int framework_version[3];
    char name[64];
};

/* An mca_mtl_base_component_t of Open MPI 5 and 6. */
struct mtl_component {
    struct component base;
    int version[3];
    void *functions[4];
    int32_t flags;
    char reserved[28], data[36];
    void *init;
    bool takes_device_memory;
};

static bool is_component(const struct component *component, const char *framework, const char *name)
{
    return component && strncmp(component->framework, framework, sizeof component->framework) == 0 &&
           strncmp(component->name, name, sizeof component->name) == 0;
}

static bool flag_is_set(const char *name)
{
    const bool *flag = object_any_symbol(name);
    return flag && *flag;
}

static struct evidence of_cm(void)
{
    const struct mtl_component *const *selected = object_any_symbol("ompi_mtl_base_selected_component");
    const struct mtl_component *mtl = selected ? *selected : NULL;
    if (!mtl || !is_component(&mtl->base, "mtl", "ofi") || mtl->base.project_version[0] < 5 ||
        mtl->base.project_version[0] > 6)
        return verdict_unconfirmed(UNKNOWN_TRANSPORT);
    /* Open MPI would copy each message through a fresh pageable buffer, even within a node. */
    if (!mtl->takes_device_memory)
        return verdict_no("Open MPI runs on an OFI provider that takes no device memory");
    enum ofi_cuda state = ofi_cuda_state();
    if (state == OFI_CUDA_ABSENT)
        return verdict_no("Open MPI runs on a libfabric without CUDA support (see FI_HMEM)");
    return state == OFI_CUDA_LOADED && pointer_devices_possible()
               ? verdict_yes("Open MPI runs on OFI, which has its CUDA support")
               : verdict_unconfirmed("Open MPI runs on a libfabric that does not show whether it has loaded CUDA");
}

static struct evidence of_open_mpi(const struct component *messaging)
{
    /* Spectrum MPI's launcher sets the variable for -gpu. */
    if (is_component(messaging, "pml", "pami"))
        return verdict_switch("OMPI_MCA_pml_pami_enable_cuda", false)
                   ? verdict_unconfirmed("Spectrum MPI was given -gpu, but PAMI cannot be checked for CUDA support")
                   : verdict_no("Spectrum MPI was not given -gpu");
    if (!flag_is_set("opal_built_with_cuda_support"))
        return verdict_no("this Open MPI was built without CUDA");
    const struct component *accelerator = object_any_symbol("opal_accelerator_base_selected_component");
    bool enabled = accelerator ? is_component(accelerator, "accelerator", "cuda") : flag_is_set("opal_cuda_support");
    if (!enabled || !driver_loaded())
        return verdict_no("Open MPI has not loaded its CUDA support");

    if (is_component(messaging, "pml", "ucx"))
        return verdict_on_ucx("Open MPI runs on UCX, which has its CUDA transports",
                              "Open MPI runs on UCX, which shows no CUDA transport (see UCX_TLS)");
    if (is_component(messaging, "pml", "cm"))
        return of_cm();
    if (!is_component(messaging, "pml", "ob1"))
        return verdict_unconfirmed(UNKNOWN_TRANSPORT);
    if (!flag_is_set("opal_cuda_support"))
        return verdict_no("Open MPI runs on ob1 with opal_cuda_support off");
    /* Open MPI unloads a transport that it does not use. */
    return verdict_loaded("mca_btl_smcuda.") ? verdict_yes("Open MPI runs on ob1 with smcuda")
                                             : verdict_unconfirmed("Open MPI runs on ob1 without smcuda");
}

struct evidence evidence_gather(const struct object *library)
{
    const struct component *messaging = object_any_symbol(SELECTED_PML);
    return messaging ? of_open_mpi(messaging) : verdict_on_mpich(library);
}

bool evidence_of_open_mpi(void)
{
    return object_any_symbol(SELECTED_PML) != NULL;
}

bool evidence_of_intel_mpi(void)
{
    return object_any_symbol("I_MPI_Check_image_status") != NULL;
}

bool evidence_of_pml_ucx(void)
{
    return is_component(object_any_symbol(SELECTED_PML), "pml", "ucx");
}

/*
 * Open MPI's own collectives are made of messages. UCC and HCOLL pick a transport by each rank's kind of memory. UCC
 * loads its transports when it is started, which Open MPI does in MPI_Init or never.
 */
bool evidence_of_mixing(void)
{
    return evidence_of_open_mpi() && !verdict_loaded("libucc_tl_") && !verdict_loaded("libhcoll.");
}
