/* The copies and launches that the application submits, as the hooks see them: counted, and held back on need. */
#ifndef GPUFERRY_CUDA_SUBMISSION_H
#define GPUFERRY_CUDA_SUBMISSION_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/export.h"
#include "cuda/abi.h"

/* These two go round one. They take no lock, and the first waits only while submissions are held. */
void submission_begin(void);
void submission_end(void);

/* How many have begun, and how many have ended. While `begun` equals an earlier `ended`, there has been none since. */
uint64_t submissions_begun(void) SHARED(submissions_begun);
uint64_t submissions_ended(void) SHARED(submissions_ended);

/*
 * A fill is a memset or an upload that programs take for synchronous, though it may return before it is over. Under
 * GPUFERRY_CHECK, the second tells whether one of those that are the latest submissions has written there.
 */
void submission_note_fill(uintptr_t start, size_t bytes);
bool submissions_end_in_fill(uintptr_t first, uintptr_t last) SHARED(submissions_end_in_fill);

/*
 * Whether the application has waited for every kernel that it has launched, which takes no question to the driver. Only
 * one thread's launches in one context, on one stream at a time, are followed. It is no proof, since the hooks can be
 * missed, and so it orders no transfer. A launch is noted while it is submitted. `ended` is that count from before the
 * wait, and a NULL `context` the current one.
 */
#define ALL_STREAMS UINTPTR_MAX
void submission_note_launch(uintptr_t stream);
void submissions_note_over(CUcontext context, uintptr_t stream, uint64_t ended) SHARED(submissions_note_over);
bool submissions_left_no_kernel(void) SHARED(submissions_left_no_kernel);

/* Holds back other threads' that have yet to begin. False if they are held already. */
bool submissions_hold(void) SHARED(submissions_hold);
void submissions_release(void) SHARED(submissions_release);

#endif
