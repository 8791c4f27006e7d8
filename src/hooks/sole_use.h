/*
 * Whether this thread has the GPU to itself, so that a pin can be replaced. A copy or kernel that another thread
 * submits meanwhile ends in error 719, which ruins the context, and so does a graph that copies from the old pin,
 * however much later. Copies and launches are not hooked, so any thread that has had a current context may be about to
 * submit one.
 */
#ifndef GPUFERRY_HOOKS_SOLE_USE_H
#define GPUFERRY_HOOKS_SOLE_USE_H

#include "hooks/explain.h"

/* Call these before the driver is asked to give this thread a context, and to start a graph. */
void sole_use_note_thread(void);
void sole_use_note_graph(void);

/* Waits for the work queued in every context, and keeps new threads out until sole_use_end. Or says why it cannot. */
bool sole_use_begin(enum cause *cause);
void sole_use_end(void);

#endif
