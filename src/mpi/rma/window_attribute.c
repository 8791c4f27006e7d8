#include "mpi/rma/window_attribute.h"

#include "loader/fortran.h"
#include "mpi/rma/window_table.h"
#include "mpi/route/quirks.h"
#include "real.h"

#if MPI_ABI_VERSION > 0
#define PMPI_Win_f2c PMPI_Win_fromint
#endif

_Thread_local struct window *window_attribute_dying;

static struct window *find_replaced(MPI_Win win)
{
    struct window *dying = window_attribute_dying,
                  *window = dying && dying->handle == win ? dying : window_find_busy(win);
    return window && (window->copy.exposed || (rma_is_mapped(&window->mapped) && !window->mapped.dynamic)) ? window
                                                                                                           : NULL;
}

static int *model_of(struct window *window)
{
    static int separate = MPI_WIN_SEPARATE, unified = MPI_WIN_UNIFIED;
    window->model_asked = true;
    return window->copy.exposed ? &separate : &unified;
}

int window_attribute_get(MPI_Win win, int key, void *value, int *flag)
{
    int rc = real.Win_get_attr(win, key, value, flag);
    struct window *window = rc == MPI_SUCCESS && *flag ? find_replaced(win) : NULL;
    if (window && key == MPI_WIN_BASE)
        *(void **)value = window->base;
    if (window && key == MPI_WIN_SIZE)
        *(MPI_Aint **)value = &window->size;
    if (window && key == MPI_WIN_MODEL)
        *(int **)value = model_of(window);
    return rc;
}

/* A peer's device memory has no address that the application could use. */
int window_attribute_shared(int rc, MPI_Win win, int rank, MPI_Aint *size, void *base)
{
    const struct window *window = rc == MPI_SUCCESS ? find_replaced(win) : NULL;
    if (!window)
        return rc;
    bool own = rank == window->rank || rank == MPI_PROC_NULL;
    *size = own ? window->size : 0;
    *(void **)base = own ? window->base : NULL;
    return rc;
}

static void correct(int win, int key, intptr_t *value)
{
    struct window *window = find_replaced(PMPI_Win_f2c(win));
    if (window && key == MPI_WIN_BASE + quirks.fortran_key_offset)
        *value = (intptr_t)window->base;
    if (window && key == MPI_WIN_SIZE + quirks.fortran_key_offset)
        *value = window->size;
    if (window && key == MPI_WIN_MODEL + quirks.fortran_key_offset)
        *value = *model_of(window);
}

void window_attribute_correct_fortran(void)
{
    fortran_correct_attributes(correct);
}
