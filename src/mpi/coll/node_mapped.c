/*
 * Each rank lends a row of buffers to each worker: for a reduction its input and its output, and for a move what it
 * sends to each rank and then what it receives from each.
 */
#include "mpi/coll/node_mapped.h"

#include <stdlib.h>
#include <string.h>

#include "base/trace.h"
#include "base/tuning.h"
#include "cuda/copy.h"
#include "cuda/idle.h"
#include "cuda/waiter_reduce.h"
#include "node/loan.h"

struct node_mapped {
    int row;           /* its length */
    int posted, taken; /* counted in buffers, row after row */
    uint8_t taken_from[REDUCE_WAYS];
    enum { GATHERING, ORDERED, WORKING, ANSWERED } state;
    bool has_waiter; /* in the work's context, while it is gathering */
    enum loan_manner manner;
    struct cuda_context *cuda;
    uint64_t ticket;
    struct borrowed *borrowed; /* as a worker: by rank */
    struct loan loans[];       /* by worker */
};

struct node_mapped *node_mapped_create(int size, bool reduces)
{
    int row = reduces ? SIDES : SIDES * size;
    size_t count = (size_t)row * (size_t)size;
    struct node_mapped *mapped = malloc(sizeof *mapped + count * (sizeof(struct loan) + sizeof(struct borrowed)));
    if (mapped)
        *mapped = (struct node_mapped){.row = row, .borrowed = (struct borrowed *)(mapped->loans + count)};
    return mapped;
}

static bool is_worker(const struct node_work *work, int rank)
{
    return work->alone ? rank == 0 : work->shares[rank].bytes > 0;
}

static bool is_small(const struct node_work *work)
{
    return work->shares && work->blocks.items[SEND]->buffer.bytes < NODE_COLL_MIN;
}

static const struct buffer *own_buffer(const struct node_work *work, int column)
{
    static const struct buffer none;
    if (work->shares)
        return node_work_data(work, column);
    int side = column / work->group.size;
    for (int i = 0; i < work->blocks.counts[side]; i++)
        if (work->blocks.items[side][i].peer == column % work->group.size)
            return node_block_data(&work->blocks.items[side][i]);
    return &none;
}

/* A few bytes get through the host sooner than a kernel gets its turn, and each rank sees only its own work. */
static bool has_free_turn(struct cuda_context *cuda)
{
    return cuda && !cuda_time_sliced(cuda) && cuda_idle_but_for_shim(cuda);
}

void node_mapped_look_ahead(const struct node_work *work)
{
    if (work->mapped && is_small(work))
        has_free_turn(work->cuda);
}

static enum loan_manner manner_of(const struct node_work *work)
{
    if (work->op.outcome.status != STATUS_OK)
        return LEND_NOTHING;
    if (!is_small(work))
        return LEND_AT_ONCE;
    return has_free_turn(work->cuda) ? LEND_IF_MAPPED : LEND_NOTHING;
}

/*
 * In a blocking call every rank has voted by now, and lends its buffers once its driver has said that its GPU is idle.
 * That takes about as long as a launch. A waiter that another rank's kernel kept from starting would outlive the call,
 * and hold up the application's next wait.
 */
static bool calls_for_waiter(const struct node_work *work)
{
    return work->mapped->manner == LEND_IF_MAPPED && !work->op.awaited && !work->alone &&
           (work->quiet || cuda_exclusive(work->cuda)) &&
           (work->pattern == PATTERN_ALLREDUCE || work->pattern == PATTERN_REDUCE_SCATTER) &&
           work->group.size <= ORDER_WAYS &&
           work->shares[work->group.rank].bytes <= WAITER_ELEMENTS_MAX * node_work_element(work);
}

void node_mapped_start(struct node_work *work)
{
    struct node_mapped *mapped = work->mapped;
    mapped->posted = mapped->taken = 0;
    memset(mapped->taken_from, 0, sizeof mapped->taken_from);
    mapped->manner = manner_of(work);
    mapped->state = is_worker(work, work->group.rank) ? GATHERING : ANSWERED;
    mapped->has_waiter = mapped->state == GATHERING && calls_for_waiter(work) && waiter_hire(work->cuda);
}

/* What is left of the row for one worker, or as much of it as there are records for. */
static bool post_row(struct node_work *work, int worker)
{
    struct node_mapped *mapped = work->mapped;
    struct envelope envelope = {work->group.name, work->group.rank, TAG_LOAN};
    struct record_chain chain = {0};
    int end = (worker + 1) * mapped->row, receiver = work->group.local_ranks[worker];
    if (!is_worker(work, worker))
        mapped->posted = end;
    while (mapped->posted < end &&
           loan_make(&mapped->loans[mapped->posted], own_buffer(work, mapped->posted % mapped->row), mapped->manner,
                     envelope, receiver, &chain))
        mapped->posted++;
    record_post_chain(chain, receiver);
    return mapped->posted == end;
}

