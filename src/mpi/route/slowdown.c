#include "mpi/route/slowdown.h"

#include <string.h>

#include "base/job.h"
#include "base/settings.h"
#include "base/tuning.h"
#include "cuda/submission.h"
#include "node/grant.h"
#include "node/node.h"
#include "node/node_send.h"
#include "node/sharing.h"

static bool ranks_are_unknown;

void slowdown_note_unknown_ranks(void)
{
    ranks_are_unknown = true;
}

/*
 * Whether a faster route that the facts have ruled out would pass its test with these instead. They do not tell whether
 * a speculative one would be faster.
 */
static bool would_open_a_route(const struct route_choice *choice, const struct route_facts *instead)
{
    for (enum route route = 0; route < choice->route; route++)
        if (route != ROUTE_SPECULATIVE && route_table[route].test(&choice->facts) && !route_table[route].test(instead))
            return true;
    return false;
}

static bool is_held_to_staging(const struct route_choice *choice)
{
    struct route_facts instead = choice->facts;
    instead.setting = ROUTE_SETTING_AUTO;
    return choice->facts.setting == ROUTE_SETTING_STAGE && !settings_get()->check &&
           would_open_a_route(choice, &instead);
}

static bool would_go_direct_if_believed(const struct route_choice *choice)
{
    struct route_facts instead = choice->facts;
    instead.cuda_aware = true;
    return would_open_a_route(choice, &instead);
}

static bool has_wrong_memory(const struct route_choice *choice)
{
    struct route_facts instead = choice->facts;
    instead.memory = MEMORY_DEVICE;
    return choice->facts.bytes > MANAGED_AS_IS_MAX && would_open_a_route(choice, &instead);
}

static bool has_wrong_operator(const struct route_choice *choice)
{
    struct route_facts instead = choice->facts;
    instead.user_operator = instead.foreign_type = false;
    return choice->facts.user_operator && !choice->facts.sharing_unknown && would_open_a_route(choice, &instead);
}

/* Files, partitions and the local buffers of one-sided operations are staged whoever the peers are. */
static bool is_staged_for_want_of_peers(const struct route_choice *choice)
{
    const struct route_facts *facts = &choice->facts;
    return choice->route == ROUTE_STAGE && !facts->on_node && facts->setting != ROUTE_SETTING_DIRECT &&
           (facts->operation != OPERATION_OTHER || facts->makes_window);
}

/* A CUDA-aware MPI gets no pipelines. */
static bool suits_pipeline_or_hierarchy(const struct route_facts *facts)
{
    if (facts->operation == OPERATION_SEND || facts->operation == OPERATION_RECEIVE)
        return facts->bytes >= PIPELINE_MIN && !facts->buffered && !route_prefers_direct();
    return facts->operation != OPERATION_OTHER && facts->bytes >= HIERARCHY_MIN;
}

static bool may_have_neighbours(void)
{
    static atomic_int local_size = -1;
    if (local_size < 0)
        local_size = job_local_size();
    return local_size != 1;
}

static bool was_refused(const struct route_choice *choice, enum route route, const char *why)
{
    return choice->refusals[route] && strcmp(choice->refusals[route], why) == 0;
}

static unsigned bit_if(bool condition, enum slowdown slowdown)
{
    return condition ? 1U << slowdown : 0;
}

unsigned slowdowns_of_choice(const struct route_choice *choice, bool doubted)
{
    bool alone = is_staged_for_want_of_peers(choice), large = suits_pipeline_or_hierarchy(&choice->facts);
    return bit_if(alone && !settings_get()->ipc && (may_have_neighbours() || large), SLOW_IPC_OFF) |
           bit_if(alone && node_is_cut_off(), SLOW_NO_TRANSPORT) |
           bit_if(alone && large && ranks_are_unknown, SLOW_UNKNOWN_RANKS) |
           bit_if(is_held_to_staging(choice), SLOW_ROUTE_STAGE) |
           bit_if(doubted && would_go_direct_if_believed(choice), SLOW_UNCONFIRMED_MPI) |
           bit_if(has_wrong_memory(choice), SLOW_MEMORY_KIND) | bit_if(has_wrong_operator(choice), SLOW_USER_OPERATOR) |
           bit_if(was_refused(choice, ROUTE_PULL, NODE_SEND_NOT_YET_MAPPED) && grant_sees_short_lives(),
                  SLOW_SHORT_LIVED) |
           bit_if(was_refused(choice, ROUTE_SLOT, ROUTE_EMPTY_AHEAD), SLOW_EMPTY_MESSAGES);
}

unsigned slowdowns_of_pipeline(void)
{
    return 1U << SLOW_UNKNOWN_RANKS | bit_if(!may_have_neighbours(), SLOW_IPC_OFF);
}

unsigned slowdowns_of_send(const struct route_facts *facts, MPI_Comm comm, int peer)
{
    static _Thread_local struct run {
        MPI_Comm comm;
        int peer, length;
        uint64_t submissions;
    } run;
    if (facts->operation != OPERATION_SEND)
        return 0;
    uint64_t submissions = submissions_begun();
    if (comm != run.comm || peer != run.peer || submissions != run.submissions)
        run = (struct run){comm, peer, 0, submissions};
    run.length = facts->bytes > ADVICE_SMALL_MESSAGE_MAX ? 0 : run.length + (run.length < ADVICE_SMALL_MESSAGE_RUN);
    return bit_if(run.length == ADVICE_SMALL_MESSAGE_RUN, SLOW_SMALL_MESSAGES);
}

unsigned slowdowns_on_node(enum report_route route)
{
    return bit_if(sharing_surely_time_sliced(), SLOW_TIME_SLICED) |
           bit_if(route == REPORT_SHARED && sharing_fails_to_map() && sharing_hides_gpus(), SLOW_HIDDEN_GPUS);
}
