#include "mpi/route/route.h"

#include <stdatomic.h>

#include "base/message.h"
#include "base/settings.h"
#include "mpi/route/evidence.h"
#include "real.h"

static bool cuda_aware;

/* The contexts in which the MPI may have made streams: the one current when it started, and the first it was given. */
static struct cuda_context *initial_context;
static struct cuda_context *_Atomic first_context;

static void log_decision(const char *reason)
{
    int setting = settings_get()->route;
    if (setting != ROUTE_SETTING_AUTO)
        message_log(LOG_INFO, "device buffers %s, as GPUFERRY_ROUTE says (%s)",
                    setting == ROUTE_SETTING_DIRECT ? "go direct" : "are staged", reason);
    else
        message_log(LOG_INFO, "device buffers %s: %s", cuda_aware ? "go direct where the MPI does well" : "are staged",
                    reason);
}

void route_start(void)
{
    struct evidence evidence = {false, "the MPI library was not found"};
    struct object library;
    if (object_at((const void *)real.Init, &library))
        evidence = evidence_gather(&library);
    cuda_aware = evidence.cuda_aware;
    if (cuda_aware && settings_get()->route == ROUTE_SETTING_AUTO)
        cuda_of_thread(&initial_context);
    log_decision(evidence.reason);
}

bool route_prefers_direct(void)
{
    int setting = settings_get()->route;
    return setting == ROUTE_SETTING_DIRECT || (setting == ROUTE_SETTING_AUTO && cuda_aware);
}

static bool is_familiar(struct cuda_context *cuda)
{
    struct cuda_context *first = first_context;
    if ((!first || first == cuda) && cuda_is_current(cuda) &&
        (!initial_context || initial_context == cuda || cuda_alive(initial_context)))
        return true;

    static atomic_flag told = ATOMIC_FLAG_INIT;
    if (!atomic_flag_test_and_set(&told))
        message_log(LOG_INFO, "staging buffers outside the CUDA context that the MPI and the thread work in");
    return false;
}

enum route route_choose(enum operation operation, const struct buffer *buffer)
{
    int setting = settings_get()->route;
    struct route_case transfer = {
        .setting = setting,
        .cuda_aware = cuda_aware,
        .operation = operation,
        .memory = buffer->memory.kind,
        .one_place = buffer->place == BUFFER_DEVICE,
        .contiguous = buffer->contiguous != NULL,
        .familiar_context = setting == ROUTE_SETTING_AUTO && cuda_aware && is_familiar(buffer->cuda),
        .mps = buffer->cuda && cuda_identity(buffer->cuda)->mps,
        .bytes = buffer->bytes,
    };
    enum route route = route_rule(&transfer);
    struct cuda_context *none = NULL;
    if (route != ROUTE_STAGE && !first_context)
        atomic_compare_exchange_strong(&first_context, &none, buffer->cuda);
    return route;
}
