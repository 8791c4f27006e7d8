/*
 * The application's error handlers may leave by an exception or a longjmp. So once the engine has work of its own, a
 * handler that falls due inside a call runs only at the end of it, when nothing is locked or half done.
 */
#ifndef GPUFERRY_MPI_CORE_ERRHANDLER_H
#define GPUFERRY_MPI_CORE_ERRHANDLER_H

#include <stdatomic.h>
#include <stddef.h>

/* What to give the MPI in place of `handler`, whose first argument points to a handle of that size. */
void *errhandler_wrap(void *handler, size_t handle_size);

/* How many are due, in all threads. */
extern atomic_int errhandlers_due;

/*
 * Runs those of this thread that fell due since that driver_visit. It may not return. On some MPIs a handler may change
 * its error code, and so the `rc` that this gives back.
 */
int errhandler_run_due(unsigned long long since, int rc);

/* From now on they run at once, since the MPI may be gone at the end of the call. */
void errhandler_stop_deferring(void);

#endif
