/* What the shim keeps about a window. A window has a record from its first need of one until it is freed. */
#ifndef GPUFERRY_MPI_RMA_WINDOW_TABLE_H
#define GPUFERRY_MPI_RMA_WINDOW_TABLE_H

#include <limits.h>
#include <mpi.h>
#include <pthread.h>
#include <stdatomic.h>

#include "base/table.h"
#include "mpi/rma/rma_mapped.h"
#include "mpi/rma/rma_separate.h"

#define WINDOW_EVERY_RANK INT_MIN

struct window {
    MPI_Win handle;
    atomic_int references;
    atomic_int locks;    /* passive-target epochs that this process has open */
    atomic_bool started; /* it is between MPI_Win_start and MPI_Win_complete; known only with marks */

    /* Guards the rest. It is held while data moves to the device, but never across a call of the MPI. */
    pthread_mutex_t mutex;
    struct window_operation *pending; /* staged and not yet complete, oldest first */
    struct rma_stage *sources;        /* their origin buffers, by address */
    atomic_size_t pending_bytes;
    atomic_ullong issued;

    struct rma_separate copy;
    struct rma_marks *marks; /* NULL unless some rank has a separate window, and the others tell it where they write */
    struct rma_mapped mapped;
    struct buffer managed; /* the window's memory, if the MPI has it as it is */
    int rank;              /* this process's; known only with one of those three */
    void *base;            /* likewise, as the application gave them */
    MPI_Aint size;
    struct grounds grounds;  /* why it is not a mapped one, for the report */
    atomic_bool model_asked; /* the application has read MPI_WIN_MODEL */
    struct window *next;
    UT_hash_handle hh;
};

/* Whether the window is, or may come to be, on memory that kernels use, here or where this rank marks its writes. */
static inline bool window_on_device(const struct window *window)
{
    return window->copy.exposed || window->marks || rma_is_mapped(&window->mapped) || window->managed.cuda;
}

/* The number of such windows and of pending operations. While it is zero, synchronisation needs no look-up. */
extern atomic_int window_table_busy;

/* A record that is not yet in the table, with one reference; NULL if there is no memory. */
struct window *window_new(void);

/* Enters a record under its handle, and gives the table the caller's reference. */
void window_enter(struct window *window, MPI_Win handle);

/* The record, valid until the window is freed; or NULL. */
struct window *window_find(MPI_Win handle);

/* The same, but it may be NULL for a window on the host with no pending operation. */
static inline struct window *window_find_busy(MPI_Win handle)
{
    return atomic_load_explicit(&window_table_busy, memory_order_relaxed) ? window_find(handle) : NULL;
}

/* The record, made if need be. */
enum status window_need(MPI_Win handle, struct window **window);

/* Takes the record out of the table and gives its reference to the caller; or NULL. */
struct window *window_remove(MPI_Win handle);

/* The n-th window on managed memory that peers reach in place, in a passive-target epoch, with a reference; or NULL. */
struct window *window_exposed(int n);

void window_release(struct window *window);

/* Like error_explain, but STATUS_OK gives MPI_SUCCESS and a merge's STATUS_UNSUPPORTED gives MPI_ERR_RMA_CONFLICT. */
int window_merge_class(enum status status);

/* Calls the window's error handler, unless the class is MPI_SUCCESS. */
int window_raise(MPI_Win handle, int error_class);

#endif
