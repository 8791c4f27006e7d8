#include "mpi/coll/coll_node.h"

#include "base/tuning.h"
#include "cuda/submission.h"
#include "mpi/coll/coll_across.h"
#include "mpi/coll/node_request.h"
#include "mpi/core/error.h"
#include "mpi/datatype/operator.h"
#include "mpi/datatype/type.h"
#include "node/sharing.h"

enum { TERMS_ALONE = 1, TERMS_QUIET = 2 };

struct election {
    const struct collective *call;
    struct communicator *comm;
    enum ballot_kind kind;
    size_t bytes; /* see plan_even_bytes */
    struct plan plan;
    struct route_choice choice;
    struct reduction reduction;
    struct node_request *node; /* once it has been prepared */
};

/* Whether a blocking call of this pattern summons all ranks, if it is large. Elsewhere some may rightly run ahead. */
static bool may_summon(const struct collective *call)
{
    return call->form == FORM_BLOCKING && call->pattern != PATTERN_GATHER && call->pattern != PATTERN_SCATTER &&
           (call->pattern < PATTERN_REDUCE || operator_is_predefined(call->op));
}

/* Whether no rank can finish before all have begun. */
static bool needs_all(const struct election *election)
{
    const struct collective *call = election->call;
    return election->bytes &&
           (call->pattern == PATTERN_ALLGATHER || call->pattern == PATTERN_ALLTOALL ||
            call->pattern == PATTERN_ALLREDUCE || (call->pattern == PATTERN_REDUCE_SCATTER && !call->counts.width));
}

/* The MPI adds in another order. So where ranks can wait for each other, a reduction's route is not left to a race. */
static enum ballot_kind kind_of(const struct election *election)
{
    const struct collective *call = election->call;
    if (call->form == FORM_PERSISTENT || (may_summon(call) && election->bytes >= NODE_COLL_MIN))
        return BALLOT_SUMMONS;
    return call->form == FORM_BLOCKING && call->pattern >= PATTERN_REDUCE ? BALLOT_UNANIMOUS : BALLOT_FIRST_DECIDES;
}

/* Where one rank decides, the sizes of a move are left to the transfers, which truncate as the MPI would. */
static uint64_t signature_of(const struct election *election)
{
    const struct collective *call = election->call;
    const struct reduction *how = &election->reduction;
    uint64_t hash = table_mix(table_mix(0, (uint64_t)call->pattern << 8 | call->form), (uint64_t)call->root);
    if (call->pattern >= PATTERN_REDUCE || election->kind == BALLOT_SUMMONS)
        hash = table_mix(hash, election->bytes);
    for (int rank = 0; call->counts.items && rank < election->comm->size; rank++)
        hash = table_mix(hash, (uint64_t)integers_at(call->counts, rank));
    return table_mix(hash, (uint64_t)how->op << 32 | how->width << 16 | how->extra);
}

/* Only the communicator's own ranks count, so that nothing else decides how a reduction rounds. */
static void find_sharing(const struct communicator *comm, bool *any_take_turns, bool *all_take_turns)
{
    *any_take_turns = false;
    *all_take_turns = true;
    for (int rank = 1; rank < comm->size && (*all_take_turns || !*any_take_turns); rank++) {
        uint64_t gpu = sharing_gpu_of(comm->neighbours[rank].local_rank);
        for (int other = 0; other < rank && (other == 0 || !*any_take_turns); other++) {
            bool turns = gpu && sharing_takes_turns(gpu, sharing_gpu_of(comm->neighbours[other].local_rank));
            *any_take_turns |= turns;
            *all_take_turns &= turns;
        }
    }
}

static bool all_have_gpus(const struct communicator *comm)
{
    for (int rank = 0; rank < comm->size; rank++)
        if (!sharing_has_gpu(comm->neighbours[rank].local_rank))
            return false;
    return true;
}

static const char *test_route(struct election *election, bool *alone)
{
    struct route_facts *facts = &election->choice.facts;
    find_sharing(election->comm, &facts->time_sliced, alone);
    facts->sharing_unknown = facts->user_operator && !all_have_gpus(election->comm);
    facts->repeats_neighbors =
        election->call->pattern == PATTERN_NEIGHBOR_ALLTOALL && ballot_has_repeats(&election->comm->ballot);
    return route_table[ROUTE_NODE_COLLECTIVE].test(facts);
}

/* A rank with host memory needs this only if it has to follow. */
static void describe(struct election *election)
{
    const struct collective *call = election->call;
    struct route_facts *facts = &election->choice.facts;
    facts->bytes = election->bytes ? election->bytes : SIZE_MAX;
    facts->on_node = true;
    if (facts->operation != OPERATION_REDUCE)
        return;
    facts->user_operator = !operator_is_predefined(call->op);
    facts->foreign_type = !operator_describe(call->op, call->type, &election->reduction);
    facts->runs_ahead = !needs_all(election);
}

