#include "base/report_output.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/utsname.h>
#include <unistd.h>

#include "base/callsite.h"
#include "base/clock.h"
#include "base/json.h"
#include "base/message.h"
#include "base/settings.h"
#include "config.h"

enum { TABLE_SITES_MAX = 5 };

static const char *const route_names[REPORT_ROUTES] = {
    [REPORT_STAGED] = "staged",
    [REPORT_DIRECT] = "direct",
    [REPORT_SHARED] = "shared",
    [REPORT_IPC] = "ipc",
    [REPORT_NODE_COLLECTIVE] = "node_collective",
};

const char *report_route_name(enum report_route route)
{
    return route_names[route];
}

struct identity {
    int rank;
    char name[32]; /* the rank, or "pid1234" for a process that has none */
    struct utsname host;
};

static void print_row(FILE *out, const struct traffic *traffic, const char *name)
{
    fprintf(out, "  %10" PRIu64 " %16" PRIu64 " %6" PRIu64 ".%06" PRIu64 "  %s\n", traffic->calls, traffic->bytes,
            traffic->nanoseconds / SECOND, traffic->nanoseconds % SECOND / MICROSECOND, name);
}

static void print_table(FILE *out, const struct summary *summary, const struct identity *identity)
{
    fprintf(out, "gpuferry[%s%s]: report\n", identity->rank < 0 ? "" : "rank ", identity->name);
    bool moved = false;
    for (int route = 0; route < REPORT_ROUTES; route++) {
        if (!summary->routes[route].calls)
            continue;
        if (!moved)
            fprintf(out, "  %10s %16s %13s\n", "calls", "bytes", "seconds");
        moved = true;
        print_row(out, &summary->routes[route], route_names[route]);
    }
    if (!moved)
        fputs("  no device buffer was passed to MPI\n", out);

    for (int i = 0; i < summary->site_count && i < TABLE_SITES_MAX; i++) {
        char place[512] = "from ";
        callsite_describe(summary->sites[i].address, place + strlen(place), sizeof place - strlen(place));
        print_row(out, &summary->sites[i].traffic, place);
    }
    for (int i = 0; i < summary->repair_count; i++)
        fprintf(out, "  %10" PRIu64 " %30s  repair %s\n", summary->repairs[i].count, "", summary->repairs[i].name);
}

static void print_traffic(struct json *json, const struct traffic *traffic)
{
    json_number(json, "calls", traffic->calls);
    json_number(json, "bytes", traffic->bytes);
    json_number(json, "nanoseconds", traffic->nanoseconds);
}

static void print_json(FILE *out, const struct summary *summary, const struct identity *identity)
{
    struct json json = {.out = out};
    json_open(&json, NULL, '{');
    json_string(&json, "version", PACKAGE_VERSION);
    json_string(&json, "program", program_invocation_name);
    json_string(&json, "host", identity->host.nodename);
    json_number(&json, "pid", (uint64_t)getpid());
    if (identity->rank < 0)
        json_string(&json, "rank", NULL);
    else
        json_number(&json, "rank", (uint64_t)identity->rank);

    json_open(&json, "routes", '{');
    for (int route = 0; route < REPORT_ROUTES; route++) {
        json_open(&json, route_names[route], '{');
        print_traffic(&json, &summary->routes[route]);
        json_close(&json, '}');
    }
    json_close(&json, '}');

    json_open(&json, "repairs", '{');
    for (int i = 0; i < summary->repair_count; i++)
        json_number(&json, summary->repairs[i].name, summary->repairs[i].count);
    json_close(&json, '}');

    json_open(&json, "call_sites", '[');
    for (int i = 0; i < summary->site_count; i++) {
        char place[512];
        callsite_describe(summary->sites[i].address, place, sizeof place);
        json_open(&json, NULL, '{');
        json_string(&json, "site", place);
        print_traffic(&json, &summary->sites[i].traffic);
        json_close(&json, '}');
    }
    json_close(&json, ']');
    json_close(&json, '}');
}

