#include "mpi/rma/window_table.h"

#include <stdlib.h>

#include "mpi/core/error.h"

atomic_int window_table_busy;

static pthread_mutex_t table_mutex = PTHREAD_MUTEX_INITIALIZER;
static struct window *table;
static struct window *overflow; /* those for which the table found no memory */

struct window *window_new(void)
{
    struct window *window = calloc(1, sizeof *window);
    if (window) {
        atomic_init(&window->references, 1);
        pthread_mutex_init(&window->mutex, NULL);
    }
    return window;
}

static struct window *look_up(MPI_Win handle)
{
    struct window *window = NULL;
    HASH_FIND(hh, table, &handle, sizeof handle, window);
    if (!window)
        LL_SEARCH_SCALAR(overflow, window, handle, handle);
    return window;
}

static void insert(struct window *window, MPI_Win handle)
{
    window->handle = handle;
    HASH_ADD(hh, table, handle, sizeof handle, window);
    if (!TABLE_ADDED(window))
        LL_PREPEND(overflow, window);
}

void window_enter(struct window *window, MPI_Win handle)
{
    pthread_mutex_lock(&table_mutex);
    insert(window, handle);
    pthread_mutex_unlock(&table_mutex);
}

struct window *window_find(MPI_Win handle)
{
    pthread_mutex_lock(&table_mutex);
    struct window *window = look_up(handle);
    pthread_mutex_unlock(&table_mutex);
    return window;
}

static bool is_exposed(const struct window *window)
{
    return window->managed.cuda && window->locks > 0;
}

struct window *window_exposed(int n)
{
    pthread_mutex_lock(&table_mutex);
    struct window *window = table;
    while (window && (!is_exposed(window) || n-- > 0))
        window = window->hh.next;
    for (struct window *other = window ? NULL : overflow; other && !window; other = other->next)
        if (is_exposed(other) && n-- == 0)
            window = other;
    if (window)
        window->references++;
    pthread_mutex_unlock(&table_mutex);
    return window;
}

enum status window_need(MPI_Win handle, struct window **window)
{
    pthread_mutex_lock(&table_mutex);
    *window = look_up(handle);
    if (!*window && (*window = window_new()))
        insert(*window, handle);
    pthread_mutex_unlock(&table_mutex);
    return *window ? STATUS_OK : status_no_memory("a window's record");
}

struct window *window_remove(MPI_Win handle)
{
    pthread_mutex_lock(&table_mutex);
    struct window *window = look_up(handle);
    if (window && TABLE_ADDED(window))
        HASH_DEL(table, window);
    else if (window)
        LL_DELETE(overflow, window);
    pthread_mutex_unlock(&table_mutex);
    return window;
}

void window_release(struct window *window)
{
    if (atomic_fetch_sub(&window->references, 1) > 1)
        return;
    rma_separate_close(&window->copy);
    rma_mapped_close(&window->mapped);
    buffer_close(&window->managed);
    pthread_mutex_destroy(&window->mutex);
    free(window);
}

int window_merge_class(enum status status)
{
    if (status == STATUS_OK)
        return MPI_SUCCESS;
    int error_class = error_explain(status);
    return status == STATUS_UNSUPPORTED ? MPI_ERR_RMA_CONFLICT : error_class;
}

int window_raise(MPI_Win handle, int error_class)
{
    if (error_class != MPI_SUCCESS)
        PMPI_Win_call_errhandler(handle, error_class);
    return error_class;
}
