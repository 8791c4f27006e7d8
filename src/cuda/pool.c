/*
 * A chunk is one mapping: a slab of equal small blocks, or one large block. Each chunk with a free block is listed
 * under its latest use and its size class, pinned ones first. A chunk with no block in use is idle, and is unmapped,
 * oldest first, when it has been idle for long, when more is idle than the program has shown a use for, or when its
 * share of the pinning cap is wanted. A pinned one stays for as long as the GPU is busy, because unpinning would wait
 * for it. All bookkeeping is outside the mapping, which stays untouched until it is used.
 */
#include "cuda/pool.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdint.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/table.h"
#include "base/tuning.h"
#include "cuda/pin.h"

#define SMALLEST_BLOCK ((size_t)64)
#define SLAB_BYTES ((size_t)256 << 10)

enum {
    SLAB_CLASSES = 10, /* powers of two, up to half of POOL_GUARDED_MIN */
    STEPS = 4,         /* from there, classes to each doubling */
    CLASSES = SLAB_CLASSES + STEPS * 32,
    CLASSES_SEARCHED = 2 * STEPS, /* a large block may be served by a pinned chunk up to four times its size */
    GUARDS_MAX = 4096,            /* a guard splits a mapping in two, and Linux allows a process 65,530 */
};

struct pool_chunk {
    struct pool_chunk *prev, *next;
    struct pool_chunk *idle_prev, *idle_next;
    uint64_t idle_since;
    char *start;
    size_t bytes, guard_bytes; /* the slack, and then a page that faults */
    bool has_slack;
    struct pin pin;
    enum pool_use use;
    unsigned size_class;
    unsigned blocks, free_count;
    uint16_t free[];
};

