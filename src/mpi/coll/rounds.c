#include "mpi/coll/rounds.h"

#include <stdlib.h>

#include "base/tuning.h"

/* Elements to a unit, so that every cut is aligned for the kernel. */
enum { UNIT_ELEMENTS = 64 };

static size_t element_bytes(const struct rounds *rounds)
{
    return rounds->reduction.width ? rounds->reduction.width + rounds->reduction.extra : sizeof(uint64_t);
}

static enum status find_starts(struct rounds *rounds, const struct collective *call)
{
    size_t *starts = rounds->schedule.starts = calloc((size_t)rounds->comm->size + 1, sizeof *starts);
    for (int rank = 0; starts && rank < rounds->comm->size; rank++)
        starts[rank + 1] =
            starts[rank] +
            element_bytes(rounds) * (size_t)(call->counts.width ? integers_at(call->counts, rank) : call->count);
    return starts ? STATUS_OK : status_no_memory("a collective");
}

enum status rounds_open(struct rounds *rounds, const struct collective *call, const struct plan *plan,
                        struct communicator *comm, const struct reduction *reduction)
{
    struct schedule *schedule = &rounds->schedule;
    *rounds = (struct rounds){.comm = comm, .reduction = reduction ? *reduction : (struct reduction){0}};
    *schedule = (struct schedule){comm->hierarchy.topology,
                                  call->pattern,
                                  comm->own_rank,
                                  comm->size,
                                  call->root,
                                  .unit = UNIT_ELEMENTS * element_bytes(rounds)};
    enum status status = node_blocks_open(call, plan, comm->own_rank, comm->size, &schedule->blocks);
    if (status == STATUS_OK && call->pattern == PATTERN_REDUCE_SCATTER)
        status = find_starts(rounds, call);
    if (status != STATUS_OK)
        return status;
    rounds->cuda = node_blocks_context(&schedule->blocks);
    rounds->overlaps = schedule->blocks.counts[SEND] && schedule->blocks.items[SEND]->overlaps;
    return node_blocks_order(&schedule->blocks);
}

/* -1 for the wire. */
static int lane_of(const struct rounds *rounds, int rank)
{
    const struct neighbour *neighbour = comm_neighbour(rounds->comm, rank);
    return neighbour ? (int)(neighbour - rounds->comm->neighbours) : -1;
}

/* A round's transfers are listed twice: to count them, and when there is room for them. */
struct sorting {
    struct rounds *rounds;
    struct node_blocks near;
    int *transfers; /* so far, by side and lane */
};

static void sort_transfer(void *state, int side, const struct buffer *buffer, struct stretch stretch, int peer)
{
    struct sorting *sorting = state;
    struct wire *far = &sorting->rounds->far;
    int lane = lane_of(sorting->rounds, peer), index = lane < 0 ? far->counts[side]++ : sorting->near.counts[side]++;
    if (!sorting->transfers)
        return;
    if (lane < 0) {
        const struct schedule *schedule = &sorting->rounds->schedule;
        const struct address *addresses = schedule->topology->addresses;
        struct wire_message *message = &far->messages[side][index];
        message->world_rank = addresses[peer].world_rank;
        message->tag = addresses[side == SEND ? peer : schedule->rank].first_tag +
                       (int)(sorting->rounds->number % (uint64_t)schedule->topology->tags);
        buffer_slice(buffer, stretch.offset, stretch.bytes, &message->data);
        return;
    }
    struct node_block *block = &sorting->near.items[side][index];
    block->peer = lane;
    block->tag = TAG_FIRST_BLOCK - sorting->transfers[SIDES * lane + side]++;
    block->overlaps = side == SEND && sorting->rounds->overlaps;
    buffer_slice(buffer, stretch.offset, stretch.bytes, &block->buffer);
}

static enum status open_near(struct rounds *rounds, struct node_blocks blocks, const struct reduction *reduction)
{
    rounds->near_state = NEAR_OPEN;
    return node_work_open_part(&rounds->near, rounds->comm, rounds->name, blocks, reduction);
}

static enum status open_transfers(struct rounds *rounds)
{
    struct wire *far = &rounds->far;
    struct sorting counted = {rounds, {{0}, {0}}, NULL}, sorted = counted;
    schedule_list(&rounds->schedule, rounds->round, sort_transfer, &counted);
    int near_count = counted.near.counts[SEND] + counted.near.counts[RECV], far_sends = far->counts[SEND];
    if (near_count + far_sends + far->counts[RECV] == 0)
        return STATUS_OK;

