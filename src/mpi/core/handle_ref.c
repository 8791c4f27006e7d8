#include "mpi/core/handle_ref.h"

#include <stdlib.h>

#include "base/table.h"
#include "mpi/core/comm.h"
#include "mpi/core/freed.h"
#include "mpi/core/lock.h"
#include "mpi/core/progress.h"
#include "mpi/datatype/layout.h"
#include "mpi/datatype/type.h"
#include "mpi/route/quirks.h"
#include "real.h"

/* Lasts from a handle's first hold until it is freed. */
struct handle_ref {
    uintptr_t handle;
    size_t users;
    unsigned frees_due; /* MPI_Type_get_contents gives out the same handle again, so there may be several */
    UT_hash_handle hh;
};

static struct handle_ref *comms, *types;

static struct handle_ref *find(struct handle_ref *table, uintptr_t handle)
{
    struct handle_ref *ref;
    HASH_FIND(hh, table, &handle, sizeof handle, ref);
    return ref;
}

static enum status add_user(struct handle_ref **table, uintptr_t handle)
{
    lock_take();
    struct handle_ref *ref = find(*table, handle);
    if (!ref && (ref = calloc(1, sizeof *ref))) {
        ref->handle = handle;
        HASH_ADD(hh, *table, handle, sizeof handle, ref);
        if (!TABLE_ADDED(ref)) {
            free(ref);
            ref = NULL;
        }
    }
    if (ref)
        ref->users++;
    lock_drop();
    return ref ? STATUS_OK : status_no_memory("the table of handles in use");
}

static void forget(struct handle_ref **table, struct handle_ref *ref)
{
    HASH_DEL(*table, ref);
    free(ref);
}

/* Returns how many frees have now fallen due. */
static unsigned remove_user(struct handle_ref **table, uintptr_t handle)
{
    unsigned due = 0;
    lock_take();
    struct handle_ref *ref = find(*table, handle);
    if (ref && ref->users > 0 && --ref->users == 0 && (due = ref->frees_due) > 0)
        forget(table, ref);
    lock_drop();
    return due;
}

static bool postpone_free(struct handle_ref **table, uintptr_t handle, bool may_wait)
{
    lock_take();
    struct handle_ref *ref = find(*table, handle);
    bool postponed = ref && ref->users > 0 && may_wait;
    if (postponed)
        ref->frees_due++;
    else if (ref)
        forget(table, ref);
    lock_drop();
    return postponed;
}

enum status handle_ref_comm(MPI_Comm comm)
{
    return comm == MPI_COMM_WORLD || comm == MPI_COMM_SELF || comm == MPI_COMM_NULL ? STATUS_OK
                                                                                    : add_user(&comms, (uintptr_t)comm);
}

void handle_unref_comm(MPI_Comm comm)
{
    if (comm != MPI_COMM_WORLD && remove_user(&comms, (uintptr_t)comm) > 0)
        comm_destroy(real.Comm_free, &comm);
}

int handle_free_comm(MPI_Comm *comm)
{
    if (!comm || !postpone_free(&comms, (uintptr_t)*comm, true))
        return comm_destroy(real.Comm_free, comm);
    *comm = MPI_COMM_NULL;
    return MPI_SUCCESS;
}

/* This one is collective, so it cannot be put off. The MPI would wait in vain for requests that the shim has kept. */
int handle_disconnect_comm(MPI_Comm *comm)
{
    const struct communicator *known = comm && quirks.disconnect_awaits_requests ? comm_find(*comm) : NULL;
    while (known && freed_count > 0 && comm_is_held(known)) {
        freed_finish();
        progress_turn();
    }
    if (comm)
        postpone_free(&comms, (uintptr_t)*comm, false);
    return comm_destroy(real.Comm_disconnect, comm);
}

enum status handle_ref_type(MPI_Datatype type)
{
    return !type_is_set(type) || type_is_named(type) ? STATUS_OK : add_user(&types, (uintptr_t)type);
}

static int free_type(MPI_Datatype *type)
{
    if (type && type_is_set(*type) && !type_is_named(*type))
        layout_detach(*type);
    return real.Type_free(type);
}

void handle_unref_type(MPI_Datatype type)
{
    for (unsigned due = remove_user(&types, (uintptr_t)type); due > 0; due--) {
        MPI_Datatype copy = type;
        free_type(&copy);
    }
}

int handle_free_type(MPI_Datatype *type)
{
    if (!type || !postpone_free(&types, (uintptr_t)*type, true))
        return free_type(type);
    *type = MPI_DATATYPE_NULL;
    return MPI_SUCCESS;
}
