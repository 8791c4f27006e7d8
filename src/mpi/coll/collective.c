#include "mpi/coll/collective.h"

#include <stdlib.h>

#include "mpi/coll/plan.h"
#include "mpi/core/error.h"
#include "mpi/core/handle_ref.h"
#include "mpi/core/request.h"
#include "mpi/core/undo.h"
#include "mpi/datatype/type.h"
#include "mpi/stage/as_is.h"
#include "mpi/stage/stage.h"

/* A collective with device memory on this rank, for as long as the MPI may use its buffers. */
struct coll_request {
    struct stage stages[SIDES];
    struct account *account;
    bool direct;
    MPI_Comm comm;
};

static void close_stages(void *owner)
{
    struct coll_request *coll = owner;
    stage_close(&coll->stages[RECV]);
    stage_close(&coll->stages[SEND]);
    account_close(&coll->account);
}

/* Takes the choice's account over. */
static enum status open_stages(struct coll_request *coll, const struct collective *call, struct plan *plan,
                               const bool on_device[SIDES], struct route_choice *choice)
{
    int *ranks = NULL;
    coll->account = choice->account;
    enum status status = plan_find_peers(call, plan, &ranks);
    for (int i = 0; status == STATUS_OK && i < SIDES; i++)
        if (on_device[i] &&
            (status = stage_open(&plan->sides[i], &plan->roles[i], coll->account, &coll->stages[i])) == STATUS_OK)
            stage_choose(&coll->stages[i], choice);
    coll->direct = route_forces_direct() ? choice->route != ROUTE_STAGE : choice->route == ROUTE_DIRECT;
    plan->roles[SEND].peers = plan->roles[RECV].peers = NULL;
    free(ranks);
    if (status == STATUS_OK && choice->route == (coll->direct ? ROUTE_DIRECT : ROUTE_STAGE))
        route_taken(choice, call->comm, 0);
    if (coll->account && call->pattern == PATTERN_REDUCE_LOCAL)
        coll->account->grounds = (struct grounds){{"MPI_Reduce_local is left to the MPI"}, 0};
    choice->account = NULL;
    return status;
}

static void take_sides(struct collective *call, const struct plan *plan)
{
    call->send = plan->sides[plan->aliased ? RECV : SEND];
    call->recv = plan->sides[RECV];
}

/* A Fortran binding frees its array of converted datatypes once the call returns, and Open MPI reads it later. */
static enum status redirect(struct coll_request *coll, struct plan *plan, struct collective *call)
{
    for (int i = 0; i < SIDES; i++) {
        struct stage *stage = &coll->stages[i];
        bool cut_by_extent = call->pattern == PATTERN_ALLGATHER && plan->sides[i].counts.width;
        /* MPICH's scatter itself sends packed data, which only a packed buffer is sure to take. */
        if (i == SEND || call->pattern != PATTERN_SCATTER)
            plan->roles[i].exact |= mirror_needed(stage->blocks.items, stage->blocks.count, cut_by_extent);
        plan->roles[i].receives = plan->roles[i].flow & FLOW_OUT;
        enum status status = coll->direct ? STATUS_OK : stage_redirect(stage, &plan->roles[i], &plan->sides[i]);
        if (status == STATUS_OK && call->form != FORM_BLOCKING && plan->roles[i].blocks > 0 && plan->sides[i].types &&
            !stage->types)
            status = stage_keep_types(stage, plan->roles[i].blocks, &plan->sides[i]);
        if (status != STATUS_OK)
            return status;
    }
    take_sides(call, plan);
    struct stage *result = &coll->stages[RECV];
    if (plan->result_count >= 0 && result->blocks.count > 0)
        result->upload_limit = (size_t)plan->result_count * result->blocks.items->element.size;
    return STATUS_OK;
}

/* The MPI reads its input when it likes, so that has to be there before the call. */
static int prepare_input(struct coll_request *coll)
{
    enum status status = STATUS_OK;
    for (int i = 0; i < SIDES && status == STATUS_OK; i++)
        status = coll->direct ? bounce_await(&coll->stages[i].bounce) : stage_download(&coll->stages[i]);
    return error_raise(coll->comm, status);
}

static int start(void *owner)
{
    struct coll_request *coll = owner;
    account_restart(coll->account);
    for (int i = 0; i < SIDES; i++)
        bounce_restart(&coll->stages[i].bounce);
    return prepare_input(coll);
}

static bool deliver(void *owner, int rc, enum status *status)
{
    struct coll_request *coll = owner;
    bool delivered = rc != MPI_SUCCESS || coll->direct || stage_upload_step(&coll->stages[RECV], status);
    if (delivered)
        account_complete(coll->account);
    return delivered;
}

static int raise_failure(void *owner, enum status status)
{
    return error_raise(((struct coll_request *)owner)->comm, status);
}

