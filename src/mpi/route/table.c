#include "mpi/route/table.h"

#include "base/settings.h"
#include "base/tuning.h"

#define UNRELATED ""

static bool is_message(const struct route_facts *facts)
{
    return facts->operation == OPERATION_SEND || facts->operation == OPERATION_RECEIVE;
}

static const char *test_node_collective(const struct route_facts *facts)
{
    if (is_message(facts) || facts->operation == OPERATION_OTHER)
        return UNRELATED;
    if (!facts->on_node)
        return "the same-node transport does not join its ranks";
    if (facts->user_operator)
        return "the operator is user-defined";
    if (facts->foreign_type)
        return "the GPU cannot apply that operator to that datatype";
    if (facts->repeats_neighbors)
        return "a rank has one neighbour twice, and MPIs differ in how they match its blocks";
    if (facts->runs_ahead && facts->bytes < NODE_COLL_MIN)
        return "it is too small to repay waiting for the other ranks";
    if (facts->memory == MEMORY_MANAGED && facts->bytes <= MANAGED_AS_IS_MAX)
        return "so little managed memory is quicker on the CPU";
    return facts->time_sliced && facts->bytes < TIME_SLICED_NODE_COLL_MIN
               ? "it is too small to repay a context switch on the time-sliced GPU"
               : NULL;
}

static const char *test_hierarchy(const struct route_facts *facts)
{
    if (!facts->has_hierarchy)
        return UNRELATED;
    if (facts->ranks > HIERARCHY_RANKS_MAX)
        return "it has too many ranks for a hierarchy";
    if (facts->bytes < HIERARCHY_MIN || facts->bytes < HIERARCHY_MIN_PER_RANK * (size_t)facts->ranks)
        return "it is too small to repay a hierarchy";
    if (facts->user_operator)
        return "the operator is user-defined";
    if (facts->foreign_type)
        return "the GPU cannot apply that operator to that datatype";
    return facts->unattended ? "this MPI has no way to drive a nonblocking hierarchy" : NULL;
}

static const char *test_slot(const struct route_facts *facts)
{
    if (facts->operation != OPERATION_SEND)
        return UNRELATED;
    return facts->on_node ? NULL : "the same-node transport does not reach that rank";
}

/* The driver copies managed memory by a kernel, so there a slot takes the context switches too. */
static bool slot_saves_a_switch(const struct route_facts *facts)
{
    return facts->bytes < TIME_SLICED_PULL_MIN && facts->memory != MEMORY_MANAGED;
}

/* What any copy by the receiver needs. */
static const char *test_receiver(const struct route_facts *facts)
{
    if (test_slot(facts))
        return UNRELATED;
    if (facts->buffered || facts->overwritten)
        return "the send cannot leave its data in place";
    if (!facts->peer_has_gpu)
        return "the receiver has not used device memory";
    if (facts->time_sliced && slot_saves_a_switch(facts))
        return "a pull would cost a context switch on the receiver's time-sliced GPU";
    return facts->backing_off ? "the receiver was late for an earlier pull" : NULL;
}

static const char *test_in_place(const struct route_facts *facts)
{
    const char *refusal = test_receiver(facts);
    return refusal || (facts->one_place && facts->contiguous) ? refusal : "the data is non-contiguous";
}

static const char *test_self(const struct route_facts *facts)
{
    return facts->to_self ? test_in_place(facts) : UNRELATED;
}

static const char *test_pull(const struct route_facts *facts)
{
    const char *refusal = facts->to_self ? UNRELATED : test_in_place(facts);
    return refusal || facts->memory == MEMORY_DEVICE ? refusal : "managed, pool and virtual memory have no IPC handle";
}

static const char *test_arena(const struct route_facts *facts)
{
    if (test_receiver(facts) || !facts->one_place)
        return UNRELATED;
    if (facts->bytes < ARENA_MIN || (facts->sender_time_sliced && slot_saves_a_switch(facts)))
        return "it is too small to repay a move into the arena";
    return facts->bytes > SCRATCH_MAX ? "it is too large for the arena" : NULL;
}

