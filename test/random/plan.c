#include "random/plan.h"

#include "support/mpi_random_type.h"

enum { FLOOD_EVERY = 1024, FLOOD_FIRST = 7, FLOOD_MESSAGES = 28, PAUSES_MAX = ROUND_MESSAGES };

struct planner {
    struct plan *plan;
    struct choices choices;
    int ranks, sent, barrier_at, pauses;
    bool threaded, cancels, pipelines, racy_any_tag;
    int racy_channel;
};

static size_t choose_bytes(struct choices *choices)
{
    static const struct {
        int per_mille, low, high;
    } classes[] = {{200, 0, 0},
                   {550, 1, 256},
                   {215, 257, 12 << 10},
                   {28, 12 << 10, 140 << 10},
                   {6, 250 << 10, 800 << 10},
                   {1, 3000 << 10, 4200 << 10}};
    int class = 0;
    for (int left = choose(choices, 1, 1000); (left -= classes[class].per_mille) > 0;)
        class += 1;
    int bytes = choose(choices, classes[class].low, classes[class].high);
    if (bytes > 8 && one_in(choices, 8))
        return ((size_t)1 << (31 - __builtin_clz((unsigned)bytes))) + (size_t)choose(choices, 0, 2) - 1;
    return (size_t)(one_in(choices, 2) ? bytes : (bytes + 63) / 64 * 64);
}

static void choose_message(struct planner *planner, int index, int channels)
{
    struct choices *choices = &planner->choices;
    struct message *message = &planner->plan->messages[index];
    int last = planner->ranks - 1, from = choose(choices, 0, last);
    *message = (struct message){.from = from, .tag = choose(choices, 0, TAGS - 1), .bytes = choose_bytes(choices)};
    message->to = one_in(choices, 20) ? from : (from + choose(choices, 1, last)) % planner->ranks;
    do
        message->channel = choose(choices, 0, CHANNELS - 1);
    while (!(channels >> message->channel & 1));
    if (message->channel == ON_INTER && (message->from + message->to) % 2 == 0)
        message->channel = ON_DUPLICATE;
    if (index > 0 && one_in(choices, 4))
        *message = planner->plan->messages[choose(choices, 0, index - 1)];
    if (planner->plan->flood && index < FLOOD_MESSAGES)
        *message = (struct message){.to = 1, .tag = message->tag, .bytes = (size_t)choose(choices, 2800, 4000) << 10};
    else if (planner->plan->flood)
        message->bytes %= 400 << 10;
    else if (planner->pipelines && one_in(choices, 6))
        message->bytes = (size_t)choose(choices, 4 << 20, 5 << 20);
    else if (planner->pipelines && one_in(choices, 6))
        message->bytes = (size_t)choose(choices, 512 << 10, 640 << 10);
    if ((message->racy = (int)message->channel == planner->racy_channel))
        message->bytes %= RACY_BYTES_MAX;
    if (planner->pipelines && message->bytes == 0 && message->tag > 0)
        message->bytes = message->channel != ON_FRESH || index < ROUND_MESSAGES / 2;
    message->seed = choices->seed;
}

static int add_step(struct planner *planner, enum action action, int rank, int message)
{
    struct plan *plan = planner->plan;
    EXPECT(plan->step_count < ROUND_STEPS);
    plan->steps[++plan->step_count] = (struct step){action, rank, message};
    return plan->step_count;
}

/* Whether a receive posted now with these wildcards is sure to get this message, or in a race one sent no later. */
static bool would_match(const struct planner *planner, int index, bool any_source, bool any_tag)
{
    const struct message *messages = planner->plan->messages, *own = &messages[index];
    for (int i = 0; i < ROUND_MESSAGES; i++) {
        const struct message *rival = &messages[i];
        if (i == index || rival->posted_at || rival->to != own->to || rival->channel != own->channel ||
            (!any_tag && rival->tag != own->tag))
            continue;
        if (rival->from == own->from || own->racy ? i < index : any_source)
            return false;
    }
    return true;
}

static bool may_post(const struct planner *planner, int index)
{
    bool racy = planner->plan->messages[index].racy;
    return would_match(planner, index, racy, racy && planner->racy_any_tag);
}

static void add_post(struct planner *planner, int index)
{
    static const enum form forms[] = {FORM_NONBLOCKING, FORM_NONBLOCKING, FORM_NONBLOCKING, FORM_PERSISTENT,
                                      FORM_PERSISTENT,  FORM_CANCELLED,   FORM_BLOCKING,    FORM_BLOCKING};
    struct choices *choices = &planner->choices;
    struct message *message = &planner->plan->messages[index];
    bool shared = planner->threaded && message->channel == ON_WORLD;
    message->any_tag = message->racy ? planner->racy_any_tag
                                     : !shared && one_in(choices, 2) && would_match(planner, index, false, true);
    message->any_source = message->racy || (one_in(choices, 2) && would_match(planner, index, true, message->any_tag));
    message->receive_form = forms[choose(choices, 0, message->sent_at ? 7 : 5)];
    if (message->sent_at && one_in(choices, 3))
        message->probe = message->receive_form <= FORM_BLOCKING && one_in(choices, 2) ? PROBE_MATCHED : PROBE_PLAIN;

    /* Only the end of a short synchronous send proves that a freed receive has its data. */
    if (!message->racy && message->bytes <= 128 && !message->sent_at && one_in(choices, 16))
        message->receive_form = FORM_FREED;
    message->receive_ended = message->receive_form == FORM_BLOCKING || message->receive_form == FORM_FREED;
    message->posted_at = add_step(planner, DO_POST, message->to, index);
}

