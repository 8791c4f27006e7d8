/* An export log is a ring in an anonymous file, which readers open through /proc. It is gone when its process is. */
#include "hooks/export_log.h"

#include <fcntl.h>
#include <glob.h>
#include <stdatomic.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/memfd.h"

#define EXPORT_LOG_NAME "gpuferry-exports-1"

enum { RECORDS = 16384, REMEMBERED = 64 };

struct record {
    CUipcMemHandle handle;
    uint64_t base, bytes, id;
};

/* Record n is in place n % RECORDS, and is complete once `count` has passed n. */
struct export_log {
    _Atomic uint64_t count;
    struct record records[RECORDS];
};

struct query {
    const CUipcMemHandle *handle;
    void (*visit)(const CUipcMemHandle *freed, void *data);
    void *data;
};

static struct export_log *create(void)
{
    struct rlimit limit; /* growing a file past it would raise a signal */
    if (getrlimit(RLIMIT_FSIZE, &limit) != 0 || limit.rlim_cur < sizeof(struct export_log))
        return NULL;
    int file = memfd_create(EXPORT_LOG_NAME, MFD_CLOEXEC);
    if (file < 0)
        return NULL;
    void *export_log = ftruncate(file, sizeof(struct export_log)) == 0
                           ? mmap(NULL, sizeof(struct export_log), PROT_READ | PROT_WRITE, MAP_SHARED, file, 0)
                           : MAP_FAILED;
    if (export_log != MAP_FAILED)
        return export_log;
    close(file);
    return NULL;
}

void export_log_add(const CUipcMemHandle *handle, const struct allocation *allocation)
{
    static struct export_log *own;
    if (!own && !(own = create()))
        return;
    uint64_t number = own->count;
    own->records[number % RECORDS] = (struct record){*handle, allocation->base, allocation->bytes, allocation->id};
    own->count = number + 1;
    atomic_thread_fence(memory_order_seq_cst);
}

/* Fails if the writer may have come round to the record's place again. */
static bool read_record(struct export_log *export_log, uint64_t number, struct record *record)
{
    *record = export_log->records[number % RECORDS];
    atomic_thread_fence(memory_order_seq_cst);
    return export_log->count - number < RECORDS;
}

static bool search_export_log(struct export_log *export_log, const struct query *query)
{
    struct record wanted = {0}, earlier;
    bool listed = false;
    for (uint64_t number = export_log->count; number > 0 && read_record(export_log, number - 1, &earlier); number--) {
        if (!listed) {
            wanted = earlier;
            listed = memcmp(&wanted.handle, query->handle, sizeof wanted.handle) == 0;
        } else if (earlier.id != wanted.id && earlier.base < wanted.base + wanted.bytes &&
                   wanted.base < earlier.base + earlier.bytes) {
            query->visit(&earlier.handle, query->data);
        }
    }
    return listed;
}

static bool is_export_log(const char *path)
{
    static const char expected[] = "/memfd:" EXPORT_LOG_NAME " (deleted)";
    char target[sizeof expected];
    return readlink(path, target, sizeof target) == sizeof expected - 1 &&
           memcmp(target, expected, sizeof expected - 1) == 0;
}

static bool search_file(const char *path, const struct query *query)
{
    int file = is_export_log(path) ? open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK) : -1;
    if (file < 0)
        return false;
    struct stat status;
    void *export_log =
        fstat(file, &status) == 0 && status.st_uid == geteuid() && status.st_size == sizeof(struct export_log)
            ? mmap(NULL, sizeof(struct export_log), PROT_READ, MAP_SHARED, file, 0)
            : MAP_FAILED;
    close(file);
    if (export_log == MAP_FAILED)
        return false;
    bool listed = search_export_log(export_log, query);
    munmap(export_log, sizeof(struct export_log));
    return listed;
}

void export_log_each_replaced(const CUipcMemHandle *handle, void (*visit)(const CUipcMemHandle *freed, void *data),
                              void *data)
{
    static char remembered[REMEMBERED][40];
    static size_t finds;
    const struct query query = {handle, visit, data};
    for (size_t i = 0; i < REMEMBERED && i < finds; i++)
        if (search_file(remembered[i], &query))
            return;

    glob_t files;
    if (glob("/proc/[1-9]*/fd/*", GLOB_NOSORT, NULL, &files) != 0)
        return;
    for (size_t i = 0; i < files.gl_pathc; i++) {
        if (search_file(files.gl_pathv[i], &query)) {
            snprintf(remembered[finds++ % REMEMBERED], sizeof *remembered, "%s", files.gl_pathv[i]);
            break;
        }
    }
    globfree(&files);
}
