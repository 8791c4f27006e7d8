#include "mpi/core/handle_ref.h"

#include <stdlib.h>

#include "base/table.h"
#include "mpi/core/comm.h"
#include "mpi/core/lock.h"
#include "mpi/datatype/layout.h"
#include "mpi/datatype/type.h"
#include "real.h"

/* Lasts from a handle's first hold until it is freed. */
struct hold {
    uintptr_t handle;
    size_t users;
    unsigned frees_due; /* MPI_Type_get_contents gives out the same handle again, so there may be several */
    UT_hash_handle hh;
};

static struct hold *comms, *types;

static struct hold *find(struct hold *table, uintptr_t handle)
{
    struct hold *hold;
    HASH_FIND(hh, table, &handle, sizeof handle, hold);
    return hold;
}

static enum status add_user(struct hold **table, uintptr_t handle)
{
    lock_take();
    struct hold *hold = find(*table, handle);
    if (!hold && (hold = calloc(1, sizeof *hold))) {
        hold->handle = handle;
        HASH_ADD(hh, *table, handle, sizeof handle, hold);
        if (!TABLE_ADDED(hold)) {
            free(hold);
            hold = NULL;
        }
    }
    if (hold)
        hold->users++;
    lock_drop();
    return hold ? STATUS_OK : status_no_memory("the table of handles in use");
}

static void forget(struct hold **table, struct hold *hold)
{
    HASH_DEL(*table, hold);
    free(hold);
}

/* Returns how many frees have now fallen due. */
static unsigned remove_user(struct hold **table, uintptr_t handle)
{
    unsigned due = 0;
    lock_take();
    struct hold *hold = find(*table, handle);
    if (hold && hold->users > 0 && --hold->users == 0 && (due = hold->frees_due) > 0)
        forget(table, hold);
    lock_drop();
    return due;
}

static bool postpone_free(struct hold **table, uintptr_t handle, bool may_wait)
{
    lock_take();
    struct hold *hold = find(*table, handle);
    bool postponed = hold && hold->users > 0 && may_wait;
    if (postponed)
        hold->frees_due++;
    else if (hold)
        forget(table, hold);
    lock_drop();
    return postponed;
}

enum status hold_comm(MPI_Comm comm)
{
    return comm == MPI_COMM_WORLD || comm == MPI_COMM_SELF || comm == MPI_COMM_NULL ? STATUS_OK
                                                                                    : add_user(&comms, (uintptr_t)comm);
}

void hold_release_comm(MPI_Comm comm)
{
    if (comm != MPI_COMM_WORLD && remove_user(&comms, (uintptr_t)comm) > 0)
        comm_destroy(real.Comm_free, &comm);
}

int hold_free_comm(MPI_Comm *comm)
{
    if (!comm || !postpone_free(&comms, (uintptr_t)*comm, true))
        return comm_destroy(real.Comm_free, comm);
    *comm = MPI_COMM_NULL;
    return MPI_SUCCESS;
}

/* This one is collective, so it cannot be put off; nor may anything be pending on the communicator. */
int hold_disconnect_comm(MPI_Comm *comm)
{
    if (comm)
        postpone_free(&comms, (uintptr_t)*comm, false);
    return comm_destroy(real.Comm_disconnect, comm);
}

enum status hold_type(MPI_Datatype type)
{
    return !type_is_set(type) || type_is_named(type) ? STATUS_OK : add_user(&types, (uintptr_t)type);
}

static int free_type(MPI_Datatype *type)
{
    if (type && type_is_set(*type) && !type_is_named(*type))
        layout_detach(*type);
    return real.Type_free(type);
}

void hold_release_type(MPI_Datatype type)
{
    for (unsigned due = remove_user(&types, (uintptr_t)type); due > 0; due--) {
        MPI_Datatype copy = type;
        free_type(&copy);
    }
}

int hold_free_type(MPI_Datatype *type)
{
    if (!type || !postpone_free(&types, (uintptr_t)*type, true))
        return free_type(type);
    *type = MPI_DATATYPE_NULL;
    return MPI_SUCCESS;
}
