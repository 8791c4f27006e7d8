/*
 * The registrations of host memory that callers were told had succeeded, and that they have yet to undo. Several
 * claims may rest on one registration in the driver, a pin, and a claim may rest on none. The caller serialises.
 */
#ifndef GPUFERRY_HOOKS_REGISTRATION_H
#define GPUFERRY_HOOKS_REGISTRATION_H

#include <stdint.h>

#include "hooks/context.h"

struct range {
    uintptr_t start, end;
};

struct claim {
    struct range range;
    unsigned flags;
    struct context context;
    uint64_t age; /* the lower, the older */

    struct claim_pin {
        struct range range; /* empty if the memory is pageable */
        unsigned long long id;
        CUcontext context;
        bool shared;
    } pin;

    struct claim *next; /* with the same start */
};

static inline bool range_overlaps(struct range a, struct range b)
{
    return a.start < b.end && b.start < a.end;
}

static inline bool claim_pinned(const struct claim *claim)
{
    return claim->pin.range.end != 0;
}

/* A new claim in the current context, with no pin; NULL if memory has run out. */
struct claim *claim_add(struct range range, unsigned flags);
void claim_remove(struct claim *claim);

/* The pin that the driver has just made over `range`, in the current context. */
struct claim_pin claim_new_pin(struct range range, bool shared);

/* The claim that an unregister of `start` undoes, or NULL. */
struct claim *claim_to_undo(uintptr_t start);

/* The claims whose pins overlap `range`, in order of address, in an array with room for one more. The caller frees it.
 */
struct claim **claim_collect(struct range range, size_t *count);

/* Sorts claims by address. */
void claim_sort(struct claim **claims, size_t count);

#endif
