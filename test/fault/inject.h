/*
 * Fails the shim's own calls to the driver and to libc, one fault a run. A fault is named by the run's label, the call
 * stack inside the shim, and how often that stack has come up in the run. Each is injected once, and then written to a
 * journal that outlives the process: repeating runs and launches until none injects anything has tried them all, even
 * those that only a fresh process reaches.
 */
#ifndef GPUFERRY_TEST_FAULT_INJECT_H
#define GPUFERRY_TEST_FAULT_INJECT_H

#include <stdbool.h>

/* A stack that recurs within a run is failed at each of its first `depth` turns. */
void inject_start(const char *journal, int depth);

/* With `lasting`, the fault is followed by the failure of every other driver call, or libc call, of the run. */
void inject_begin_run(const char *label, bool lasting);

/* Calls fail only between these two. */
void inject_resume(void);
void inject_pause(void);

/* Whether this run has had its fault. */
bool inject_fired(void);

/* How many calls that give something back to the driver have been failed. */
int inject_releases_refused(void);

/* Those of them that would have unpinned host memory. */
int inject_unregistrations_refused(void);

/* Asked by the stand-ins for libc. Sets errno. */
bool inject_fails(const char *function);

#endif
