/* The counters behind GPUFERRY_REPORT. With the report off, each call returns at once. */
#ifndef GPUFERRY_BASE_REPORT_H
#define GPUFERRY_BASE_REPORT_H

#include <stddef.h>
#include <stdint.h>

#include "base/export.h"

enum report_route {
    REPORT_STAGED,          /* through host memory and the MPI */
    REPORT_DIRECT,          /* handed to a CUDA-aware MPI */
    REPORT_SHARED,          /* through the node's shared host memory */
    REPORT_IPC,             /* pulled over CUDA IPC */
    REPORT_NODE_COLLECTIVE, /* a collective done within the node */
    REPORT_ROUTES,
};

/* The route's word in the report. */
const char *report_route_name(enum report_route route) SHARED(report_route_name);

/* The time to hand to report_transfer. */
uint64_t report_start(void) SHARED(report_start);

/* Counts one buffer of `bytes` bytes, the time since `start`, and the application's call site. */
void report_transfer(enum report_route route, size_t bytes, uint64_t start) SHARED(report_transfer);

/* Adds the time since `start` to a transfer that an earlier call has counted. */
void report_more_time(enum report_route route, uint64_t start) SHARED(report_more_time);

/* Counts one repair. `name` is a string literal in lower_case, and is the field's name in the JSON report. */
void report_repair(const char *name) SHARED(report_repair);

#endif
