#include "mpi/rma/rma_follow.h"

#include <pthread.h>
#include <string.h>

#include "base/tuning.h"
#include "mpi/core/call.h"
#include "node/exposure.h"
#include "node/segment.h"

struct note {
    struct progress_op op;
    struct fence fence;
    uint64_t number;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct note notes[WINDOW_FENCES_MAX];

/* Where waiting fails too the context is ruined, as the application's next call to the driver will tell it. */
static bool has_passed(struct fence *fence)
{
    enum status status;
    if (!fence_passed(fence, &status))
        return false;
    fence_wait(fence);
    fence_clear(fence);
    return true;
}

static bool step(struct progress_op *op)
{
    struct note *note = PROGRESS_OWNER(op, struct note, op);
    struct window_area *area = &segment_own_area()->windows;
    if (area->fences_passed != note->number - 1 || !has_passed(&note->fence))
        return false;
    area->fences_passed = note->number;
    return true;
}

/* NULL, or the oldest note if that is in the way. Its work may be long over, with nobody having asked. */
static struct note *publish(struct fence *fence)
{
    struct window_area *area = &segment_own_area()->windows;
    pthread_mutex_lock(&lock);
    struct note *note = &notes[area->fences_noted % WINDOW_FENCES_MAX];
    bool vacant = !note->op.unfinished;
    if (vacant) {
        note->fence = *fence;
        note->number = ++area->fences_noted;
        progress_defer(&note->op, step);
    }
    pthread_mutex_unlock(&lock);
    return vacant ? NULL : note;
}

/* These only ask about what earlier calls have started, and a program may repeat them without end. */
static bool tells_nothing(const char *call)
{
    static const char *const parts[] = {"Test", "_test", "Wait", "_wait", "robe", "Request_", "Parrived"};
    for (size_t i = 0; i < sizeof parts / sizeof *parts; i++)
        if (strstr(call, parts[i]))
            return true;
    return false;
}

static void before_call(const char *name)
{
    struct fence fence = {0};
    if (!segment.count || !segment.directory->exposure_counts[segment.self] || tells_nothing(name))
        return;
    exposure_note_work(&fence);
    for (struct note *oldest; !has_passed(&fence) && (oldest = publish(&fence));)
        progress_poll(&oldest->op);
    progress_hand_over();
}

void rma_follow_start(void)
{
    call_prologue = before_call;
}

void rma_follow_await(int local_rank)
{
    const struct window_area *area = &segment.areas[local_rank].windows;
    for (uint64_t noted = area->fences_noted; area->fences_passed < noted;) {
        progress_turn();
        progress_mpi();
    }
}
