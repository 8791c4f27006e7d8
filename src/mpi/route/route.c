#include "mpi/route/route.h"

#include "base/assertion.h"
#include "base/job.h"
#include "base/message.h"
#include "base/settings.h"
#include "mpi/route/evidence.h"
#include "mpi/route/reach.h"
#include "mpi/route/route_log.h"
#include "mpi/route/slowdown.h"
#include "real.h"

bool route_direct_preferred;

static bool cuda_aware, claims_cuda, mixes_memory;

/* Why the MPI's claim of CUDA support is not believed, until the user has been told; else NULL. */
static const char *_Atomic doubt;

static void log_decision(const char *reason)
{
    int setting = settings_get()->route;
    const char *which =
        settings_get()->ipc ? "device buffers that the same-node transport does not carry" : "device buffers";
    if (setting == ROUTE_SETTING_DIRECT)
        message_log(LOG_INFO, "device buffers go direct, as GPUFERRY_ROUTE says (%s)", reason);
    else if (setting == ROUTE_SETTING_STAGE)
        message_log(LOG_INFO, "%s are staged, %s (%s)", which,
                    settings_get()->check ? "for the race check" : "as GPUFERRY_ROUTE says", reason);
    else
        message_log(LOG_INFO, "%s %s: %s", which, cuda_aware ? "go direct where the MPI does well" : "are staged",
                    reason);
}

void route_start(void)
{
    struct evidence evidence = {.reason = "the MPI library was not found"};
    struct object library;
    if (object_at((const void *)real.Init, &library))
        evidence = evidence_gather(&library);
    cuda_aware = evidence.cuda_aware;
    claims_cuda = evidence.claims_cuda;
    mixes_memory = cuda_aware && evidence_of_mixing();
    route_direct_preferred = route_forces_direct() || (settings_get()->route == ROUTE_SETTING_AUTO && cuda_aware);
    if (cuda_aware && route_prefers_direct())
        reach_start();
    doubt = claims_cuda && settings_get()->route == ROUTE_SETTING_AUTO ? evidence.reason : NULL;
    log_decision(evidence.reason);
    accounting_start();
}

bool route_takes_moves(void)
{
    return route_prefers_direct() && mixes_memory;
}

bool route_mpi_knows_cuda(void)
{
    return cuda_aware || claims_cuda || route_forces_direct();
}

bool route_forces_direct(void)
{
    return settings_get()->route == ROUTE_SETTING_DIRECT;
}

static enum route choose_from(struct route_choice *choice, enum route route)
{
    while (choice->refusals[route] || route_table[route].test(&choice->facts))
        route++;
    return choice->route = route;
}

enum route route_choose(struct route_choice *choice, const struct buffer *buffer)
{
    struct route_facts *facts = &choice->facts;
    const struct settings *settings = settings_get();
    facts->setting = settings->route;
    facts->checked = settings->check;
    facts->cuda_aware = cuda_aware;
    facts->mixes_memory = mixes_memory;
    facts->bytes = buffer->bytes;
    facts->memory = buffer->memory.kind;
    facts->reach = REACH_OK;
    facts->one_place = buffer->place == BUFFER_DEVICE;
    facts->contiguous = buffer->contiguous != NULL;
    facts->sender_time_sliced = buffer->cuda && cuda_time_sliced(buffer->cuda);
    if (!facts->peer_has_gpu)
        facts->time_sliced = facts->sender_time_sliced;

    reach_prepare(buffer);
    enum route route = choose_from(choice, 0);
    if (route_table[route].reported != REPORT_DIRECT || facts->setting != ROUTE_SETTING_AUTO)
        return route;

    /* This asks the driver, so it waits until nothing else stands in the way. */
    if ((facts->reach = reach_of(buffer)) != REACH_OK)
        return choose_from(choice, route);
    reach_note(buffer->cuda);
    return route;
}

enum route route_refuse(struct route_choice *choice, const char *why)
{
    ASSERT(choice->route != ROUTE_STAGE);
    choice->refusals[choice->route] = why;
    return choose_from(choice, choice->route);
}

const char *route_why_not(const struct route_choice *choice, enum route route)
{
    const char *reason = choice->refusals[route] ? choice->refusals[route] : route_table[route].test(&choice->facts);
    return reason ? reason : "";
}

/* If the launcher does not tell, a job is taken to span nodes. */
static bool spans_nodes(void)
{
    int initialized = 0, size = 0;
    PMPI_Initialized(&initialized);
    return !initialized || PMPI_Comm_size(MPI_COMM_WORLD, &size) != MPI_SUCCESS || size > job_local_size();
}

static void tell_of_doubt(const struct route_choice *choice)
{
    struct route_facts believed = choice->facts;
    believed.cuda_aware = true;
    const char *reason = route_table[ROUTE_DIRECT].test(&believed) ? NULL : atomic_exchange(&doubt, NULL);
    if (reason && spans_nodes())
        message_warn_once("unconfirmed CUDA support",
                          "device data goes between nodes through host memory, though the MPI claims CUDA support: %s. "
                          "If the program runs on this MPI without gpuferry, GPUFERRY_ROUTE=direct may be faster. "
                          "GPUFERRY_ROUTE=stage goes on without this warning.",
                          reason);
}

static void tell_account(const struct route_choice *choice, MPI_Comm comm, int peer)
{
    struct grounds *grounds = &choice->account->grounds;
    for (enum route route = 0; route < choice->route; route++)
        grounds_add_reason(grounds, route_why_not(choice, route));
    bool doubted = claims_cuda && !cuda_aware && choice->facts.setting == ROUTE_SETTING_AUTO && spans_nodes();
    grounds->slowdowns |= slowdowns_of_choice(choice, doubted) | slowdowns_of_send(&choice->facts, comm, peer);
}

void route_taken(const struct route_choice *choice, MPI_Comm comm, int peer)
{
    if (choice->route >= ROUTE_SPECULATIVE && atomic_load_explicit(&doubt, memory_order_relaxed))
        tell_of_doubt(choice);
    if (settings_get()->log >= LOG_INFO)
        route_log(choice, comm, peer);
    if (choice->account)
        tell_account(choice, comm, peer);
}
