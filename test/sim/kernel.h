/* Kernels for the simulated driver. Each test/sim/kernel_*.c compiles kernel bodies for the CPU and registers them from
 * a constructor; a test program may register its own if device_simulated(). cuModuleGetFunction finds a registered
 * kernel if the module's PTX has an `.entry` of that name. */
#ifndef GPUFERRY_SIM_KERNEL_H
#define GPUFERRY_SIM_KERNEL_H

#include <stdbool.h>
#include <stddef.h>

#include "sim/inspect.h"

struct sim_launch {
    unsigned grid[3], block[3];
};

/* Does the work of the whole grid, when the stream gets to it. `argument` is an aligned copy, taken at the launch, of
 * the kernel's single by-value argument. It must not call the driver API. */
typedef void sim_kernel(const void *argument, const struct sim_launch *launch);

SIMCUDA_EXPORT void sim_kernel_register(const char *name, size_t argument_bytes, sim_kernel *kernel);

/* A kernel that runs beside the CPU takes a step in each call of the driver, and all that are left when it is waited
 * for. `state` starts as `state_bytes` zeros. True when it has ended. */
typedef bool sim_resident_kernel(const void *argument, const struct sim_launch *launch, void *state);

SIMCUDA_EXPORT void sim_kernel_register_resident(const char *name, size_t argument_bytes, size_t state_bytes,
                                                 sim_resident_kernel *step);

/* For a running kernel: where the CPU can reach `bytes` of device, managed or pinned memory. If the GPU could not reach
 * them all, this ends the kernel, and its context fails from then on with error 700. It never returns null, except for
 * a length of 0. */
SIMCUDA_EXPORT void *sim_kernel_memory(unsigned long long address, size_t bytes);

/* The same for one load or store, which SIMCUDA_PEER_DAMAGE may send astray. */
SIMCUDA_EXPORT void *sim_kernel_access(unsigned long long address, size_t bytes, bool writes);

#endif
