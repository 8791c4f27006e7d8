#include "mpi/route/btl.h"

#include <mpi.h>
#include <stdint.h>

#include "loader/object.h"
#include "mpi/route/mca.h"

/* The layouts are those of Open MPI 4 and 5. In a debug build, an object does not begin with its class. */
struct opal_object {
    const void *class;
    int32_t references;
};

struct opal_item {
    struct opal_object object;
    const struct opal_item *next, *previous;
    int32_t free;
};

struct opal_list {
    struct opal_object object;
    struct opal_item sentinel;
};

struct btl_module {
    const struct component *component;
    size_t eager_limit, other_limits[5];
    uint32_t exclusivity, latency, bandwidth, flags;
};

enum { BTL_HAS_PROGRESS_THREAD = 0x40000 };

struct selected_btl {
    struct opal_item item;
    const struct component *component;
    const struct btl_module *module;
};

static struct transports {
    bool only_tcp; /* between hosts, and with no thread of its own */
    bool shared_memory;
    size_t eager_limit;
} selected;

static bool (*has_remote_ranks)(MPI_Group group);

static struct transports survey(const struct opal_list *list)
{
    struct transports found = {0};
    for (const struct opal_item *item = list->sentinel.next; item != &list->sentinel; item = item->next) {
        const struct selected_btl *btl = (const struct selected_btl *)item;
        const struct component *component = btl->component;
        if (is_component(component, "btl", "tcp") && !(btl->module->flags & BTL_HAS_PROGRESS_THREAD)) {
            found.only_tcp = true;
            found.eager_limit =
                btl->module->eager_limit > found.eager_limit ? btl->module->eager_limit : found.eager_limit;
        } else if (is_component(component, "btl", "vader") || is_component(component, "btl", "sm") ||
                   is_component(component, "btl", "smcuda")) {
            found.shared_memory = true;
        } else if (!is_component(component, "btl", "self")) {
            return (struct transports){0};
        }
    }
    return found;
}

void btl_start(void)
{
    const struct component *messaging = object_any_symbol(SELECTED_PML);
    const struct opal_list *list = object_any_symbol("mca_btl_base_modules_initialized");
    if (!is_component(messaging, "pml", "ob1") || messaging->project_version[0] < 4 ||
        messaging->project_version[0] > 5 || !list || list->object.class != object_any_symbol("opal_list_t_class"))
        return;
    selected = survey(list);
    /* Behind the standard ABI, a handle is not Open MPI's own. */
    if ((uintptr_t)MPI_GROUP_EMPTY == (uintptr_t)object_any_symbol("ompi_mpi_group_empty"))
        has_remote_ranks = object_any_symbol("ompi_group_have_remote_peers");
}

/* A rank in another container is no neighbour, and yet Open MPI may share memory with it. */
static bool is_on_another_host(int world_rank)
{
    MPI_Group world, one;
    bool remote = false;
    if (!has_remote_ranks || PMPI_Comm_group(MPI_COMM_WORLD, &world) != MPI_SUCCESS)
        return false;
    if (PMPI_Group_incl(world, 1, &world_rank, &one) == MPI_SUCCESS) {
        remote = has_remote_ranks(one);
        PMPI_Group_free(&one);
    }
    PMPI_Group_free(&world);
    return remote;
}

bool btl_needs_sender(int world_rank, size_t bytes)
{
    return selected.only_tcp && bytes > selected.eager_limit &&
           (!selected.shared_memory || is_on_another_host(world_rank));
}
