/*
 * The bounce buffer: memory that the MPI can reach, standing in for an application's buffer, and the copies between the
 * two. Every chapter stages through this. Offsets are among the packed bytes of all of its pieces.
 */
#ifndef GPUFERRY_MPI_STAGE_BOUNCE_H
#define GPUFERRY_MPI_STAGE_BOUNCE_H

#include "base/stopwatch.h"
#include "cuda/pool.h"
#include "cuda/scratch.h"
#include "mpi/datatype/buffer.h"
#include "mpi/route/accounting.h"
#include "mpi/stage/blocks.h"
#include "mpi/stage/mirror.h"

/* A part of the application's memory that moves in one go. */
struct piece {
    struct buffer buffer;
    size_t offset;
    unsigned flow;
};

/* All zeros holds nothing and moves nothing. It may be moved by assignment. */
struct bounce {
    struct piece only; /* the usual case needs no array */
    struct piece *several;
    int piece_count;

    char *packed; /* in one of the next two; NULL while the MPI is to have the application's memory */
    struct pool_block host;
    struct scratch device;
    struct mirror mirror; /* if the MPI must see the application's layout: it then gets this instead */

    bool followed;         /* a small move is likely to come soon after its download */
    struct buffer *moving; /* through whose context the last copy of an unfinished download or upload went */
    uint64_t ticket;
    struct stopwatch watch;
};

#define BOUNCE_ALL 0, SIZE_MAX

static inline struct piece *bounce_piece(struct bounce *bounce, int index)
{
    return bounce->several ? &bounce->several[index] : &bounce->only;
}

/* Charges the pieces that it has now: see buffer_charge. */
static inline void bounce_charge(struct bounce *bounce, struct account *account)
{
    for (int i = 0; accounting_is_on && i < bounce->piece_count; i++)
        buffer_charge(&bounce_piece(bounce, i)->buffer, account);
}

static inline struct account *bounce_account(struct bounce *bounce)
{
    return accounting_is_on && bounce->piece_count ? buffer_account(&bounce_piece(bounce, 0)->buffer) : NULL;
}

/* Makes room for more than one piece. */
enum status bounce_reserve(struct bounce *bounce, int pieces);

/* Opens a buffer as the next piece. Before the call ends, bounce_order, bounce_await or bounce_download must follow. */
enum status bounce_add(struct bounce *bounce, const void *origin, MPI_Count count, MPI_Datatype type, size_t offset,
                       unsigned flow);

/* The same for the only piece, if its count is just a bound. Bytes past a cut are never copied. */
enum status bounce_add_bound(struct bounce *bounce, const void *origin, MPI_Count count, MPI_Datatype type,
                             unsigned flow);

/* Refuses to move that many bytes, if they reach past the cut of such a piece. */
enum status bounce_check_fit(const struct bounce *bounce, size_t bytes);

/* Each takes memory for the packed bytes. Host memory that may never be used need not be `pinned`. */
enum status bounce_take_host(struct bounce *bounce, size_t bytes, bool pinned);
enum status bounce_take_device(struct bounce *bounce);

/* Follows bounce_take_host, and moves `*origin` from the application's memory to the mirror of these blocks. */
enum status bounce_take_mirror(struct bounce *bounce, const struct block *blocks, int count, bool receives,
                               void **origin);

/* Starts another transfer, as a persistent request does. The same must follow. */
void bounce_restart(struct bounce *bounce);

/* Notes the fences, without waiting. */
enum status bounce_order(struct bounce *bounce);

/* Waits for the application's work, before the MPI is handed its memory. */
enum status bounce_await(struct bounce *bounce);

/* Copy bytes [first, end) of the pieces that flow that way, and wait for them. Once it is ordered, threads may download
 * at once. */
enum status bounce_download(struct bounce *bounce, size_t first, size_t end);
enum status bounce_upload(struct bounce *bounce, size_t first, size_t end);

/* Whether the waiter could make its upload. */
bool bounce_is_small(const struct bounce *bounce);

/* Uses the time before a wait for data to ask about the fences, so that the upload need not. */
void bounce_expect(struct bounce *bounce);

/*
 * The same without any wait, once it is ordered: true when it is over, and `*status` is set. The first step that finds
 * the fences passed only queues the copies, so that those of several buffers can leave as one batch. bounce_upload may
 * finish an upload.
 */
bool bounce_download_step(struct bounce *bounce, enum status *status);
bool bounce_upload_step(struct bounce *bounce, size_t first, size_t end, enum status *status);

/* Waits for a copy that is unfinished. Leaves it all zeros. */
void bounce_close(struct bounce *bounce);

#endif
