/* The changes of a grant's state, which its sender and its receiver both make. */
#ifndef GPUFERRY_NODE_GRANT_STATE_H
#define GPUFERRY_NODE_GRANT_STATE_H

#include <stdbool.h>

#include "base/assertion.h"
#include "node/shared.h"

/* False if the state was not `from`. */
static inline bool grant_change_state(struct grant *grant, enum grant_state from, enum grant_state to)
{
    static const unsigned successors[] = {
        [GRANT_FREE] = STATE(GRANT_OFFERED) | STATE(GRANT_REFUSED),
        [GRANT_OFFERED] = STATE(GRANT_OPENING) | STATE(GRANT_FREE),
        [GRANT_OPENING] = STATE(GRANT_MAPPED) | STATE(GRANT_REFUSED),
        [GRANT_MAPPED] = STATE(GRANT_REVOKED) | STATE(GRANT_OPENING),
        [GRANT_REFUSED] = STATE(GRANT_FREE),
        [GRANT_REVOKED] = STATE(GRANT_FREE),
    };
    ASSERT(MAY_FOLLOW(successors, from, to));
    return atomic_compare_exchange_strong(&grant->state, &(uint32_t){from}, to);
}

/* For whichever side has the say just now. */
static inline void grant_set_state(struct grant *grant, enum grant_state from, enum grant_state to)
{
    bool changed = grant_change_state(grant, from, to);
    ASSERT(changed);
}

#endif
