#include "hooks/overlap.h"

#include "base/message.h"
#include "base/once.h"
#include "hooks/allocation.h"
#include "hooks/hostmap.h"
#include "hooks/register.h"
#include "hooks/sole_use.h"

/* Spares other processes a search at each call. */
static bool ever_suspended;

/* The next registration after `previous`, or the first, that has a claim to a pin over some of `range`. */
static struct registration *next_owner(const struct registration *previous, struct range range)
{
    struct registration *owner = registration_after(previous);
    while (owner && (owner->state == PIN_NONE || !range_overlaps(owner->range, range) || registration_ended(owner)))
        owner = registration_after(owner);
    return owner;
}

static bool pin_suits(const struct registration *owner, const struct registration *other)
{
    return owner->range.start <= other->range.start && other->range.end <= owner->range.end &&
           !(owner->flags & ~other->flags & CU_MEMHOSTREGISTER_READ_ONLY);
}

/*
 * Kernels need a pin to last, at the address that they were given, and only the host's own is sure to come back. A
 * newcomer with the owner's start would cost the pin at the first unregister.
 */
static bool kernels_keep_pin(const struct registration *owner, const struct registration *newcomer)
{
    unsigned flags = owner->flags | newcomer->flags;
    uintptr_t start = owner->range.start;
    if (flags & CU_MEMHOSTREGISTER_IOMEMORY)
        return false;
    return !(flags & CU_MEMHOSTREGISTER_DEVICEMAP) || (pin_suits(owner, newcomer) && newcomer->range.start != start &&
                                                       allocation_at(start).device_address == start);
}

static bool suspend(struct registration *owner)
{
    unregister_function *unpin = chain_next(HOOK_UNREGISTER);
    struct context_scope scope;
    if (owner->state == PIN_HELD && context_enter(owner->context.handle, &scope) == CUDA_SUCCESS) {
        if (unpin((void *)owner->range.start) == CUDA_SUCCESS) {
            owner->state = PIN_SUSPENDED;
            ever_suspended = true;
        }
        context_leave(&scope);
    }
    return owner->state == PIN_SUSPENDED;
}

/* Older registrations do not count: the pin was made in spite of them. */
static bool obstructed(const struct registration *owner)
{
    for (const struct registration *other = registration_after(NULL); other; other = registration_after(other))
        if (other->age > owner->age && range_overlaps(other->range, owner->range) && !pin_suits(owner, other) &&
            !registration_ended(other))
            return true;
    return false;
}

static void resume(struct registration *owner)
{
    register_function *pin = chain_next(HOOK_REGISTER_V2);
    size_t bytes = owner->range.end - owner->range.start;
    struct context_scope scope;
    owner->state = PIN_NONE;
    if (!hostmap_mapped(owner->range) || context_enter(owner->context.handle, &scope) != CUDA_SUCCESS)
        return;
    if (pin((void *)owner->range.start, bytes, owner->flags) == CUDA_SUCCESS)
        registration_note_pin(owner);
    else if (once_per_node("pin lost"))
        message_log(LOG_WARN,
                    "%zu registered bytes at %p could not be pinned again after an overlapping registration. Copies "
                    "still work. If kernels use them, set GPUFERRY_HOOKS=off.",
                    bytes, (void *)owner->range.start);
    context_leave(&scope);
}

void overlap_resume(void)
{
    if (!ever_suspended)
        return;
    for (struct registration *owner = registration_after(NULL); owner; owner = registration_after(owner))
        if (owner->state == PIN_SUSPENDED && !registration_ended(owner) && !obstructed(owner))
            resume(owner);
}

bool overlap_meets_suspended(struct range range)
{
    const struct registration *owner = ever_suspended ? next_owner(NULL, range) : NULL;
    while (owner && owner->state != PIN_SUSPENDED)
        owner = next_owner(owner, range);
    return owner != NULL;
}

bool overlap_admit(const struct registration *newcomer, enum cause *cause)
{
    struct range range = newcomer->range;
    if (!hostmap_mapped(range)) {
        *cause = CAUSE_NOT_HOST_RANGE;
        return false;
    }
    struct registration *first = next_owner(NULL, range);
    for (const struct registration *owner = first; owner; owner = next_owner(owner, range)) {
        if (!kernels_keep_pin(owner, newcomer)) {
            *cause = CAUSE_KERNELS_NEED_PIN;
            return false;
        }
    }
    if (!first || !sole_use_begin(cause))
        return false;

    struct registration *owner = first;
    while (owner && suspend(owner))
        owner = next_owner(owner, range);
    overlap_resume();
    sole_use_end();
    return !owner;
}
