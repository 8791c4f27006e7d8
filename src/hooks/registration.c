#include "hooks/registration.h"

#include <stdlib.h>

#include "base/table.h"
#include "hooks/allocation.h"

struct site {
    uintptr_t start;
    struct claim *claims;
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

void claim_remove(struct claim *claim)
{
    struct site *site = site_at(claim->range.start);
    LL_DELETE(site->claims, claim);
    free(claim);
    if (!site->claims) {
        HASH_DEL(sites, site);
        free(site);
    }
}

/* A pin whose ID the driver failed to give is never taken for lost. */
static bool pin_lost(const struct claim *claim)
{
    return claim->pin.id && !allocation_alive(claim->pin.range.start, claim->pin.id);
}

/* A reset ends the claims made in its context. One from another context outlives the pin that it shared. */
static void settle(uintptr_t start)
{
    struct site *site = site_at(start);
    struct claim *claim, *following;
    LL_FOREACH_SAFE (site ? site->claims : NULL, claim, following) {
        if (!pin_lost(claim))
            continue;
        if (claim->context.handle != claim->pin.context && context_alive(claim->context))
            claim->pin = (struct claim_pin){0};
        else
            claim_remove(claim);
    }
}

struct claim *claim_add(struct range range, unsigned flags)
{
    static uint64_t clock;
    settle(range.start);
    struct site *site = site_at(range.start);
    struct claim *claim = malloc(sizeof *claim);
    if (!claim || (!site && !(site = site_add(range.start)))) {
        free(claim);
        return NULL;
    }
    *claim = (struct claim){.range = range, .flags = flags, .context = context_current(), .age = clock++};
    LL_PREPEND(site->claims, claim);
    return claim;
}

struct claim_pin claim_new_pin(struct range range, bool shared)
{
    return (struct claim_pin){range, allocation_at(range.start).id, context_current().handle, shared};
}

/*
 * An unregister does not say which of the claims at its address it means. A pinned one goes first, so that no pin
 * outlives its memory; of those the shortest, because a copy that runs past the end of a pin fails.
 */
static bool goes_before(const struct claim *a, const struct claim *b, CUcontext current)
{
    if (claim_pinned(a) != claim_pinned(b))
        return claim_pinned(a);
    if (a->range.end != b->range.end)
        return a->range.end < b->range.end;
    return a->context.handle == current && b->context.handle != current;
}

struct claim *claim_to_undo(uintptr_t start)
{
    settle(start);
    struct site *site = site_at(start);
    if (!site)
        return NULL;
    CUcontext current = context_current().handle;
    struct claim *chosen = site->claims;
    for (struct claim *claim = chosen->next; claim; claim = claim->next)
        if (goes_before(claim, chosen, current))
            chosen = claim;
    return chosen;
}

static int compare_starts(const void *a, const void *b)
{
    uintptr_t first = (*(struct claim *const *)a)->range.start, second = (*(struct claim *const *)b)->range.start;
    return (first > second) - (first < second);
}

void claim_sort(struct claim **claims, size_t count)
{
    qsort(claims, count, sizeof *claims, compare_starts);
}

static size_t gather(struct range range, struct claim **claims, size_t room)
{
    size_t count = 0;
    for (const struct site *site = sites; site; site = site->hh.next) {
        for (struct claim *claim = site->claims; claim && count < room; claim = claim->next) {
            if (!range_overlaps(claim->pin.range, range) || pin_lost(claim))
                continue;
            if (claims)
                claims[count] = claim;
            count++;
        }
    }
    return count;
}

struct claim **claim_collect(struct range range, size_t *count)
{
    size_t room = gather(range, NULL, SIZE_MAX);
    struct claim **claims = calloc(room + 1, sizeof *claims);
    *count = claims ? gather(range, claims, room) : 0;
    if (claims)
        claim_sort(claims, *count);
    return claims;
}
