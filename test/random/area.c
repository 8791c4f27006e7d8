#include "random/area.h"

#include <pthread.h>

enum { ARENA = 8 << 20, MANAGED_ARENA = 1 << 20, OWN_MAX = 512, NOISE_STARTS = 1 << 20 };

static _Thread_local struct {
    bool device, plain;
    long host_only;
    struct choices choices;
    char *arenas[KIND_COUNT];
    size_t used[KIND_COUNT];
    struct area own[OWN_MAX]; /* allocations that serve one area */
    int own_count;
} the;

static char all_noise[NOISE_MAX + NOISE_STARTS];

static void make_noise(void)
{
    pattern_write(all_noise, 0, sizeof all_noise, 1);
}

const char *noise(uint64_t seed)
{
    return all_noise + choose(&(struct choices){.seed = seed}, 0, NOISE_STARTS);
}

void area_start(bool device, int rank, int thread, int odds)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, make_noise);
    the.device = device;
    if (device) {
        device_start(rank);
        work_start(thread, odds);
    }
}

/* Allocating and freeing may wait for every stream. */
static char *allocate(enum device_kind kind, size_t bytes)
{
    need_begin(STREAM_ALL);
    char *start = device_alloc(kind, bytes);
    need_end(STREAM_ALL);
    return start;
}

static void release(enum device_kind kind, char *start)
{
    need_begin(STREAM_ALL);
    device_free(kind, start);
    need_end(STREAM_ALL);
}

static void drop_arena(enum device_kind kind)
{
    if (the.arenas[kind])
        release(kind, the.arenas[kind]);
    the.arenas[kind] = NULL;
}

void area_reset(uint64_t seed)
{
    the.choices.seed = seed;
    the.plain = false;
    work_reset(seed);
    for (; the.own_count > 0; the.own_count--)
        release(the.own[the.own_count - 1].kind, the.own[the.own_count - 1].start);
    memset(the.used, 0, sizeof the.used);
    if (one_in(&the.choices, 64))
        drop_arena(KIND_DEVICE);
}

void area_stop(void)
{
    area_reset(0);
    for (int kind = 0; kind < KIND_COUNT; kind++)
        drop_arena(kind);
    work_stop();
}

void area_delay_device(long areas)
{
    the.host_only = areas;
}

void area_prefer_device(void)
{
    the.plain = true;
}

static enum device_kind choose_kind(size_t bytes)
{
    static const enum device_kind kinds[] = {KIND_DEVICE,   KIND_DEVICE, KIND_DEVICE,  KIND_DEVICE, KIND_DEVICE,
                                             KIND_PAGEABLE, KIND_PINNED, KIND_MANAGED, KIND_POOL,   KIND_VMM};
    if (!the.device || the.host_only-- > 0)
        return KIND_PAGEABLE;
    enum device_kind kind = one_in(&the.choices, 400) ? KIND_VMM_SEAM : kinds[choose(&the.choices, 0, 9)];
    return the.plain || (kind == KIND_MANAGED && the.used[kind] + bytes > MANAGED_ARENA) ? KIND_DEVICE : kind;
}

struct area area_take(size_t bytes)
{
    enum device_kind kind = choose_kind(bytes);
    struct area area = {.bytes = bytes, .kind = kind};
    if (kind == KIND_VMM_SEAM || the.used[kind] + bytes > ARENA ||
        (kind == KIND_DEVICE && one_in(&the.choices, bytes > 100000 ? 4 : 200))) {
        EXPECT(the.own_count < OWN_MAX);
        area.start = allocate(kind, bytes);
        return the.own[the.own_count++] = area;
    }
    if (!the.arenas[kind])
        the.arenas[kind] = allocate(kind, kind == KIND_MANAGED ? MANAGED_ARENA : ARENA);
    area.start = the.arenas[kind] + the.used[kind];
    the.used[kind] += (bytes + 15) / 16 * 16;
    return area;
}

static void copy_now(const struct area *area, void *to, const void *from)
{
    work_finish(area->work);
    if (area->kind <= KIND_PINNED)
        memcpy(to, from, area->bytes);
    else
        work_copy(to, from, area->bytes);
}

void area_write(struct area *area, const void *contents)
{
    work_finish(area->work);
    if (area->kind <= KIND_PINNED)
        memcpy(area->start, contents, area->bytes);
    else
        area->work = work_fill(area->start, contents, area->bytes);
}

void area_rewrite(struct area *area)
{
    char *contents = area_read(area);
    area_spoil(area);
    area_write(area, contents);
    free(contents);
}

void area_spoil(struct area *area)
{
    copy_now(area, area->start, noise(0));
}

char *area_read(const struct area *area)
{
    char *copy = device_alloc(KIND_PAGEABLE, area->bytes);
    copy_now(area, copy, area->start);
    return copy;
}