static bool post_loans(struct node_work *work)
{
    struct node_mapped *mapped = work->mapped;
    while (mapped->posted < mapped->row * work->group.size)
        if (!post_row(work, mapped->posted / mapped->row))
            return false;
    return true;
}

/* In the order in which the ranks come, so that little is left to do when the last one has. */
static bool take_loans(struct node_work *work)
{
    struct node_mapped *mapped = work->mapped;
    for (int rank = 0; rank < work->group.size; rank++) {
        struct envelope envelope = {work->group.name, rank, TAG_LOAN};
        uint8_t *column = &mapped->taken_from[rank];
        while (*column < mapped->row &&
               loan_take(&mapped->borrowed[rank * mapped->row + *column], envelope, &work->op.outcome)) {
            ++*column;
            mapped->taken++;
        }
    }
    return mapped->taken == mapped->row * work->group.size;
}

static const struct borrowed *lent_by(const struct node_work *work, int rank, int column)
{
    return &work->mapped->borrowed[rank * work->mapped->row + column];
}

/* The one context in which all of them are mapped, or NULL. */
static struct cuda_context *common_context(const struct node_mapped *mapped)
{
    struct cuda_context *cuda = NULL;
    for (const struct borrowed *borrowed = mapped->borrowed; borrowed < mapped->borrowed + mapped->taken; borrowed++) {
        if (borrowed->bytes && (!borrowed->mapped.cuda || (cuda && cuda != borrowed->mapped.cuda)))
            return NULL;
        cuda = borrowed->bytes ? borrowed->mapped.cuda : cuda;
    }
    return cuda;
}

static size_t output_bytes(const struct node_work *work, int rank)
{
    if (work->pattern == PATTERN_REDUCE_SCATTER)
        return work->shares[rank].bytes;
    return node_work_terms(work, rank, 0) ? node_work_data(work, SEND)->bytes : 0;
}

/* Ranks that disagree on the sizes are in error, and the transfers will say so. */
static bool sizes_agree(const struct node_work *work)
{
    int size = work->group.size;
    for (int rank = 0; rank < size; rank++) {
        if (work->shares && (lent_by(work, rank, SEND)->bytes != node_work_data(work, SEND)->bytes ||
                             lent_by(work, rank, RECV)->bytes != output_bytes(work, rank)))
            return false;
        for (int peer = 0; !work->shares && peer < size; peer++)
            if (lent_by(work, rank, peer)->bytes != lent_by(work, peer, size + rank)->bytes)
                return false;
    }
    return true;
}

static enum status queue_moves(const struct node_work *work)
{
    enum status status = STATUS_OK;
    int size = work->group.size;
    for (int pair = 0; pair < size * size && status == STATUS_OK; pair++) {
        const struct borrowed *from = lent_by(work, pair / size, pair % size),
                              *to = lent_by(work, pair % size, size + pair / size);
        if (to->mapped.data != from->mapped.data)
            status = copy_bytes(work->mapped->cuda, COPY_ON_DEVICE, to->mapped.data, from->mapped.data, from->bytes);
    }
    return status;
}

/* What it takes to give a share's result to the ranks whose output has that many terms. */
static void describe_reduction(const struct node_work *work, int share, size_t bytes, int terms,
                               struct reduce_argument *argument)
{
    *argument = (struct reduce_argument){.reduction = work->reduction, .count = bytes / node_work_element(work)};
    for (int rank = 0; rank < work->group.size; rank++) {
        if (rank < terms)
            argument->sources[argument->source_count++] =
                (uintptr_t)lent_by(work, rank, SEND)->mapped.data + work->shares[share].offset;
        if (node_work_terms(work, rank, share) == terms)
            argument->targets[argument->target_count++] =
                (uintptr_t)lent_by(work, rank, RECV)->mapped.data + node_work_place(work, share);
    }
}

/* Outputs with more terms come first, so that in a scan in place none overwrites an input that is still needed. */
static enum status queue_reduction(const struct node_work *work, int share, size_t bytes)
{
    enum status status = STATUS_OK;
    for (int terms = work->group.size; terms > 0 && status == STATUS_OK; terms--) {
        struct reduce_argument argument;
        describe_reduction(work, share, bytes, terms, &argument);
        if (argument.target_count && argument.count)
            status = reduce_queue(work->mapped->cuda, &argument);
    }
    return status;
}