    struct wire_message *messages = calloc((size_t)far_sends + (size_t)far->counts[RECV] + 1, sizeof *messages);
    *far = (struct wire){.messages = {messages, messages ? messages + far_sends : NULL},
                         .has_empties = schedule_has_one_round(&rounds->schedule)};
    enum status status = node_blocks_reserve(&sorted.near, counted.near.counts[SEND], counted.near.counts[RECV]);
    if (status == STATUS_OK && messages &&
        (sorted.transfers = calloc((size_t)rounds->comm->count, SIDES * sizeof(int))))
        schedule_list(&rounds->schedule, rounds->round, sort_transfer, &sorted);
    else
        status = status_no_memory("a collective");
    free(sorted.transfers);
    if (status == STATUS_OK && near_count)
        status = open_near(rounds, sorted.near, NULL);
    else
        node_blocks_close(&sorted.near);
    return status == STATUS_OK ? wire_open(far) : status;
}

static enum status take_temporary(const struct rounds *rounds, struct temporary *temporary, size_t bytes)
{
    if (temporary->buffer.bytes >= bytes)
        return STATUS_OK;
    temporary_give(temporary);
    return rounds->cuda && temporary_take_device(temporary, rounds->cuda, bytes)
               ? STATUS_OK
               : temporary_take_host(temporary, NULL, bytes);
}

/* It also takes the memory for the rest of the chunk. */
static enum status open_reduction(struct rounds *rounds)
{
    struct schedule *schedule = &rounds->schedule;
    const struct topology *topology = schedule->topology;
    size_t share = schedule_share(schedule, topology->own_lane).bytes, unit = schedule->unit;
    schedule->term_stride = (schedule_own_segment(schedule).bytes + unit - 1) / unit * unit;
    enum status status = take_temporary(rounds, &schedule->terms, schedule->term_stride * (size_t)topology->nodes);
    if (status != STATUS_OK || rounds->comm->count == 1)
        return status;

    struct node_blocks blocks = {.counts = {1, 1}};
    if ((status = take_temporary(rounds, &schedule->partial, share)) != STATUS_OK ||
        (status = node_blocks_reserve(&blocks, 1, 1)) != STATUS_OK)
        return status;
    buffer_slice(&schedule->blocks.items[SEND]->buffer, schedule->chunk.offset, schedule->chunk.bytes,
                 &blocks.items[SEND]->buffer);
    if (share)
        buffer_slice(&schedule->partial.buffer, 0, share, &blocks.items[RECV]->buffer);
    status = open_near(rounds, blocks, &rounds->reduction);
    for (int lane = 0; status == STATUS_OK && lane < rounds->comm->count; lane++) {
        struct stretch stretch = schedule_share(schedule, lane);
        rounds->near.shares[lane] = (struct share){stretch.offset - schedule->chunk.offset, stretch.bytes, false};
    }
    return status;
}

/* The first term takes the sum. */
static enum status queue_fold(struct rounds *rounds)
{
    const struct schedule *schedule = &rounds->schedule;
    const struct buffer *terms = &schedule->terms.buffer;
    size_t count = schedule_own_segment(schedule).bytes / element_bytes(rounds);
    enum status status = STATUS_OK;
    for (int node = 1; count && node < schedule->topology->nodes && status == STATUS_OK;) {
        struct reduce_argument argument = {.reduction = rounds->reduction,
                                           .source_count = 1,
                                           .target_count = 1,
                                           .count = count,
                                           .sources = {(uintptr_t)terms->contiguous},
                                           .targets = {(uintptr_t)terms->contiguous}};
        for (; argument.source_count < REDUCE_WAYS && node < schedule->topology->nodes; node++)
            argument.sources[argument.source_count++] = argument.sources[0] + (size_t)node * schedule->term_stride;
        if (terms->cuda)
            status = reduce_queue(terms->cuda, &argument);
        else
            reduce_by_cpu(&argument);
    }
    rounds->ticket = buffer_ticket(terms);
    return status;
}

static void close_round(struct rounds *rounds)
{
    if (rounds->near_state != NEAR_NONE)
        node_work_close(&rounds->near);
    rounds->near_state = NEAR_NONE;
    wire_close(&rounds->far);
}

