/* The target buffer of an operation on a mapped window. */
#ifndef GPUFERRY_MPI_RMA_RMA_TARGET_H
#define GPUFERRY_MPI_RMA_RMA_TARGET_H

#include "mpi/rma/window_access.h"
#include "node/relay.h"

enum rma_place {
    RMA_ELSEWHERE, /* no byte of it is in exposed memory, or it has none */
    RMA_EXPOSED,
    RMA_ASTRAY, /* some are, but not all in one range */
};

struct rma_target {
    enum rma_place place;
    struct relay_target owner;
    struct exposed_range range;
    struct buffer buffer; /* by the owner's addresses and with no context, unless it is mapped */
    bool on_peer;         /* it is mapped from another GPU */
};

/* Finds where the call's target lies. A count or a datatype that is not valid gives no bytes, and no layout. */
enum status rma_target_open(const struct rma_mapped *mapped, const struct window_access *access,
                            struct rma_target *target);

/* Maps an exposed target if it can. If not, its moves are relayed. */
void rma_target_map(const struct rma_mapped *mapped, struct rma_target *target);

void rma_target_close(struct rma_target *target);

#endif
