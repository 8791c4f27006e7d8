/* What every interposed call does on its way in and out. */
#ifndef GPUFERRY_MPI_CORE_CALL_H
#define GPUFERRY_MPI_CORE_CALL_H

#include <stdatomic.h>

#include "cuda/driver.h"
#include "loader/engine.h"

struct call {
    const char *name;
};

/* Nonzero while there is work that no request of the application's would finish. */
extern atomic_int call_chores;
void call_do_chores(void);

/* Returns the call that this one is nested in, through a callback. */
static inline struct call call_enter(const char *name)
{
    struct call outer = {engine_call_name};
    engine_call_name = name;
    driver_visit++;
    return outer;
}

static inline int call_leave(struct call outer, int rc)
{
    driver_visit++;
    if (atomic_load_explicit(&call_chores, memory_order_relaxed) && !outer.name)
        call_do_chores();
    engine_call_name = outer.name;
    return rc;
}

#endif