static void destroy(void *owner)
{
    struct coll_request *coll = owner;
    close_stages(coll);
    handle_unref_comm(coll->comm);
    free(coll);
}

static const struct request_kind collective_kind = {
    .start = start, .deliver = deliver, .raise = raise_failure, .destroy = destroy};

static int run_blocking(struct coll_request *coll, const struct collective *call, struct plan *plan)
{
    coll->stages[SEND].bounce.followed = coll->stages[RECV].bounce.followed =
        bounce_is_small(&coll->stages[RECV].bounce);
    int rc = prepare_input(coll);
    if (rc == MPI_SUCCESS && !coll->direct)
        bounce_expect(&coll->stages[RECV].bounce);
    if (rc == MPI_SUCCESS) {
        rc = call->invoke(call);
        plan->fate = rc == MPI_SUCCESS ? FATE_DONE : FATE_UNKNOWN;
    }
    return rc != MPI_SUCCESS || coll->direct ? rc : error_raise(coll->comm, stage_upload(&coll->stages[RECV]));
}

/* On success the request takes the stages over, and `coll` is left empty. */
static int run_with_request(struct coll_request *coll, const struct collective *call)
{
    struct request *request = NULL;
    struct coll_request *kept = malloc(sizeof *kept);
    enum status status = kept ? request_reserve(&request) : status_no_memory("a request");
    if (status == STATUS_OK && (status = handle_ref_comm(coll->comm)) != STATUS_OK)
        request_abandon(request);
    if (status != STATUS_OK) {
        free(kept);
        return error_raise(coll->comm, status);
    }

    *kept = *coll;
    *coll = (struct coll_request){0};
    /* A persistent call is started later, but MPICH 4.0 reads some of the input already now. */
    int rc = prepare_input(kept);
    if (rc == MPI_SUCCESS)
        rc = call->invoke(call);
    if (call->form == FORM_PERSISTENT)
        account_complete(kept->account);
    if (rc == MPI_SUCCESS) {
        request_adopt(request, &collective_kind, kept, call->form == FORM_PERSISTENT, call->request);
    } else {
        request_abandon(request);
        destroy(kept);
    }
    return rc;
}

static int run_on_device(const struct collective *call, struct plan *plan, const bool on_device[SIDES],
                         struct route_choice *choice)
{
    struct coll_request coll = {.comm = call->pattern == PATTERN_REDUCE_LOCAL ? MPI_COMM_NULL : call->comm};
    struct collective staged = *call;
    plan->fate = FATE_NOT_CALLED;
    enum status status = open_stages(&coll, call, plan, on_device, choice);
    if (status == STATUS_OK)
        status = redirect(&coll, plan, &staged);
    int rc = error_raise(coll.comm, status);
    if (rc == MPI_SUCCESS && call->form == FORM_BLOCKING)
        UNDO_IF_THROWN(close_stages, &coll, rc = run_blocking(&coll, &staged, plan));
    else if (rc == MPI_SUCCESS)
        rc = run_with_request(&coll, &staged);
    close_stages(&coll);
    return rc;
}

/* An MPI that goes by the kind of memory asks about a buffer's address, even if this rank has no bytes there. */
static bool hide_if_unused(struct plan *plan, int index)
{
    static max_align_t on_host[SIDES];
    struct side *side = &plan->sides[index];
    if (!side->buffer || side->buffer == MPI_IN_PLACE || !plan_has_no_data(plan, index) || route_forces_direct() ||
        !pointer_on_device(side->buffer))
        return false;
    side->buffer = &on_host[index];
    return true;
}

int collective_through_mpi(const struct collective *call, struct plan *plan, struct route_choice *choice)
{
    bool on_device[SIDES], hidden = false;
    if (!pointer_devices_possible())
        return call->invoke(call);
    for (int i = 0; i < SIDES; i++) {
        on_device[i] = plan->on_device[i] && !(call->form == FORM_BLOCKING &&
                                               as_is_side(&plan->sides[i], plan->roles[i].blocks, choice->account));
        hidden |= !on_device[i] && hide_if_unused(plan, i);
    }
    if (on_device[SEND] || on_device[RECV])
        return run_on_device(call, plan, on_device, choice);
    if (!hidden)
        return call->invoke(call);
    struct collective on_host = *call;
    take_sides(&on_host, plan);
    return on_host.invoke(&on_host);
}

int collective_examine(const struct collective *call)
{
    struct plan plan;
    plan_make(call, &plan);
    struct route_choice choice = {.facts.operation = plan.operation, .account = account_open()};
    int rc;
    UNDO_IF_THROWN(route_close_account, &choice, rc = collective_through_mpi(call, &plan, &choice));
    route_close_account(&choice);
    return rc;
}