struct idle_list {
    struct pool_chunk *oldest;
    size_t bytes;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct pool_chunk *available[POOL_USES][CLASSES];
static struct idle_list idle_pinned, idle_pageable;
static size_t busy_bytes, busy_peak;
static unsigned guards;
static atomic_uint busy_smallest; /* of the chunks that are one block */
static atomic_bool gives_slack;

static size_t class_bytes(unsigned size_class)
{
    if (size_class < SLAB_CLASSES)
        return SMALLEST_BLOCK << size_class;
    unsigned step = size_class - SLAB_CLASSES;
    return (POOL_GUARDED_MIN / STEPS * (STEPS + step % STEPS)) << step / STEPS;
}

static unsigned log2_floor(size_t value)
{
    return 63 - (unsigned)__builtin_clzll(value);
}

static unsigned class_for(size_t bytes)
{
    if (bytes <= SMALLEST_BLOCK)
        return 0;
    if (bytes <= POOL_GUARDED_MIN)
        return log2_floor((bytes - 1) / SMALLEST_BLOCK) + 1;
    unsigned doublings = log2_floor((bytes - 1) / POOL_GUARDED_MIN);
    size_t steps = ((bytes - 1) >> doublings) / (POOL_GUARDED_MIN / STEPS) - STEPS + 1;
    return SLAB_CLASSES + doublings * STEPS + (unsigned)steps;
}

static struct idle_list *idle_list_of(const struct pool_chunk *chunk)
{
    return chunk->pin.cuda ? &idle_pinned : &idle_pageable;
}

static void enter_idle(struct pool_chunk *chunk)
{
    struct idle_list *list = idle_list_of(chunk);
    DL_APPEND2(list->oldest, chunk, idle_prev, idle_next);
    list->bytes += chunk->bytes;
    chunk->idle_since = clock_coarse();
}

static void leave_idle(struct idle_list *list, struct pool_chunk *chunk)
{
    /* NOLINTNEXTLINE(clang-analyzer-core.NullDereference): the analyzer loses track of which list holds the chunk */
    DL_DELETE2(list->oldest, chunk, idle_prev, idle_next);
    list->bytes -= chunk->bytes;
}

static void make_available(struct pool_chunk *chunk)
{
    if (chunk->pin.cuda)
        DL_PREPEND(available[chunk->use][chunk->size_class], chunk);
    else
        DL_APPEND(available[chunk->use][chunk->size_class], chunk);
}

/* After mlockall, a mapping that can be accessed is filled at once. */
static void *map_pages(size_t bytes, bool sparse)
{
    void *start = mmap(NULL, bytes, sparse ? PROT_NONE : PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (!sparse || start == MAP_FAILED ||
        (munlock(start, bytes) == 0 && mprotect(start, bytes, PROT_READ | PROT_WRITE) == 0))
        return start;
    munmap(start, bytes);
    return MAP_FAILED;
}

static bool is_unlimited(int resource)
{
    struct rlimit limit;
    return getrlimit(resource, &limit) == 0 && limit.rlim_cur == RLIM_INFINITY;
}

static bool overcommit_is_strict(void)
{
    char mode = 0;
    int file = open("/proc/sys/vm/overcommit_memory", O_RDONLY | O_CLOEXEC);
    if (file < 0)
        return false;
    bool strict = read(file, &mode, 1) == 1 && mode == '2';
    close(file);
    return strict;
}

void pool_expect_overruns(void)
{
    int saved_errno = errno;
    gives_slack = is_unlimited(RLIMIT_AS) && is_unlimited(RLIMIT_DATA) && !overcommit_is_strict();
    errno = saved_errno;
}

bool pool_gives_slack(size_t bytes)
{
    return gives_slack && bytes >= POOL_GUARDED_MIN && bytes <= POOL_SPARSE_MIN;
}

size_t pool_size_for_slack(size_t bytes)
{
    return gives_slack && bytes < POOL_GUARDED_MIN && busy_smallest < POOL_PADDED_MAX ? POOL_GUARDED_MIN : bytes;
}

/* The slack is not to be filled after mlockall, nor written to a core file. */
static bool map_with_slack(struct pool_chunk *chunk, bool sparse)
{
    size_t slack = POOL_SLACK_FACTOR * chunk->bytes;
    slack = slack < POOL_SLACK_MIN ? POOL_SLACK_MIN : slack > POOL_SLACK_MAX ? POOL_SLACK_MAX : slack;
    size_t total = chunk->bytes + slack + chunk->guard_bytes, lockable = sparse ? 0 : chunk->bytes;
    char *start = mmap(NULL, total, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (start == MAP_FAILED)
        return false;
    if (munlock(start + lockable, total - lockable) != 0 ||
        mprotect(start, chunk->bytes + slack, PROT_READ | PROT_WRITE) != 0) {
        munmap(start, total);
        return false;
    }
    madvise(start + chunk->bytes, slack, MADV_DONTDUMP);
    chunk->start = start;
    chunk->guard_bytes += slack;
    return true;
}

static void map_plainly(struct pool_chunk *chunk, bool sparse)
{
    chunk->start = map_pages(chunk->bytes + chunk->guard_bytes, sparse || chunk->bytes > POOL_SPARSE_MIN);
    if (chunk->start != MAP_FAILED && chunk->guard_bytes &&
        mprotect(chunk->start + chunk->bytes, chunk->guard_bytes, PROT_NONE) != 0) {
        munmap(chunk->start + chunk->bytes, chunk->guard_bytes);
        chunk->guard_bytes = 0;
    }
}

static void map_chunk(struct pool_chunk *chunk, bool sparse)
{
    int saved_errno = errno;
    size_t page = (size_t)sysconf(_SC_PAGESIZE);
    chunk->bytes = (chunk->bytes + page - 1) / page * page;
    chunk->guard_bytes = chunk->blocks == 1 && guards < GUARDS_MAX ? page : 0;
    chunk->has_slack = chunk->guard_bytes && pool_gives_slack(chunk->bytes) && map_with_slack(chunk, sparse);
    if (!chunk->has_slack)
        map_plainly(chunk, sparse);
    if (chunk->start != MAP_FAILED && chunk->bytes >= HUGE_PAGE)
        madvise(chunk->start, chunk->bytes, sparse ? MADV_NOHUGEPAGE : MADV_HUGEPAGE);
    errno = saved_errno;
}

static struct pool_chunk *create_chunk(unsigned size_class, bool sparse)
{
    size_t block_bytes = class_bytes(size_class);
    unsigned blocks = size_class < SLAB_CLASSES ? (unsigned)(SLAB_BYTES / block_bytes) : 1;
    struct pool_chunk *chunk = malloc(sizeof *chunk + blocks * sizeof *chunk->free);
    if (!chunk)
        return NULL;
    *chunk = (struct pool_chunk){.bytes = blocks * block_bytes, .size_class = size_class, .blocks = blocks};
    map_chunk(chunk, sparse);
    if (chunk->start == MAP_FAILED) {
        free(chunk);
        return NULL;
    }
    while (blocks > 0)
        chunk->free[chunk->free_count++] = (uint16_t)--blocks;
    guards += chunk->guard_bytes > 0;
    make_available(chunk);
    enter_idle(chunk);
    return chunk;
}

/* False if it has to stay for now. */
static bool evict(struct idle_list *list, struct pool_chunk *chunk)
{
    enum pin_release release = pin_release(&chunk->pin);
    if (release == PIN_BUSY)
        return false;
    leave_idle(list, chunk);
    DL_DELETE(available[chunk->use][chunk->size_class], chunk);
    guards -= chunk->guard_bytes > 0;
    if (release == PIN_RELEASED)
        munmap(chunk->start, chunk->bytes + chunk->guard_bytes);
    free(chunk);
    return true;
}

static void shrink(struct idle_list *list, size_t limit, uint64_t now)
{
    while (list->oldest && (list->bytes > limit || now - list->oldest->idle_since > POOL_IDLE_TIME_MAX) &&
           evict(list, list->oldest))
        continue;
}

static void evict_all(void)
{
    shrink(&idle_pinned, 0, 0);
    shrink(&idle_pageable, 0, 0);
}

static struct pool_chunk *first_available(enum pool_use use, unsigned size_class)
{
    struct pool_chunk *same = available[use][size_class], *other = available[!use][size_class];
    return !other || (same && (same->pin.cuda || !other->pin.cuda)) ? same : other;
}

static struct pool_chunk *find_chunk(enum pool_use use, unsigned size_class, bool sparse)
{
    unsigned last = size_class < SLAB_CLASSES ? size_class : size_class + CLASSES_SEARCHED;
    struct pool_chunk *chunk;
    for (unsigned candidate = size_class; candidate <= last && candidate < CLASSES; candidate++)
        if ((chunk = first_available(use, candidate)) && chunk->pin.cuda)
            return chunk;
    if ((chunk = first_available(use, size_class)) || (chunk = create_chunk(size_class, sparse)))
        return chunk;
    evict_all();
    return create_chunk(size_class, sparse);
}

static void make_room_to_pin(size_t bytes)
{
    size_t room = pin_room();
    if (room < bytes && bytes - room <= idle_pinned.bytes)
        shrink(&idle_pinned, idle_pinned.bytes - (bytes - room), clock_coarse());
}

static void take_block(struct pool_chunk *chunk, enum pool_use use, struct pool_block *block)
{
    if (chunk->free_count == chunk->blocks) {
        leave_idle(idle_list_of(chunk), chunk);
        busy_bytes += chunk->bytes;
        busy_smallest += chunk->size_class == SLAB_CLASSES;
        if (busy_bytes > busy_peak)
            busy_peak = busy_bytes;
    }
    size_t index = chunk->free[--chunk->free_count];
    if (chunk->free_count == 0) {
        DL_DELETE(available[chunk->use][chunk->size_class], chunk);
        chunk->use = use;
    }
    *block = (struct pool_block){chunk->start + index * class_bytes(chunk->size_class), chunk->has_slack, chunk};
}

static enum status take(enum pool_use use, bool sparse, struct cuda_context *cuda, size_t bytes,
                        struct pool_block *block)
{
    *block = (struct pool_block){0};
    pthread_mutex_lock(&lock);
    struct pool_chunk *chunk = bytes <= class_bytes(CLASSES - 1) ? find_chunk(use, class_for(bytes), sparse) : NULL;
    if (!chunk) {
        pthread_mutex_unlock(&lock);
        return status_no_memory("a staging buffer");
    }
    take_block(chunk, use, block);
    if (cuda && !chunk->pin.cuda)
        make_room_to_pin(chunk->bytes);

    /* Pinning a large block is slow, and needs no lock since no other thread can reach its chunk. */
    bool shared = chunk->blocks > 1;
    if (!shared)
        pthread_mutex_unlock(&lock);
    if (cuda)
        pin_ensure(&chunk->pin, cuda, chunk->start, chunk->bytes);
    if (shared)
        pthread_mutex_unlock(&lock);
    return STATUS_OK;
}

enum status pool_take_for(enum pool_use use, struct cuda_context *cuda, size_t bytes, struct pool_block *block)
{
    return take(use, false, cuda, bytes, block);
}

enum status pool_take_sparse(size_t bytes, struct pool_block *block)
{
    return take(POOL_FOR_DOWNLOAD, true, NULL, bytes, block);
}

bool pool_is_past_cap(const struct pool_block *block)
{
    pthread_mutex_lock(&lock);
    bool past = block->chunk && !block->chunk->pin.cuda && pin_passes_cap(block->chunk->bytes);
    pthread_mutex_unlock(&lock);
    return past;
}

static void shrink_to_need(uint64_t now)
{
    size_t limit = 2 * busy_peak + POOL_IDLE_ALLOWANCE;
    shrink(&idle_pinned, limit, now);
    shrink(&idle_pageable, limit < POOL_IDLE_PAGEABLE_MAX ? limit : POOL_IDLE_PAGEABLE_MAX, now);
}

static void retire(struct pool_chunk *chunk)
{
    busy_bytes -= chunk->bytes;
    busy_smallest -= chunk->size_class == SLAB_CLASSES;
    enter_idle(chunk);
    uint64_t now = chunk->idle_since;
    if (!chunk->pin.cuda && chunk->bytes > POOL_IDLE_PAGEABLE_MAX)
        evict(&idle_pageable, chunk);
    shrink_to_need(now);
}

void pool_give(struct pool_block *block)
{
    struct pool_chunk *chunk = block->chunk;
    if (!chunk)
        return;
    pthread_mutex_lock(&lock);
    if (chunk->free_count == 0)
        make_available(chunk);
    chunk->free[chunk->free_count++] =
        (uint16_t)((size_t)(block->data - chunk->start) / class_bytes(chunk->size_class));
    if (chunk->free_count == chunk->blocks)
        retire(chunk);
    pthread_mutex_unlock(&lock);
    *block = (struct pool_block){0};
}

void pool_trim(void)
{
    pthread_mutex_lock(&lock);
    evict_all();
    busy_peak = busy_bytes;
    pthread_mutex_unlock(&lock);
}

void pool_progress(void)
{
    static _Atomic uint64_t due;
    uint64_t now = clock_coarse();
    if (now < atomic_load_explicit(&due, memory_order_relaxed) || pthread_mutex_trylock(&lock) != 0)
        return;
    due = now + POOL_SWEEP_INTERVAL;
    shrink_to_need(now);
    pthread_mutex_unlock(&lock);
}