/* The other ranks would be left waiting, so memory that is short is tried for again. False if it is to be. */
static bool open_round(struct rounds *rounds)
{
    struct outcome *outcome = &rounds->op.outcome;
    bool reduces = rounds->schedule.pattern >= PATTERN_REDUCE;
    enum status status = rounds->round == ROUND_REDUCE && reduces ? open_reduction(rounds) : open_transfers(rounds);
    if (status != STATUS_OK) {
        close_round(rounds);
        rounds->gives_up_at = rounds->gives_up_at ? rounds->gives_up_at : clock_now() + SPILL_DEADLINE;
        return false;
    }
    rounds->gives_up_at = 0;
    if (rounds->round == ROUND_FOLD && reduces && outcome->status == STATUS_OK)
        outcome_note(outcome, queue_fold(rounds));
    wire_start(&rounds->far, outcome);
    return true;
}

static void start_near(struct rounds *rounds)
{
    if (rounds->op.outcome.status != STATUS_OK)
        outcome_note(&rounds->near.op.outcome, status_fail(STATUS_FAILED, "", "an earlier round has failed"));
    rounds->near_state = NEAR_STARTED;
    node_work_start(&rounds->near, rounds->op.hooked);
}

static bool near_is_over(struct rounds *rounds)
{
    if (rounds->near_state == NEAR_OPEN && (!rounds->overlaps || wire_has_read(&rounds->far)))
        start_near(rounds);
    if (rounds->near_state != NEAR_STARTED || !progress_poll(&rounds->near.op))
        return rounds->near_state == NEAR_NONE;
    outcome_note(&rounds->op.outcome, outcome_take(&rounds->near.op.outcome));
    rounds->truncated |= rounds->near.group.truncated;
    rounds->near_bytes += node_work_bytes(&rounds->near);
    node_work_close(&rounds->near);
    rounds->near_state = NEAR_NONE;
    return true;
}

/* Where the buffers overlap, the wire reads first and writes last. */
static bool round_is_over(struct rounds *rounds)
{
    enum status status = STATUS_OK;
    if (rounds->ticket && !buffer_reached(&rounds->schedule.terms.buffer, rounds->ticket, &status))
        return false;
    outcome_note(&rounds->op.outcome, status);
    rounds->ticket = 0;
    bool near = near_is_over(rounds);
    if (!wire_step(&rounds->far, near || !rounds->overlaps, &rounds->op.outcome) || !near)
        return false;
    rounds->truncated |= rounds->far.truncated;
    rounds->far_bytes += rounds->far.bytes;
    close_round(rounds);
    return true;
}

static bool give_up(struct rounds *rounds)
{
    bool late = clock_now() > rounds->gives_up_at;
    if (late)
        outcome_note(&rounds->op.outcome, status_no_memory("a round of a collective"));
    return late;
}

/* Before the tags come round again, all that have used them are over. */
static bool has_its_tag(const struct rounds *rounds)
{
    return rounds->comm->hierarchy.finished >=
           rounds->number - rounds->number % (uint64_t)rounds->schedule.topology->tags;
}

static bool take_rounds(struct rounds *rounds)
{
    if (rounds->state == ROUNDS_FENCED &&
        !(has_its_tag(rounds) && node_blocks_fences_passed(&rounds->schedule.blocks, &rounds->op.outcome)))
        return false;
    for (;;) {
        if (rounds->state != ROUNDS_MOVING) {
            rounds->state = ROUNDS_OPENING;
            if (!open_round(rounds))
                return give_up(rounds);
            rounds->state = ROUNDS_MOVING;
        }
        if (!round_is_over(rounds))
            return false;
        rounds->state = ROUNDS_OPENING;
        rounds->name = table_mix(rounds->name, 1);
        rounds->round = (rounds->round + 1) % ROUNDS;
        if (rounds->round == 0 && !schedule_next_chunk(&rounds->schedule))
            return true;
    }
}

static bool step(struct progress_op *op)
{
    struct rounds *rounds = PROGRESS_OWNER(op, struct rounds, op);
    if (!take_rounds(rounds))
        return false;
    temporary_give(&rounds->schedule.partial);
    temporary_give(&rounds->schedule.terms);
    rounds->comm->hierarchy.finished++;
    return true;
}

void rounds_start(struct rounds *rounds, bool blocking)
{
    rounds->number = rounds->comm->hierarchy.started++;
    rounds->name = table_mix(~rounds->comm->id, table_mix(0, rounds->number));
    rounds->op.hooked = !blocking;
    schedule_next_chunk(&rounds->schedule);
    progress_start(&rounds->op, step);
}

void rounds_close(struct rounds *rounds)
{
    outcome_take(&rounds->op.outcome);
    node_blocks_close(&rounds->schedule.blocks);
    free(rounds->schedule.starts);
}
