#include "node/slot.h"

#include <pthread.h>
#include <stdlib.h>

#include "base/tuning.h"
#include "cuda/pin.h"
#include "node/bitmap.h"
#include "node/segment.h"

#define UNIT ((size_t)4 << 10)
#define UNITS (SLOT_ARENA / UNIT)
#define GRANULES (SLOT_ARENA / SLOT_GRANULE)

static struct bitmap map = {.lock = PTHREAD_MUTEX_INITIALIZER};

static pthread_mutex_t pin_lock = PTHREAD_MUTEX_INITIALIZER;
static struct pin *pins[LOCAL_RANKS_MAX];
static int peer_granules; /* that have ever been pinned */

static size_t units_for(size_t bytes)
{
    return (bytes + UNIT - 1) / UNIT;
}

/* First fit keeps the traffic in the few granules that are already pinned. */
bool slot_take(size_t bytes, uint64_t *place)
{
    size_t first;
    bool found = bitmap_take(&map, UNITS, units_for(bytes), &first);
    *place = first * UNIT;
    return found;
}

bool slot_valid(uint64_t place, uint64_t bytes)
{
    return place % UNIT == 0 && place <= SLOT_ARENA && bytes <= SLOT_ARENA - place;
}

void slot_give(uint64_t place, size_t bytes)
{
    if (slot_valid(place, bytes))
        bitmap_give(&map, place / UNIT, units_for(bytes));
}

static void pin_granule(int local_rank, size_t granule, struct cuda_context *cuda, size_t wanted)
{
    if (!pins[local_rank] && !(pins[local_rank] = calloc(GRANULES, sizeof(struct pin))))
        return;
    struct pin *pin = &pins[local_rank][granule];
    bool adds = local_rank != segment.self && !pin->cuda;
    if (!adds || wanted >= SLOT_PIECE_MIN || peer_granules < SLOT_GRANULES_FOR_SMALL)
        peer_granules +=
            pin_ensure(pin, cuda, segment.areas[local_rank].slots + granule * SLOT_GRANULE, SLOT_GRANULE) && adds;
}

char *slot_piece(int local_rank, uint64_t place, struct cuda_context *cuda, size_t *bytes)
{
    size_t rest = SLOT_GRANULE - place % SLOT_GRANULE;
    if (cuda) {
        pthread_mutex_lock(&pin_lock);
        pin_granule(local_rank, place / SLOT_GRANULE, cuda, *bytes);
        pthread_mutex_unlock(&pin_lock);
    }
    if (*bytes > rest)
        *bytes = rest;
    return segment.areas[local_rank].slots + place;
}

bool slot_unpin_all(void)
{
    bool all = true;
    for (int local_rank = 0; local_rank < segment.count; local_rank++) {
        for (size_t granule = 0; pins[local_rank] && granule < GRANULES; granule++)
            all &= pin_release(&pins[local_rank][granule]) == PIN_RELEASED;
        free(pins[local_rank]);
        pins[local_rank] = NULL;
    }
    return all;
}
