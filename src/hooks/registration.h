/*
 * The registrations of host memory that callers were told had succeeded, and that they have yet to undo. One that the
 * driver accepted owns a pin. The caller serialises.
 */
#ifndef GPUFERRY_HOOKS_REGISTRATION_H
#define GPUFERRY_HOOKS_REGISTRATION_H

#include <stdint.h>

#include "hooks/live_contexts.h"

struct range {
    uintptr_t start, end;
};

struct registration {
    struct range range;
    unsigned flags;
    struct context context;
    uint64_t age; /* the lower, the older */
    enum { PIN_NONE, PIN_HELD, PIN_SUSPENDED } state;
    unsigned long long pin_id;
    struct registration *next; /* with the same start */
};

static inline bool range_overlaps(struct range a, struct range b)
{
    return a.start < b.end && b.start < a.end;
}

/* A new registration in the current context, with no pin; NULL if memory has run out. */
struct registration *registration_add(struct range range, unsigned flags);
void registration_remove(struct registration *registration);

/* The driver has just pinned the registration's range. */
void registration_note_pin(struct registration *registration);

/* Whether it went with its context, or was undone out of the hooks' sight. */
bool registration_ended(const struct registration *registration);

/* The registration that an unregister of `start` undoes, or NULL. */
struct registration *registration_to_undo(uintptr_t start);

/* Goes through them all, in no order, from NULL to NULL. */
struct registration *registration_after(const struct registration *previous);

#endif
