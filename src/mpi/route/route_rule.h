/* The choice of a route, as a pure function. */
#ifndef GPUFERRY_MPI_ROUTE_ROUTE_RULE_H
#define GPUFERRY_MPI_ROUTE_ROUTE_RULE_H

#include <stdbool.h>
#include <stddef.h>

#include "cuda/pointer.h"

enum operation {
    OPERATION_POINT_TO_POINT,
    OPERATION_MOVE,   /* a blocking collective that only moves data */
    OPERATION_REDUCE, /* any reduction */
    OPERATION_OTHER,  /* other collectives, partitioned transfers, local calls, files and windows */
};

enum route {
    ROUTE_STAGE,
    ROUTE_DIRECT,
    ROUTE_DIRECT_PACKED, /* packed on the device, then direct; point-to-point only */
};

struct route_case {
    int setting;     /* GPUFERRY_ROUTE */
    bool cuda_aware; /* proven, not just claimed */
    enum operation operation;
    enum memory_kind memory;
    bool one_place; /* all of the data is in one context */
    bool contiguous;
    bool familiar_context; /* the thread's current one, and the one that the MPI has worked in so far */
    bool mps;
    size_t bytes;
};

enum route route_rule(const struct route_case *transfer);

#endif
