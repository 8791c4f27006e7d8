/* The application's contexts: the active primary ones, and those that it was seen to create. None is ever made here. */
#ifndef GPUFERRY_HOOKS_LIVE_CONTEXTS_H
#define GPUFERRY_HOOKS_LIVE_CONTEXTS_H

#include <stdbool.h>
#include <stdint.h>

#include "cuda/context.h"

typedef CUresult context_destroy_function(CUcontext context);

void context_created(CUcontext context);
CUresult context_destroy(context_destroy_function *next, CUcontext context);

bool context_alive(struct context context);

/* context_enter, for a context that may have ended. */
bool context_enter_alive(struct context context, struct context_scope *scope);

/* For a call that failed with `result` on a thread with no context: enters the process's one context, if any. */
bool context_enter_only(CUresult result, struct context_scope *scope);

/* Lets kernels in the current context use the memory of `owner`, as opening a handle would. */
bool context_reach(CUcontext owner, CUdeviceptr address);

enum drained { DRAIN_IDLE, DRAIN_FAULTED, DRAIN_BUSY };

/* Waits for the work queued so far in every context; only until `deadline`, on drivers that can be polled. */
enum drained context_drain_all(uint64_t deadline);

#endif
