/*
 * Where the generated stubs lead.
 *
 * The engine sits directly on top of the MPI: whatever path would have reached the MPI's own definition of a call
 * reaches the engine instead. So MPI_X and PMPI_X go to the next definition of that name when it is a tool's, and the
 * call comes back when the tool passes it on, by PMPI_X or through dlsym. A tool therefore sees the application's own
 * calls and arguments wherever it stands in the preload list, and never the engine's traffic.
 */
#ifndef GPUFERRY_LOADER_BIND_H
#define GPUFERRY_LOADER_BIND_H

#include <stdatomic.h>
#include <stdint.h>

/* No interposed call takes a floating-point argument, and every other kind travels as one word on these machines. */
typedef uintptr_t word;

/* That deliberate change of prototype is what clang's function sanitizer looks for. */
#if defined(__clang__)
#define STUB __attribute__((no_sanitize("function")))
#else
#define STUB
#endif

enum door { DOOR_MPI, DOOR_PMPI, DOOR_ENGINE, DOORS };

struct stub {
    const char *name;  /* the profiling name, "PMPI_Send"; the table is sorted by it */
    void *engine_door; /* the stub that dlsym answers with */
};

extern const struct stub stubs[];
extern const int stub_count;
extern void *_Atomic stub_targets[][DOORS];

/* Binds every stub, at the first MPI call. With no MPI that has the call, the target says so and returns an error. */
void *bind_stubs(int call, enum door door);

static inline void *bind_target(int call, enum door door)
{
    void *target = atomic_load_explicit(&stub_targets[call][door], memory_order_acquire);
    return __builtin_expect(target != 0, 1) ? target : bind_stubs(call, door);
}

#endif
