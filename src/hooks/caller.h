/* Who made the hooked call that this thread is in. */
#ifndef GPUFERRY_HOOKS_CALLER_H
#define GPUFERRY_HOOKS_CALLER_H

#include <stdbool.h>

/* Whether it was the MPI or one of its transports, directly or through the runtime. Takes the linker's lock. */
bool caller_is_mpi(void);

#endif
