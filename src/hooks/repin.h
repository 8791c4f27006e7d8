/*
 * Overlapping registrations on one pin. The pin is always exactly their union: no less, because a copy across the end
 * of a pin fails, and no more, because the rest may be freed and mapped again, and copies would then use the old pages.
 *
 * For that same reason a new registration is never just counted. Nothing tells whether the pages under a pin are still
 * the ones mapped there, so the union is pinned afresh, with no work queued and the gate closed to more.
 *
 * A program may register a buffer or a part of it again, ignore the driver's refusal, unregister once and free it. So
 * such a repeat lapses when the first is undone, and is pageable from then on, as it would be without the shim. The MPI
 * undoes each of its registrations, so they never lapse, and make no other lapse.
 */
#ifndef GPUFERRY_HOOKS_REPIN_H
#define GPUFERRY_HOOKS_REPIN_H

#include "hooks/explain.h"
#include "hooks/registration.h"

/* Pins a registration that the driver has called already registered. On failure `cause` may say why. */
bool repin_join(struct registration *registration, enum cause *cause);

/* Takes a registration off the pin that it shares, and shrinks the pin to the others. On failure the pin stays. */
CUresult repin_leave(struct registration *registration);

#endif
