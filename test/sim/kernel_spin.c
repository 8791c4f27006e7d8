/* The kernel of the overlap benchmark. The simulation says nothing about speed, so here it takes no time. */
#include "../../bench/spin.h"
#include "sim/kernel.h"

static void spin(const void *argument, const struct sim_launch *launch)
{
    (void)argument;
    (void)launch;
}

__attribute__((constructor)) static void register_spin(void)
{
    sim_kernel_register(SPIN_KERNEL, sizeof(unsigned long long), spin);
}
