/*
 * A buffer that its owner lays open to one local rank, the worker, which reads and writes it in place. The owner posts
 * it once its fence has passed, and leaves it alone until the worker has answered. Nothing here waits.
 */
#ifndef GPUFERRY_NODE_EXPOSURE_H
#define GPUFERRY_NODE_EXPOSURE_H

#include <stdbool.h>

#include "node/import.h"
#include "node/shared.h"
#include "pack/buffer.h"

/* The later in this list, the more an answer weighs among several. */
enum exposure_answer { EXPOSURE_DONE, EXPOSURE_DECLINED, EXPOSURE_FAILED, EXPOSURE_PENDING };

/* The owner's side. */
struct exposure {
    struct record *record; /* while the answer is pending */
    enum exposure_answer answer;
    uint32_t grant;
    bool granted;
};

enum exposure_manner {
    EXPOSE_NOTHING,   /* the worker is only told that it cannot have the buffer */
    EXPOSE_IF_MAPPED, /* as for a pull: otherwise the allocation is offered for next time */
    EXPOSE_AT_ONCE,   /* the worker maps it if it has to */
};

/* A buffer of no bytes counts as done. False if no record is free just now. */
bool exposure_post(struct exposure *exposure, const struct buffer *buffer, enum exposure_manner manner,
                   struct envelope envelope, int worker);

enum exposure_answer exposure_poll(struct exposure *exposure);

/* The worker's side. */
struct exposed {
    struct record *record; /* unless no answer is due */
    size_t bytes;
    struct mapped mapped; /* all zeros if it is out of reach */
};

/* False if it has yet to be posted. Damage to the shared memory is noted in `outcome`. */
bool exposure_take(struct exposed *exposed, struct envelope envelope, struct outcome *outcome);

/* Once no work on it is pending. EXPOSURE_DECLINED promises that nothing was written. */
void exposure_answer(struct exposed *exposed, enum exposure_answer answer);

#endif
