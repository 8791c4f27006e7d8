/*
 * Registrations of memory that is registered already. The program may have been written to ignore error 712, and then
 * never undoes them. So they get no pin, and keep none alive: only what the driver would have pinned without the shim
 * is ever pinned. A pin that outlives its memory makes later copies at that address use the old pages.
 *
 * For that same reason a newcomer is never just counted. Nothing tells whether the pages under a pin are still the ones
 * mapped there, so a pin that it lies inside is made afresh. One whose end it crosses is suspended until it is undone,
 * because a copy across the end of a pin fails.
 */
#ifndef GPUFERRY_HOOKS_OVERLAP_H
#define GPUFERRY_HOOKS_OVERLAP_H

#include "hooks/explain.h"
#include "hooks/registration.h"

/* Makes the memory of a new, pageable registration fit for copies. On failure `cause` may say why. */
bool overlap_admit(const struct registration *newcomer, enum cause *cause);

/* Whether the driver would call `range` already registered, but for a suspended pin. */
bool overlap_meets_suspended(struct range range);

/* Makes again the suspended pins that nothing is in the way of any more. */
void overlap_resume(void);

#endif