static const char *test_spill(const struct route_facts *facts)
{
    return test_slot(facts) ? UNRELATED : NULL;
}

static const char *test_window_mapped(const struct route_facts *facts)
{
    if (!facts->makes_window)
        return UNRELATED;
    if (!facts->on_node)
        return "the same-node transport does not join the window's ranks, or they are too many";
    return facts->memory == MEMORY_DEVICE ? NULL : "managed, pool and virtual memory have no IPC handle";
}

static const char *test_window_relay(const struct route_facts *facts)
{
    return facts->accesses_window ? NULL : UNRELATED;
}

static const char *test_window_host(const struct route_facts *facts)
{
    if (test_window_relay(facts))
        return UNRELATED;
    return facts->target_mapped ? NULL : "this rank cannot map the target's memory";
}

static const char *test_window_move(const struct route_facts *facts)
{
    if (test_window_host(facts))
        return UNRELATED;
    if (!facts->one_place || !facts->shares_context)
        return "the local buffer is not all in the context that has the mapping";
    return facts->time_sliced && slot_saves_a_switch(facts)
               ? "a move would cost a context switch on the time-sliced GPU"
               : NULL;
}

static const char *const out_of_reach[] = {
    [REACH_CAPTURING] = "a graph capture is open, and the MPI's waits would break it",
    [REACH_NOT_PRIMARY] = "the buffer is outside its device's primary context",
    [REACH_OTHER_CONTEXT] = "the buffer is outside the CUDA context that the MPI and the thread work in",
    [REACH_GPU_FULL] = "the GPU is too full for the MPI to make its streams",
    [REACH_NOT_EXPORTABLE] = "the buffer has no IPC handle, as when it is mapped from another process",
};

/*
 * CUDA-aware MPIs reduce on the CPU or crash, fail to export pool and virtual memory, and page managed memory back and
 * forth. Not all of them get a buffered send right. Collective libraries such as UCC pick a transport by each rank's
 * own kind of memory, and deadlock if the ranks differ. Host memory is the only kind that every rank can supply.
 */
static const char *test_mpi(const struct route_facts *facts)
{
    bool forced = facts->setting == ROUTE_SETTING_DIRECT;
    if (facts->setting == ROUTE_SETTING_STAGE)
        return facts->checked ? "the race check keeps device buffers from the MPI" : "GPUFERRY_ROUTE says to stage";
    if (!forced && !facts->cuda_aware)
        return "the MPI is not known to be CUDA-aware";
    if (!facts->one_place)
        return "the data is not all in one CUDA context";
    if (facts->buffered)
        return "a buffered send copies into host memory anyway";
    if (forced)
        return NULL;
    if (facts->on_node && !facts->repeats_neighbors)
        return "on this node, a mapping that the MPI keeps could block gpuferry's own";
    if (facts->operation == OPERATION_MOVE && !facts->mixes_memory)
        return "every rank must hand the MPI the same kind of memory, and another may have to stage";
    if (!is_message(facts) && facts->operation != OPERATION_MOVE)
        return "CUDA-aware MPIs do this operation slowly or not at all";
    if (facts->memory != MEMORY_DEVICE)
        return "CUDA-aware MPIs do badly with managed, pool and virtual memory";
    if (!is_message(facts) && facts->time_sliced && facts->bytes < TIME_SLICED_DIRECT_MOVE_MIN)
        return "the MPI's copies would cost context switches on the time-sliced GPU";
    return out_of_reach[facts->reach];
}

static const char *test_direct_packed(const struct route_facts *facts)
{
    if (!is_message(facts) || test_mpi(facts))
        return UNRELATED;
    if (facts->needs_layout)
        return "this MPI needs the layout of a struct that mixes basic types";
    return facts->bytes > SCRATCH_MAX ? "it is too large to pack on the GPU" : NULL;
}

