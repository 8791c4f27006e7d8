/*
 * Moves within a context that leave together, as one kernel, when the first of their tickets is asked about. Queueing
 * a copy takes the driver as long as launching a whole batch. Thread-safe.
 */
#ifndef GPUFERRY_CUDA_BATCH_H
#define GPUFERRY_CUDA_BATCH_H

#include "cuda/cuda_context.h"
#include "cuda/kernel.h"
#include "cuda/kernels/pack.h"

/* Starts as all zeros. */
struct batch {
    _Atomic uint64_t first_ticket;              /* 0 while it is empty */
    _Atomic uint64_t lingers_at, lingers_until; /* the count of queued work for which it is held, and how long */
    _Atomic uint64_t busy_until;                /* the application's work is not asked about again before */
    uint64_t ordered;                           /* its last ticket while the waiter has it; else 0 */
    atomic_bool urgent;                         /* some move is large, or not from a bounce buffer */
    bool has_shapes, has_counter;
    struct pack_argument argument;
    bool *refused[MOVES_MAX];
};

/* Where a move's other end is. A plain copy needs no cores unless that is on the same GPU. */
enum batch_path { BATCH_WITHIN_GPU, BATCH_FROM_PEER, BATCH_HOST, BATCH_FROM_BOUNCE /* for which no peer waits */ };

static inline bool batch_path_has_host(enum batch_path path)
{
    return path >= BATCH_HOST;
}

/* Whether a move that a plain copy could make had better be made by a kernel, together with others. */
bool batch_suits(struct cuda_context *cuda, enum batch_path path, size_t bytes);

/*
 * Counts as work on the context's stream, but is ordered with no other work there. False if the move has to be made by
 * itself. So it has if the batch cannot be launched: then any thread sets `*refused`, before the move's ticket is
 * reached. The addresses are the kernel's. A plain copy has no `shape`, and needs no word.
 */
bool batch_add(struct cuda_context *cuda, enum batch_path path, struct move move, const struct move_shape *shape,
               bool *refused);

/*
 * Queues any other kernel that is ready, behind the batch and in the order of the stream. Its argument starts with the
 * ring, which is filled in. It must loop over its `items` in steps of KERNEL_THREADS, since it may be given fewer.
 */
enum status batch_launch_behind(struct cuda_context *cuda, const struct kernel *kernel, size_t items,
                                struct ring *argument);

/* Whether the kernel is ready that a batch of plain copies needs, even if the waiter is to make them. */
bool batch_has_copies_kernel(struct cuda_context *cuda);

/* Whether the kernel for shapes is ready, and one such move by itself, in the order of the stream. */
bool batch_has_shapes_kernel(struct cuda_context *cuda);
enum status batch_move_alone(struct cuda_context *cuda, struct move move, const struct move_shape *shape);

/* Says whether this thread is about to add more. If so, its questions hold a batch back for a moment after each. */
void batch_expect_more(bool more);
bool batch_lingers(struct cuda_context *cuda, uint64_t ticket);

/* Sends the batch off if the ticket needs it. False while the waiter has it, which `at_once` rules out. */
bool batch_flush(struct cuda_context *cuda, uint64_t ticket, bool at_once);

/* For a caller with the context's lock: launches the batch, and gives a ticket up to which all is on the stream. */
uint64_t batch_launch(struct cuda_context *cuda);

#endif