/* Expands %r, %p, %h and %%. Returns whether the result is this process's alone. */
static bool expand(FILE *out, const char *pattern, const struct identity *identity)
{
    bool unique = false;
    for (const char *at = pattern; *at; at++) {
        if (at[0] != '%' || !at[1] || !strchr("rph%", at[1])) {
            fputc(*at, out);
            continue;
        }
        at++;
        unique |= *at == 'r' || *at == 'p';
        if (*at == 'p')
            fprintf(out, "%d", (int)getpid());
        else
            fputs(*at == 'r' ? identity->name : *at == 'h' ? identity->host.nodename : "%", out);
    }
    return unique;
}

static char *file_name(const char *pattern, const char *directory, const struct identity *identity)
{
    char *path = NULL;
    size_t length;
    FILE *out = open_memstream(&path, &length);
    if (!out)
        return NULL;
    if (pattern[0] != '/')
        fprintf(out, "%s/", directory);
    bool unique = expand(out, pattern, identity);

    struct stat file;
    if (fflush(out) == 0) {
        bool slash = path[length - 1] == '/';
        if (slash || (stat(path, &file) == 0 && S_ISDIR(file.st_mode))) {
            fprintf(out, "%sgpuferry.%s.json", slash ? "" : "/", identity->name);
        } else if (!unique) {
            const char *extension = length >= 5 && strcmp(path + length - 5, ".json") == 0 ? ".json" : "";
            fseek(out, (long)(length - strlen(extension)), SEEK_SET);
            fprintf(out, ".%s%s", identity->name, extension);
        }
    }
    fclose(out);
    return path;
}

static bool write_all(int fd, const char *text, size_t length)
{
    while (length > 0) {
        ssize_t written = write(fd, text, length);
        if (written < 0 && errno != EINTR)
            return false;
        if (written > 0)
            text += written, length -= (size_t)written;
    }
    return true;
}

static bool write_file(const char *path, const char *text, size_t length)
{
    /* O_NONBLOCK, or a FIFO with no reader would hang the job. */
    int fd = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC | O_NONBLOCK | O_NOCTTY, 0666);
    if (fd < 0)
        return false;
    bool written = write_all(fd, text, length);
    return close(fd) == 0 && written;
}

static void deliver(const struct summary *summary, const char *directory)
{
    const struct report_target *target = &settings_get()->report;
    struct identity identity = {.rank = message_rank()};
    uname(&identity.host);
    snprintf(identity.name, sizeof identity.name, identity.rank < 0 ? "pid%d" : "%d",
             identity.rank < 0 ? (int)getpid() : identity.rank);

    char *text = NULL;
    size_t length = 0;
    FILE *out = open_memstream(&text, &length);
    if (out) {
        (target->kind == REPORT_TO_FILE ? print_json : print_table)(out, summary, &identity);
        fclose(out);
    }
    if (target->kind == REPORT_TO_FILE) {
        char *path = file_name(target->path, directory, &identity);
        if (!text || !path || !write_file(path, text, length))
            message_log(LOG_WARN, "cannot write the report to %s: %s. Check GPUFERRY_REPORT.",
                        path ? path : target->path, strerror(errno));
        free(path);
    } else if (text) {
        write_all(STDERR_FILENO, text, length);
    }
    free(text);
}

void report_output(const struct summary *summary, const char *directory)
{
    /* A closed pipe or a file size limit must not turn a finished job into a killed one. */
    sigset_t fatal, before;
    sigemptyset(&fatal);
    sigaddset(&fatal, SIGPIPE);
    sigaddset(&fatal, SIGXFSZ);
    pthread_sigmask(SIG_BLOCK, &fatal, &before);
    deliver(summary, directory);
    while (sigtimedwait(&fatal, NULL, &(struct timespec){0}) > 0)
        continue;
    pthread_sigmask(SIG_SETMASK, &before, NULL);
}
