#include "fault/inject.h"

#include <errno.h>
#include <execinfo.h>
#include <fnmatch.h>
#include <inttypes.h>

#include "base/table.h"
#include "fault/imports.h"
#include "support/device.h"

enum family { NO_FAMILY, DRIVER, LIBC };
enum { FRAMES_MAX = 64 };

struct count {
    uint64_t key;
    int value;
    UT_hash_handle hh;
};

static struct count *tried, *turns;
static FILE *journal_file;
static int turns_max, releases_refused, unregistrations_refused;

static struct {
    const char *label;
    bool lasting, live;
    enum family fired;
} run;

static int count_up(struct count **table, uint64_t key)
{
    struct count *count;
    HASH_FIND(hh, *table, &key, sizeof key, count);
    if (!count) {
        EXPECT((count = calloc(1, sizeof *count)));
        count->key = key;
        HASH_ADD(hh, *table, key, sizeof key, count);
    }
    return ++count->value;
}

static uint64_t name_the_stack(void)
{
    void *frames[FRAMES_MAX];
    uint64_t name = table_mix(table_hash(run.label, strlen(run.label)), run.lasting);
    for (int i = 0, count = backtrace(frames, FRAMES_MAX); i < count; i++)
        if (imports_place(frames[i]))
            name = table_mix(name, imports_place(frames[i]));
    return name;
}

static bool fails(enum family family, const char *function)
{
    if (!run.live || run.fired)
        return run.live && run.lasting && run.fired == family;
    uint64_t stack = name_the_stack();
    int turn = count_up(&turns, stack);
    uint64_t key = table_mix(stack, (uint64_t)turn);
    if (turn > turns_max || count_up(&tried, key) > 1)
        return false;
    fprintf(journal_file, "%016" PRIx64 " %s %s %s\n", key, function, run.lasting ? "lasting" : "once", run.label);
    fflush(journal_file);
    run.fired = family;
    return true;
}

bool inject_fails(const char *function)
{
    int saved_errno = errno;
    bool failed = fails(LIBC, function);
    errno = failed ? ENOMEM : saved_errno;
    return failed;
}

static int judge_driver_call(const char *function, const void *caller)
{
    if (!imports_place(caller) || !fails(DRIVER, function))
        return CUDA_SUCCESS;
    releases_refused += fnmatch("*@(Free|Unregister|Close|Destroy)*", function, FNM_EXTMATCH) == 0;
    unregistrations_refused += fnmatch("cuMemHostUnregister*", function, 0) == 0;
    return CUDA_ERROR_UNKNOWN;
}

void inject_start(const char *journal, int depth)
{
    char line[256];
    EXPECT((journal_file = fopen(journal, "a+e")));
    while (fgets(line, sizeof line, journal_file))
        count_up(&tried, strtoull(line, NULL, 16));
    turns_max = depth;
    backtrace(&(void *){NULL}, 1); /* its first use loads a library */
    simcuda_judge(judge_driver_call);
}

void inject_begin_run(const char *label, bool lasting)
{
    for (struct count *count = turns; count; count = count->hh.next)
        count->value = 0;
    run.label = label;
    run.lasting = lasting;
    run.fired = NO_FAMILY;
}

void inject_resume(void)
{
    run.live = true;
}

void inject_pause(void)
{
    /* A driver that has failed for good runs nothing more. This one recovers, so its queues are emptied now. */
    bool drain = run.live && run.lasting && run.fired == DRIVER;
    run.live = false;
    if (drain)
        OK(cuCtxSynchronize());
}

bool inject_fired(void)
{
    return run.fired != NO_FAMILY;
}

int inject_releases_refused(void)
{
    return releases_refused;
}

int inject_unregistrations_refused(void)
{
    return unregistrations_refused;
}