/* MPICH's ch3 device may cancel an earlier message with the same envelope in its place. */
static bool has_own_envelope(const struct plan *plan, const struct message *message)
{
    for (const struct message *other = plan->messages; other < message; other++)
        if (message_same_envelope(other, message))
            return false;
    return true;
}

static void add_send(struct planner *planner, int index)
{
    static const enum form forms[] = {FORM_NONBLOCKING, FORM_NONBLOCKING, FORM_NONBLOCKING, FORM_PERSISTENT,
                                      FORM_PERSISTENT,  FORM_FREED,       FORM_BLOCKING,    FORM_BLOCKING};
    struct choices *choices = &planner->choices;
    struct message *message = &planner->plan->messages[index];
    bool held_back = planner->plan->flood && index < FLOOD_MESSAGES;
    bool may_block = !message->racy && !held_back &&
                     (message->posted_at || (message->from != message->to && may_post(planner, index)));
    message->send_form = forms[choose(choices, 0, may_block ? 7 : 5)];
    message->mode = one_in(choices, 6) ? MODE_SYNCHRONOUS : MODE_STANDARD;

    /* Open MPI sends wrong bytes when a large buffered persistent send is restarted. */
    if (message->bytes <= 64 << 10 && message->send_form != FORM_PERSISTENT && one_in(choices, 8))
        message->mode = MODE_BUFFERED;
    if (!message->racy && message->posted_at && message->posted_at < planner->barrier_at && one_in(choices, 3))
        message->mode = MODE_READY;

    /* A send that is not cancelled must complete without its receive. */
    if (planner->cancels && message->mode == MODE_STANDARD && message->send_form == FORM_NONBLOCKING &&
        message->bytes <= 256 && message->from != message->to && !message->racy &&
        has_own_envelope(planner->plan, message))
        message->send_form = FORM_CANCELLED;
    if (message->receive_form == FORM_FREED)
        message->mode = MODE_SYNCHRONOUS, message->send_form = FORM_NONBLOCKING;
    message->send_ended = message->send_form == FORM_BLOCKING || message->send_form == FORM_FREED;
    message->sent_at = add_step(planner, DO_SEND, message->from, index);
    if (message->send_form == FORM_BLOCKING && !message->posted_at)
        add_post(planner, index);
}

static void add_pause(struct planner *planner)
{
    struct choices *choices = &planner->choices;
    enum action action = one_in(choices, 2) ? DO_POLL : (enum action)choose(choices, DO_NAP, DO_COLLECTIVE);
    int step = add_step(planner, action, action >= DO_BARRIER ? -1 : choose(choices, 0, planner->ranks - 1),
                        choose(choices, 0, ROUND_MESSAGES - 1));
    if (action == DO_BARRIER)
        planner->barrier_at = step;
    planner->pauses++;
}

static void add_ends(struct planner *planner, int index, bool send, bool receive)
{
    struct message *message = &planner->plan->messages[index];
    if (receive && !message->receive_ended)
        message->receive_ended = add_step(planner, DO_END_RECEIVE, message->to, index);
    if (send && !message->send_ended)
        message->send_ended = add_step(planner, DO_END_SEND, message->from, index);
}

static bool all_begun(const struct planner *planner)
{
    for (int i = ROUND_MESSAGES - 1; i >= 0; i--)
        if (!planner->plan->messages[i].sent_at || !planner->plan->messages[i].posted_at)
            return false;
    return true;
}

void plan_round(struct plan *plan, uint64_t round, struct plan_options options)
{
    struct planner planner = {plan,
                              {.seed = round * 0x2545f4914f6cdd1dU},
                              options.ranks,
                              .threaded = options.threaded,
                              .cancels = options.cancels,
                              .pipelines = options.pipelines};
    struct choices *choices = &planner.choices;
    plan->flood = round % FLOOD_EVERY == FLOOD_FIRST;
    planner.racy_channel = one_in(choices, 3) ? choose(choices, ON_DUPLICATE, CHANNELS - 1) : -1;
    planner.racy_any_tag = one_in(choices, 2);
    int channels = 1 << choose(choices, 0, CHANNELS - 1);
    channels |= 1 << choose(choices, 0, CHANNELS - 1);
    plan->step_count = 0;
    for (int i = 0; i < ROUND_MESSAGES; i++)
        choose_message(&planner, i, channels);
    while (plan->flood && planner.sent < FLOOD_MESSAGES)
        add_send(&planner, planner.sent++);

    /* Rounds differ in whether senders or receivers run ahead, and in how much is left pending. */
    int send_odds = choose(choices, 2, 16), end_odds = choose(choices, 1, 8);
    while (!all_begun(&planner)) {
        int index = choose(choices, 0, ROUND_MESSAGES - 1);
        const struct message *message = &plan->messages[index];
        if (planner.sent < ROUND_MESSAGES && one_in(choices, send_odds))
            add_send(&planner, planner.sent++);
        else if (!message->posted_at && may_post(&planner, index))
            add_post(&planner, index);
        else if (message->sent_at && message->posted_at && one_in(choices, end_odds))
            add_ends(&planner, index, !message->racy && one_in(choices, 2), one_in(choices, 2));
        else if (planner.pauses < PAUSES_MAX && one_in(choices, 100))
            add_pause(&planner);
    }
    plan->all_begun_at = plan->step_count;
    for (int i = 0, first = choose(choices, 0, ROUND_MESSAGES - 1); i < ROUND_MESSAGES; i++)
        add_ends(&planner, (first + i * 37) % ROUND_MESSAGES, true, true);
}
