/*
 * The application's error handlers may leave by an exception or a longjmp. So once the engine has work of its own, a
 * handler that falls due inside a call runs only at the end of it, when nothing is locked or half done.
 */
#ifndef GPUFERRY_MPI_CORE_ERRHANDLER_H
#define GPUFERRY_MPI_CORE_ERRHANDLER_H

#include <stddef.h>

/* What to give the MPI in place of `handler`, whose first argument points to a handle of that size. */
void *errhandler_wrap(void *handler, size_t handle_size);

extern _Thread_local int errhandler_due;

/* Runs this thread's handlers that are due. It may not return. */
void errhandler_run_due(void);

#endif
