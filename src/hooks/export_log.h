/*
 * Proof that another process has freed an allocation. A handle is opaque and the driver does not tell, so each process
 * lists its exports where the others can read them. Two allocations cannot hold the same address at once: an export
 * that a later one overlaps has been freed.
 */
#ifndef GPUFERRY_HOOKS_EXPORT_LOG_H
#define GPUFERRY_HOOKS_EXPORT_LOG_H

#include "hooks/allocation.h"

/* The caller serialises both calls. */

/* Lists an allocation's first export. The latest 16,384 are kept. */
void export_log_add(const CUipcMemHandle *handle, const struct allocation *allocation);

/* Calls `visit` for each freed allocation whose place the one behind `handle` took, as far as an export log shows. */
void export_log_each_replaced(const CUipcMemHandle *handle, void (*visit)(const CUipcMemHandle *freed, void *data),
                              void *data);

#endif
