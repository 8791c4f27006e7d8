/*
 * Handles of derived types are reused, so their layouts hang on an attribute, which a duplicate does not inherit.
 * Predefined types have a table that is only ever added to. Nothing here waits for a lock: a thread may arrive from
 * within the MPI, holding the MPI's own.
 */
#include "mpi/datatype/layout.h"

#include <stdlib.h>

#include "base/table.h"
#include "mpi/datatype/type_contents.h"
#include "real.h"

#define PREDEFINED_SLOTS 512

struct predefined {
    struct layout layout;
    MPI_Datatype type;
};

static struct predefined *_Atomic predefined[PREDEFINED_SLOTS];
static int keyval = MPI_KEYVAL_INVALID;
static MPI_Comm quiet_self = MPI_COMM_NULL; /* returns its errors, unseen by the application */
static atomic_flag attaching = ATOMIC_FLAG_INIT;

/* A detached layout is kept while any thread is between reading an attribute and taking its reference. */
static atomic_int readers;
static struct layout *_Atomic detached;

void layout_release(struct layout *layout)
{
    if (!layout || layout->predefined || atomic_fetch_sub(&layout->references, 1) > 1)
        return;
    free(layout->map.probes.offsets);
    shape_free(&layout->shape);
    free(layout);
}

static int delete_attribute(MPI_Datatype type, int key, void *layout, void *extra)
{
    (void)type, (void)key, (void)extra;
    layout_release(layout);
    return MPI_SUCCESS;
}

static bool world_exists(void)
{
    int initialized = 0, finalized = 0;
    PMPI_Initialized(&initialized);
    PMPI_Finalized(&finalized);
    return initialized && !finalized;
}

void layout_start(void)
{
    if (world_exists() && real.Comm_split(MPI_COMM_SELF, 0, 0, &quiet_self) == MPI_SUCCESS)
        PMPI_Comm_set_errhandler(quiet_self, MPI_ERRORS_RETURN);
    if (PMPI_Type_create_keyval(MPI_TYPE_NULL_COPY_FN, delete_attribute, &keyval, NULL) != MPI_SUCCESS)
        keyval = MPI_KEYVAL_INVALID;
}

void layout_stop(void)
{
    if (keyval != MPI_KEYVAL_INVALID)
        PMPI_Type_free_keyval(&keyval);
    if (quiet_self != MPI_COMM_NULL && world_exists())
        real.Comm_free(&quiet_self);
    quiet_self = MPI_COMM_NULL;
}

/* MPI has no query for this, but it checks the type of a send to nobody. */
static bool committed(MPI_Datatype type)
{
    static const char unread;
    int class = MPI_SUCCESS;
    if (quiet_self != MPI_COMM_NULL && world_exists())
        PMPI_Error_class(real.Send(&unread, 1, type, MPI_PROC_NULL, 0, quiet_self), &class);
    return class != MPI_ERR_TYPE;
}

static size_t first_slot(MPI_Datatype type)
{
    return table_mix(0, (uintptr_t)type) % PREDEFINED_SLOTS;
}

static struct layout *find_predefined(MPI_Datatype type)
{
    for (size_t slot = first_slot(type); slot < PREDEFINED_SLOTS; slot++) {
        struct predefined *entry = atomic_load_explicit(&predefined[slot], memory_order_acquire);
        if (!entry || entry->type == type)
            return entry ? &entry->layout : NULL;
    }
    return NULL;
}

static void keep_predefined(struct predefined *entry)
{
    entry->layout.predefined = true;
    for (size_t slot = first_slot(entry->type); slot < PREDEFINED_SLOTS; slot++)
        if (atomic_compare_exchange_strong(&predefined[slot], &(struct predefined *){NULL}, entry))
            return;
    entry->layout.predefined = false;
}

static struct layout *find_attached(MPI_Datatype type)
{
    struct layout *layout = NULL;
    int found = 0;
    if (keyval == MPI_KEYVAL_INVALID || PMPI_Type_get_attr(type, keyval, &layout, &found) != MPI_SUCCESS || !found)
        return NULL;
    return layout;
}

static struct layout *take_attached(MPI_Datatype type)
{
    readers++;
    struct layout *layout = find_attached(type);
    if (layout)
        atomic_fetch_add_explicit(&layout->references, 1, memory_order_relaxed);
    readers--;
    return layout;
}

/* Never replaces an attribute, which another thread may just have read. */
static void attach(MPI_Datatype type, struct layout *layout)
{
    if (keyval == MPI_KEYVAL_INVALID || atomic_flag_test_and_set(&attaching))
        return;
    if (!find_attached(type)) {
        layout->references = 2;
        if (PMPI_Type_set_attr(type, keyval, layout) != MPI_SUCCESS)
            layout->references = 1;
    }
    atomic_flag_clear(&attaching);
}

static enum status decode(MPI_Datatype type, struct layout **result)
{
    struct predefined *entry = calloc(1, sizeof *entry);
    if (!entry)
        return status_no_memory("the layout of a datatype");
    struct layout *layout = &entry->layout;
    entry->type = type;
    layout->references = 1;
    atomic_flag_clear(&layout->leaving);
    typemap_decode(type, &layout->shape, &layout->map);
    enum status status = shape_seal(&layout->shape);
    if (status != STATUS_OK) {
        layout_release(layout);
        return status;
    }
    if (type_contents_predefined(type))
        keep_predefined(entry);
    else
        attach(type, layout);
    *result = layout;
    return STATUS_OK;
}

enum status layout_get(MPI_Datatype type, struct layout **layout)
{
    *layout = find_predefined(type);
    if (*layout)
        return STATUS_OK;
    *layout = take_attached(type);
    return !*layout && committed(type) ? decode(type, layout) : STATUS_OK;
}

static void keep_detached(struct layout *layout)
{
    layout->next = detached;
    while (!atomic_compare_exchange_weak(&detached, &layout->next, layout))
        continue;
}

void layout_detach(MPI_Datatype type)
{
    struct layout *layout = take_attached(type);
    if (!layout)
        return;
    if (atomic_flag_test_and_set(&layout->leaving)) {
        layout_release(layout);
        return;
    }
    PMPI_Type_delete_attr(type, keyval);

    keep_detached(layout);
    struct layout *list = atomic_exchange(&detached, NULL);
    bool unread = readers == 0;
    while ((layout = list)) {
        list = layout->next;
        (unread ? layout_release : keep_detached)(layout);
    }
}