/* In an uneven call a rank may have no data this time, and is then known by its pointers. */
static bool brings_device_memory(const struct election *election)
{
    const struct plan *plan = &election->plan;
    bool brings = plan->on_device[SEND] || plan->on_device[RECV];
    for (int side = 0; side < SIDES && !brings && plan_is_uneven(election->call) && handover_is_awake(); side++)
        brings =
            plan->roles[side].blocks && plan_has_no_data(plan, side) && pointer_on_device(plan->sides[side].buffer);
    return brings;
}

static enum memory_kind kind_of_memory(const struct plan *plan)
{
    return pointer_kind(plan->sides[plan->on_device[SEND] ? SEND : RECV].buffer);
}

static void join(struct communicator *comm)
{
    bool repeats;
    if (comm_can_follow(comm) && plan_find_repeats(comm->handle, &repeats) == STATUS_OK)
        ballot_join(&comm->ballot, repeats);
}

static bool may_be_alone(const struct election *election)
{
    return election->kind == BALLOT_SUMMONS && election->call->form == FORM_BLOCKING;
}

/* Gives an error class for wrong arguments. */
static int prepare(struct election *election, enum status *status)
{
    const struct collective *call = election->call;
    struct communicator *comm = election->comm;
    int error = node_blocks_check(call, &election->plan, comm->own_rank, comm->size);
    if (error == MPI_SUCCESS)
        *status = node_request_create(call, &election->plan, comm,
                                      call->pattern >= PATTERN_REDUCE ? &election->reduction : NULL,
                                      may_be_alone(election), election->choice.account, &election->node);
    return error;
}

#define OTHERS_SAY_NO "some rank has brought host memory, now or so far, or lacks the same-node transport"

/* NULL if this rank is for the node. Anything amiss is left for the MPI's route to report. */
static const char *find_objection(struct election *election)
{
    struct ballot *ballot = &election->comm->ballot;
    bool alone, was_joined = ballot->joined;
    enum status status;
    if (!brings_device_memory(election))
        return OTHERS_SAY_NO;
    describe(election);
    if (election->choice.facts.bytes <= MANAGED_AS_IS_MAX)
        election->choice.facts.memory = kind_of_memory(&election->plan);
    const char *refusal = test_route(election, &alone);
    if (was_joined && (refusal || ballot_is_lost(ballot)))
        return refusal ? refusal : OTHERS_SAY_NO;
    if (election->choice.facts.foreign_type)
        return refusal;
    if (node_blocks_are_doubtful(election->call, &election->plan))
        return "the MPI may find fault with its arguments";
    prepare(election, &status); /* this also tells the node of the rank's GPU */
    if (!election->node)
        return "its buffers could not be opened";
    if (!was_joined)
        join(election->comm);
    if (!(election->choice.facts.on_node = ballot->joined))
        return "this rank lacks the same-node transport, a helper thread, or room under ulimit -f";
    if (election->plan.operation == OPERATION_REDUCE && election->kind != BALLOT_SUMMONS &&
        !ballot_is_acquainted(ballot))
        return "no blocking call has yet shown that every rank brings device memory";
    if (!election->bytes)
        election->choice.facts.bytes = node_work_bytes(&election->node->work);
    return test_route(election, &alone);
}

/* Only after the vote, which travels meanwhile. By then a failure is the operation's. */
static void order_if_blocking(const struct election *election)
{
    struct node_request *node = election->node;
    if (node && election->call->form == FORM_BLOCKING)
        outcome_note(&node->work.op.outcome, node_work_order(&node->work));
}

/* NULL if the collective is the node's. */
static const char *hold_ballot(struct election *election)
{
    struct ballot *ballot = &election->comm->ballot;
    const char *refusal = pointer_devices_possible() ? find_objection(election) : OTHERS_SAY_NO;
    if (!ballot->joined && election->kind != BALLOT_SUMMONS)
        return refusal;
    struct vote vote = {election->kind, refusal ? 0 : signature_of(election), !refusal, submissions_left_no_kernel()};
    enum ballot_result result = ballot_cast(ballot, vote);
    if (result == BALLOT_TO_DECIDE) {
        bool alone;
        refusal = test_route(election, &alone);
        uint32_t terms =
            (alone && may_be_alone(election) ? TERMS_ALONE : 0) | (ballot_is_quiet(ballot) ? TERMS_QUIET : 0);
        result = ballot_decide(ballot, !refusal, terms, election->node->work.group.local_ranks);
    }
    if (result != BALLOT_NO)
        order_if_blocking(election);
    while (result == BALLOT_OPEN && (result = ballot_result(ballot)) == BALLOT_OPEN) {
        progress_turn();
        progress_mpi();
    }
    return result == BALLOT_YES ? NULL : refusal ? refusal : OTHERS_SAY_NO;
}

