/*
 * The application's error handlers may leave by an exception or a longjmp. So once the engine has work of its own, a
 * handler that falls due inside a call runs only at the end of it, when nothing is locked or half done. One that
 * the MPI calls directly, or through its C++ bindings, runs at once: see undo.h.
 */
#ifndef GPUFERRY_MPI_CORE_ERRHANDLER_H
#define GPUFERRY_MPI_CORE_ERRHANDLER_H

#include <mpi.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>

/*
 * Has the MPI's `maker` create a handler, whose first argument points to a handle of that size. `maker_x` is its form
 * with a state, or NULL.
 */
int errhandler_create(void *maker, void *maker_x, void *handler, size_t handle_size, MPI_Errhandler *made);

/* The same for a handler of MPICH's kind, with a state of its own. It runs at once: the state may not last. */
int errhandler_create_x(void *maker, void *handler, void (*destructor)(void *), void *state, MPI_Errhandler *made);

/* While this is set, those that fall due in this thread are dropped. */
extern _Thread_local bool errhandler_muted;

/* How many are due, in all threads. */
extern atomic_int errhandlers_due;

/*
 * Runs those of this thread that fell due since that driver_visit; for an array of requests only the first, as an MPI
 * does. It may not return. On some MPIs a handler may change its error code, and so the `rc` that this gives back.
 */
int errhandler_run_due(unsigned long long since, int rc);

/* Forgets them instead, in a call that an exception has ended. */
void errhandler_drop_due(unsigned long long since);

/*
 * An operation may be seen to fail in a call, or a thread, that does not complete it. So a handler that falls due
 * between a mark and a hold stays with the operation, in `*held`, and is due again in the call that releases it.
 */
struct due;
int errhandler_due_here(void);
void errhandler_hold_due(int mark, struct due **held);
void errhandler_release_held(struct due **held);
void errhandler_discard(struct due **held);

/* Makes it due, and leaves it held too. It may be NULL. */
void errhandler_repeat(const struct due *held);

static inline int errhandler_mark(void)
{
    return atomic_load_explicit(&errhandlers_due, memory_order_relaxed) ? errhandler_due_here() : 0;
}

static inline void errhandler_hold(int mark, struct due **held)
{
    if (atomic_load_explicit(&errhandlers_due, memory_order_relaxed))
        errhandler_hold_due(mark, held);
}

static inline void errhandler_release(struct due **held)
{
    if (*held)
        errhandler_release_held(held);
}

/* Those that fell due on a communicator while it was being freed get MPI_COMM_WORLD in its place. */
void errhandler_redirect(MPI_Comm gone);

#endif
