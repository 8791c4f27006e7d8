#include "hooks/registration.h"

#include <stdlib.h>

#include "base/table.h"
#include "hooks/allocation.h"

struct site {
    uintptr_t start;
    struct registration *registrations;
    UT_hash_handle hh;
};

static struct site *sites;

static struct site *site_at(uintptr_t start)
{
    struct site *site;
    HASH_FIND(hh, sites, &start, sizeof start, site);
    return site;
}

static struct site *site_add(uintptr_t start)
{
    struct site *site = calloc(1, sizeof *site);
    if (!site)
        return NULL;
    site->start = start;
    HASH_ADD(hh, sites, start, sizeof start, site);
    if (TABLE_ADDED(site))
        return site;
    free(site);
    return NULL;
}

void registration_remove(struct registration *registration)
{
    struct site *site = site_at(registration->range.start);
    LL_DELETE(site->registrations, registration);
    free(registration);
    if (!site->registrations) {
        HASH_DEL(sites, site);
        free(site);
    }
}

void registration_note_pin(struct registration *registration)
{
    registration->state = PIN_HELD;
    registration->pin_id = allocation_at(registration->range.start).id;
}

/* A pin whose ID the driver failed to give is never taken for lost. Not every context that can be current is listed. */
bool registration_ended(const struct registration *registration)
{
    if (registration->state == PIN_HELD)
        return registration->pin_id && !allocation_alive(registration->range.start, registration->pin_id);
    struct context own = registration->context, current = context_current();
    return (own.handle != current.handle || own.id != current.id) && !context_alive(own);
}

static void settle(uintptr_t start)
{
    struct site *site = site_at(start);
    struct registration *registration, *following;
    LL_FOREACH_SAFE (site ? site->registrations : NULL, registration, following)
        if (registration_ended(registration))
            registration_remove(registration);
}

struct registration *registration_add(struct range range, unsigned flags)
{
    static uint64_t clock;
    settle(range.start);
    struct site *site = site_at(range.start);
    struct registration *registration = malloc(sizeof *registration);
    if (!registration || (!site && !(site = site_add(range.start)))) {
        free(registration);
        return NULL;
    }
    *registration = (struct registration){.range = range, .flags = flags, .context = context_current(), .age = clock++};
    LL_PREPEND(site->registrations, registration);
    return registration;
}

/*
 * An unregister does not say which of the registrations at its address it means. The owner of a pin goes first, so that
 * no pin outlives its memory; of the others the shortest, because a longer one may be keeping a pin out of its way.
 */
static bool goes_before(const struct registration *a, const struct registration *b)
{
    if ((a->state == PIN_NONE) != (b->state == PIN_NONE))
        return b->state == PIN_NONE;
    return a->range.end < b->range.end;
}

struct registration *registration_to_undo(uintptr_t start)
{
    settle(start);
    struct site *site = site_at(start);
    if (!site)
        return NULL;
    struct registration *chosen = site->registrations;
    for (struct registration *registration = chosen->next; registration; registration = registration->next)
        if (goes_before(registration, chosen))
            chosen = registration;
    return chosen;
}

struct registration *registration_after(const struct registration *previous)
{
    if (previous && previous->next)
        return previous->next;
    const struct site *site = previous ? site_at(previous->range.start)->hh.next : sites;
    return site ? site->registrations : NULL;
}