/* A rank that cannot follow leaves the others waiting for its next call, as it would in the MPI. */
static int run_on_node(struct election *election)
{
    const struct collective *call = election->call;
    struct ballot *ballot = &election->comm->ballot;
    enum status status = STATUS_OK;
    int error = MPI_SUCCESS;
    if (!election->node) {
        describe(election);
        error = election->choice.facts.foreign_type ? MPI_SUCCESS : prepare(election, &status);
        order_if_blocking(election);
    }
    if (error == MPI_SUCCESS && status == STATUS_OK &&
        (election->choice.facts.foreign_type || ballot->signature != signature_of(election)))
        status = status_fail(STATUS_FAILED,
                             "Make the same collective calls in the same order on every rank of a communicator.",
                             "another rank has made a different call, or given another root, count or operator");
    struct node_request *node = election->node;
    election->node = NULL;
    if (!node || status != STATUS_OK) {
        node_request_abandon(node);
        ballot_retract(ballot);
        return error == MPI_SUCCESS ? error_raise(call->comm, status) : error_raise_class(call->comm, error);
    }

    node->work.alone = ballot->terms & TERMS_ALONE;
    node->work.quiet = ballot->terms & TERMS_QUIET;
    election->choice.facts.bytes = node_work_bytes(&node->work);
    if (node->work.cuda || call->form == FORM_PERSISTENT)
        route_taken(&election->choice, call->comm, 0);
    return coll_request_run(&node->coll, call, account_take(&election->choice.account));
}

static void close_ballot(void *comm)
{
    ballot_close(&((struct communicator *)comm)->ballot);
}

static bool is_wrong_argument(int rc)
{
    const int classes[] = {MPI_ERR_BUFFER, MPI_ERR_COUNT, MPI_ERR_TYPE,     MPI_ERR_COMM,
                           MPI_ERR_ROOT,   MPI_ERR_OP,    MPI_ERR_TOPOLOGY, MPI_ERR_ARG};
    for (size_t i = 0; i < sizeof classes / sizeof *classes; i++)
        if (error_is(rc, classes[i]))
            return true;
    return false;
}

/*
 * A call that the MPI has not begun does not count. Whether the other ranks have counted a failed one is unknown, so
 * nothing more is decided for the node.
 */
static int note_result(const struct collective *call, struct communicator *comm, int rc, int fate)
{
    if (rc == MPI_SUCCESS || fate == FATE_DONE || error_is(rc, MPI_ERR_TRUNCATE))
        return rc;
    if (call->form != FORM_BLOCKING || fate == FATE_NOT_CALLED || is_wrong_argument(rc))
        ballot_retract(&comm->ballot);
    close_ballot(comm);
    return rc;
}

static int run_in_mpi(struct election *election, const char *refusal)
{
    const struct collective *call = election->call;
    struct communicator *comm = election->comm;
    struct plan *plan = &election->plan;
    node_request_abandon(election->node);
    election->node = NULL;
    election->choice.refusals[ROUTE_NODE_COLLECTIVE] = refusal;
    progress_hand_over();
    int rc = collective_through_mpi(call, plan, &election->choice);
    return note_result(call, comm, rc, plan->fate);
}

static int run_elected(struct election *election)
{
    const char *refusal = hold_ballot(election);
    int rc = refusal ? run_in_mpi(election, refusal) : run_on_node(election);
    if (rc == MPI_SUCCESS && ((!refusal && election->kind == BALLOT_SUMMONS) ||
                              (election->call->form == FORM_BLOCKING && needs_all(election))))
        ballot_note_all_came(&election->comm->ballot);
    return rc;
}

static __attribute__((noinline)) int elect(const struct collective *call, struct communicator *comm, size_t bytes)
{
    struct election election = {.call = call, .comm = comm, .bytes = bytes};
    election.choice.account = account_open();
    election.kind = kind_of(&election);
    plan_make(call, &election.plan);
    election.choice.facts.operation = election.plan.operation;
    int rc;
    UNDO_IF_THROWN(route_close_account, &election.choice, rc = run_elected(&election));
    route_close_account(&election.choice);
    return rc;
}

static int take_part(const struct collective *call, struct communicator *comm)
{
    if (pointer_devices_possible() || call->form == FORM_PERSISTENT)
        return elect(call, comm, plan_even_bytes(call, comm->own_rank, comm->size));
    size_t bytes = may_summon(call) ? plan_even_bytes(call, comm->own_rank, comm->size) : 0;
    return bytes >= NODE_COLL_MIN ? elect(call, comm, bytes)
                                  : note_result(call, comm, call->invoke(call), FATE_UNKNOWN);
}

int coll_node_run(const struct collective *call)
{
    struct communicator *comm = comm_find(call->comm);
    if (comm && comm->hierarchy.votes)
        return coll_across_run(call, comm);
    if (!comm || comm->size < 2 || comm->count != comm->size)
        return collective_run(call);
    int rc;
    ballot_begin(&comm->ballot, comm->id, comm->size);
    UNDO_IF_THROWN(close_ballot, comm, rc = take_part(call, comm));
    return rc;
}
