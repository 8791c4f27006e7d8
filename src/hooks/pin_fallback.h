/* Which refused registrations are reported as successes, with the memory left pageable. */
#ifndef GPUFERRY_HOOKS_PIN_FALLBACK_H
#define GPUFERRY_HOOKS_PIN_FALLBACK_H

#include "hooks/explain.h"
#include "hooks/registration.h"

/* Decides for the call that this thread is in. If it is not forgiven, `cause` may say why. Takes the linker's lock. */
bool pin_fallback_allowed(CUresult result, struct range range, unsigned flags, enum cause *cause);

#endif