static enum status queue_work(const struct node_work *work)
{
    if (!work->shares)
        return queue_moves(work);
    if (!work->alone)
        return queue_reduction(work, work->group.rank, work->shares[work->group.rank].bytes);
    if (work->pattern != PATTERN_REDUCE_SCATTER)
        return queue_reduction(work, 0, node_work_data(work, SEND)->bytes);
    enum status status = STATUS_OK;
    for (int share = 0; share < work->group.size && status == STATUS_OK; share++)
        status = queue_reduction(work, share, work->shares[share].bytes);
    return status;
}

static bool can_work(const struct node_work *work, struct cuda_context *cuda)
{
    return cuda && work->op.outcome.status == STATUS_OK && sizes_agree(work) &&
           (!is_small(work) || reduce_has_kernel(cuda));
}

static void answer(struct node_work *work, enum loan_answer answer)
{
    for (int i = 0; i < work->mapped->taken; i++)
        loan_answer(&work->mapped->borrowed[i], answer);
    work->mapped->state = ANSWERED;
}

static void answer_with(struct node_work *work, enum status status)
{
    outcome_note(&work->op.outcome, status);
    answer(work, status == STATUS_OK ? LOAN_DONE : LOAN_FAILED);
}

static void launch_work(struct node_work *work)
{
    struct node_mapped *mapped = work->mapped;
    trace_push("gpuferry node collective");
    enum status status = queue_work(work);
    trace_pop();
    mapped->ticket = stream_ticket(mapped->cuda);
    mapped->state = WORKING;
    if (status != STATUS_OK)
        answer_with(work, stream_settle(mapped->cuda, status));
}

static void order_work(struct node_work *work)
{
    struct reduce_argument argument;
    int share = work->group.rank;
    describe_reduction(work, share, work->shares[share].bytes, work->group.size, &argument);
    waiter_order_reduction(work->cuda, &argument);
    work->mapped->state = ORDERED;
}

static void begin_work(struct node_work *work)
{
    struct node_mapped *mapped = work->mapped;
    if (!can_work(work, mapped->cuda = common_context(mapped)))
        answer(work, LOAN_DECLINED);
    else if (mapped->has_waiter && mapped->cuda == work->cuda)
        order_work(work);
    else
        launch_work(work);
    if (mapped->has_waiter && mapped->state != ORDERED)
        waiter_discharge(work->cuda);
}

static void ask_waiter(struct node_work *work)
{
    enum waiter_answer reply = waiter_ask_about_reduction(work->cuda);
    if (reply == WAITER_DONE)
        answer(work, LOAN_DONE);
    else if (reply == WAITER_GAVE_UP)
        launch_work(work);
}

/* A worker gives all ranks one answer, and declines wherever one of them could lend nothing. */
static enum loan_answer answer_of(const struct node_mapped *mapped, struct loan *row)
{
    enum loan_answer weightiest = LOAN_DONE;
    for (int column = 0; column < mapped->row; column++) {
        enum loan_answer answer = loan_poll(&row[column]);
        weightiest = answer > weightiest ? answer : weightiest;
    }
    return weightiest;
}

static void note_answer(struct node_work *work, int worker, enum loan_answer answer)
{
    if (answer == LOAN_DECLINED)
        return;
    if (answer == LOAN_FAILED)
        outcome_note(&work->op.outcome, status_fail(STATUS_FAILED, "That rank's own message gives the cause.",
                                                    "another rank's GPU work failed"));
    work->group.mapped = work->moved = true;
    for (int share = 0; work->shares && share < work->group.size; share++)
        work->shares[share].done |= work->alone || share == worker;
}

bool node_mapped_step(struct node_work *work)
{
    struct node_mapped *mapped = work->mapped;
    enum status status;
    bool posted = post_loans(work);
    if (mapped->state == GATHERING && take_loans(work))
        begin_work(work);
    if (mapped->state == ORDERED)
        ask_waiter(work);
    if (mapped->state == WORKING && stream_reached(mapped->cuda, mapped->ticket, &status))
        answer_with(work, status);
    if (!posted || mapped->state != ANSWERED)
        return false;
    for (int worker = 0; worker < work->group.size; worker++) {
        if (!is_worker(work, worker))
            continue;
        enum loan_answer answer = answer_of(mapped, &mapped->loans[(ptrdiff_t)worker * mapped->row]);
        if (answer == LOAN_PENDING)
            return false;
        note_answer(work, worker, answer);
    }
    return true;
}