static const char *test_direct(const struct route_facts *facts)
{
    const char *refusal = test_mpi(facts);
    if (refusal || facts->overwritten)
        return refusal ? refusal : "the send cannot leave its data in place";
    bool last_chance = facts->setting == ROUTE_SETTING_DIRECT && test_direct_packed(facts);
    return facts->contiguous || last_chance ? NULL : "CUDA-aware MPIs are slow with non-contiguous data";
}

static bool is_staged_between_nodes(const struct route_facts *facts)
{
    return facts->operation == OPERATION_SEND && !facts->on_node && !facts->buffered &&
           (!facts->cuda_aware || facts->setting == ROUTE_SETTING_STAGE);
}

/*
 * Only a copy engine is sure to get past the work ahead. Reading managed memory would fight that work for its pages,
 * and memory from a pool may not exist until it has ended.
 */
static const char *test_speculative(const struct route_facts *facts)
{
    return is_staged_between_nodes(facts) && facts->remote_tokens && facts->bytes >= SPECULATION_MIN &&
                   facts->one_place && facts->contiguous && facts->memory == MEMORY_DEVICE && !facts->checked
               ? NULL
               : UNRELATED;
}

static const char *test_pipeline(const struct route_facts *facts)
{
    if (!is_staged_between_nodes(facts) || facts->bytes < PIPELINE_MIN)
        return UNRELATED;
    return facts->remote_tokens ? NULL
                                : "a pipeline needs every rank to be known to run gpuferry, and an intracommunicator";
}

static const char *test_stage(const struct route_facts *facts)
{
    (void)facts;
    return NULL;
}

const struct route_entry route_table[ROUTES] = {
    [ROUTE_NODE_COLLECTIVE] = {REPORT_NODE_COLLECTIVE, "among the node's ranks", test_node_collective,
                               "every rank is on this node, and has brought device memory"},
    [ROUTE_HIERARCHY] = {REPORT_NODE_COLLECTIVE, "on each node's GPUs, and through host memory between nodes",
                         test_hierarchy, "every rank runs gpuferry, and has brought device memory"},
    [ROUTE_SELF] = {REPORT_IPC, "moved within the GPU", test_self, "the receiver is this rank"},
    [ROUTE_PULL] = {REPORT_IPC, "pulled over CUDA IPC", test_pull, "the receiver has mapped the allocation"},
    [ROUTE_ARENA] = {REPORT_IPC, "moved into the arena, and pulled from there", test_arena, NULL},
    [ROUTE_SLOT] = {REPORT_SHARED, "through a slot of pinned shared memory", test_slot, NULL},
    [ROUTE_SPILL] = {REPORT_SHARED, "through pageable shared memory", test_spill,
                     "staging would wait for the GPU work ahead of it"},
    [ROUTE_WINDOW_MAPPED] = {REPORT_IPC, "mapped by the window's ranks", test_window_mapped,
                             "every rank is on this node, with memory that the others can map"},
    [ROUTE_WINDOW_MOVE] = {REPORT_IPC, "moved to or from the mapped window", test_window_move,
                           "this rank has mapped the target"},
    [ROUTE_WINDOW_HOST] = {REPORT_IPC, "through host memory, to or from the mapped window", test_window_host, NULL},
    [ROUTE_WINDOW_RELAY] = {REPORT_SHARED, "relayed by the target's helper thread", test_window_relay, NULL},
    [ROUTE_DIRECT] = {REPORT_DIRECT, "handed to the MPI", test_direct, "the MPI takes device memory"},
    [ROUTE_DIRECT_PACKED] = {REPORT_DIRECT, "packed on the GPU and handed to the MPI", test_direct_packed, NULL},
    [ROUTE_SPECULATIVE] = {REPORT_STAGED, "sent ahead of the GPU's work through host memory, and checked after it",
                           test_speculative, "every rank runs gpuferry, and default-stream work is ahead of it"},
    [ROUTE_PIPELINE] = {REPORT_STAGED, "pipelined through host memory and the MPI", test_pipeline,
                        "every rank runs gpuferry"},
    [ROUTE_STAGE] = {REPORT_STAGED, "through host memory and the MPI", test_stage, NULL},
};
