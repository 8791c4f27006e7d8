#ifndef GPUFERRY_SIM_MANAGED_H
#define GPUFERRY_SIM_MANAGED_H

#include "sim/region.h"

/* The GPU is about to use the region. If it is managed, all of it leaves the CPU until that touches it again. */
void managed_migrate(const struct region *region);

#endif
