#include "node/node_coll.h"

#include "base/trace.h"
#include "cuda/copy.h"
#include "node/grant.h"
#include "node/import.h"

static bool is_worker(const struct team *team, int rank)
{
    return !team->alone || rank == 0;
}

bool team_offer(struct team *team, struct team_ticket tickets[])
{
    for (int side = 0; side < TEAM_SIDES; side++) {
        const char *data = team->data[team->rank][side];
        size_t bytes = team->bytes[team->rank][side];
        struct memory memory;
        if (!bytes)
            continue;
        pointer_describe(data, &memory);
        for (int rank = 0; rank < team->size; rank++) {
            if (rank == team->rank || !is_worker(team, rank))
                continue;
            if (!grant_hold(team->members[rank], team->gpu, &memory, &tickets[rank].sides[side].grant))
                return false;
            team->held[team->held_count++] = tickets[rank].sides[side].grant;
            tickets[rank].sides[side].offset = (uintptr_t)data - memory.base;
            tickets[rank].sides[side].bytes = bytes;
        }
    }
    return true;
}

void team_release(struct team *team)
{
    while (team->held_count > 0)
        grant_release(team->held[--team->held_count]);
}

/* Ranks that disagree on the sizes are in error, and the MPI is the one to say so. */
static bool sizes_agree(const struct team *team)
{
    size_t in = 0, out = 0, all_out = 0;
    for (int rank = 0; rank < team->size; rank++) {
        const size_t *bytes = team->bytes[rank];
        if ((in && bytes[TEAM_IN] && bytes[TEAM_IN] != in) || (!bytes[TEAM_IN] && team->task != TEAM_BROADCAST) ||
            (out && bytes[TEAM_OUT] && bytes[TEAM_OUT] != out && team->task != TEAM_REDUCE_SCATTER))
            return false;
        in = bytes[TEAM_IN] ? bytes[TEAM_IN] : in;
        out = bytes[TEAM_OUT] ? bytes[TEAM_OUT] : out;
        all_out += bytes[TEAM_OUT];
    }
    if (team->task == TEAM_REDUCE_SCATTER)
        return all_out == in;
    return out == (team->task == TEAM_ALLGATHER ? in * (size_t)team->size : in);
}

bool team_map(struct team *team, const struct team_ticket tickets[])
{
    if (!is_worker(team, team->rank))
        return true;
    for (int rank = 0; rank < team->size; rank++) {
        for (int side = 0; rank != team->rank && side < TEAM_SIDES; side++) {
            struct gpu *gpu = team->gpu;
            size_t bytes = team->bytes[rank][side] = tickets[rank].sides[side].bytes;
            if (bytes &&
                import_find(team->members[rank], tickets[rank].sides[side].grant, tickets[rank].sides[side].offset,
                            bytes, &gpu, &team->data[rank][side]) != STATUS_OK)
                return false;
            if (gpu != team->gpu)
                return false;
        }
    }
    return sizes_agree(team) && (team->task < TEAM_REDUCE || reduce_ready(team->gpu));
}

/* A rank's share of a move is to fill its output. */
static enum status fill_output(const struct team *team, int rank)
{
    size_t block = team->bytes[rank][TEAM_OUT] / (size_t)(team->task == TEAM_BROADCAST ? 1 : team->size);
    enum status status = STATUS_OK;
    for (int step = 0; step < team->size && block > 0 && status == STATUS_OK; step++) {
        int source = (rank + step) % team->size;
        if (!team->bytes[source][TEAM_IN])
            continue;
        char *to = team->data[rank][TEAM_OUT] + (team->task == TEAM_BROADCAST ? 0 : (size_t)source * block);
        const char *from = team->data[source][TEAM_IN] + (team->task == TEAM_ALLTOALL ? (size_t)rank * block : 0);
        if (to != from)
            status = copy_bytes(team->gpu, COPY_ON_DEVICE, to, from, block);
    }
    return status;
}

/* Reduces [offset, offset + bytes) of the inputs, into the same part of every output or else into all of one rank's. */
static enum status reduce_part(const struct team *team, size_t offset, size_t bytes, int only)
{
    struct reduce_argument argument = {.reduction = team->reduction};
    argument.count = bytes / (team->reduction.width + team->reduction.extra);
    for (int rank = 0; rank < team->size; rank++) {
        argument.sources[argument.source_count++] = (uintptr_t)team->data[rank][TEAM_IN] + offset;
        if (only < 0 ? team->bytes[rank][TEAM_OUT] > 0 : rank == only)
            argument.targets[argument.target_count++] = (uintptr_t)team->data[rank][TEAM_OUT] + (only < 0 ? offset : 0);
    }
    return argument.count ? reduce_queue(team->gpu, &argument) : STATUS_OK;
}

static enum status do_shares(const struct team *team, int first, int end)
{
    if (team->task == TEAM_REDUCE) {
        size_t element = team->reduction.width + team->reduction.extra, count = team->bytes[0][TEAM_IN] / element;
        size_t from = count * (size_t)first / (size_t)team->size, to = count * (size_t)end / (size_t)team->size;
        return reduce_part(team, from * element, (to - from) * element, -1);
    }
    enum status status = STATUS_OK;
    size_t offset = 0;
    for (int rank = 0; rank < end && status == STATUS_OK; offset += team->bytes[rank++][TEAM_OUT])
        if (rank >= first)
            status = team->task == TEAM_REDUCE_SCATTER ? reduce_part(team, offset, team->bytes[rank][TEAM_OUT], rank)
                                                       : fill_output(team, rank);
    return status;
}

enum status team_work(const struct team *team)
{
    if (!is_worker(team, team->rank))
        return STATUS_OK;
    trace_push("gpuferry node collective");
    enum status status = do_shares(team, team->rank, team->alone ? team->size : team->rank + 1);
    enum status finished = gpu_finish(team->gpu);
    trace_pop();
    return status != STATUS_OK ? status : finished;
}
