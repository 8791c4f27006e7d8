/*
 * Counts and the times of transfers are summed over the ranks. What a slowdown bears on is not: a job goes at the pace
 * of its slowest rank, so that is the most that it bears on in any one.
 */
#include "cli/report_job.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "base/summary_table.h"
#include "base/table.h"
#include "base/text.h"
#include "cli/cli.h"

enum { JOB_ROWS_MAX = 20, JOB_REASONS_MAX = 3, SLOWEST_RANKS = 5 };

struct process {
    struct process *next;
    const char *program, *host, *job;
    long long rank;
    uint64_t bytes, own_time, pending, gpu_wait;
};

struct site {
    struct summary_site totals;
    UT_hash_handle hh;
};

static struct summary job;
static struct site *sites;
static struct process *processes;
static size_t process_count, older_count;
static bool sizes_differ; /* the reports disagree on how many ranks the job has */

static uint64_t most(uint64_t one, uint64_t other)
{
    return one > other ? one : other;
}

static void add_site(const struct summary_site *more)
{
    struct site *site;
    HASH_FIND_STR(sites, more->name, site);
    if (!site) {
        site = cli_allocate(sizeof *site);
        site->totals.name = more->name;
        HASH_ADD_KEYPTR(hh, sites, more->name, strlen(more->name), site);
    }
    summary_add_traffic(&site->totals.traffic, &more->traffic);
}

static void add_process(const struct rank_report *report)
{
    struct traffic total = {0};
    for (enum report_route route = 0; route < REPORT_ROUTES; route++)
        summary_add_traffic(&total, &report->summary.routes[route]);
    struct process *process = cli_allocate(sizeof *process);
    *process = (struct process){.next = processes,
                                .program = report->program,
                                .host = report->host,
                                .job = report->job,
                                .rank = report->rank,
                                .bytes = total.bytes,
                                .own_time = total.nanoseconds,
                                .pending = report->summary.pending,
                                .gpu_wait = report->summary.gpu_wait};
    processes = process;
    process_count++;
    older_count += !report->has_times;
}

void report_job_add(const struct rank_report *report)
{
    const struct summary *more = &report->summary;
    add_process(report);
    for (enum report_route route = 0; route < REPORT_ROUTES; route++)
        summary_add_traffic(&job.routes[route], &more->routes[route]);
    for (int i = 0; i < more->repair_count; i++)
        summary_add_repair(&job, more->repairs[i].name, more->repairs[i].count);
    for (int i = 0; i < more->site_count; i++)
        add_site(&more->sites[i]);
    job.sites_missing = more->sites_missing ? more->sites_missing : job.sites_missing;
    for (size_t i = 0; i < more->row_count; i++)
        if (!summary_add_row(&job, &more->rows[i]))
            cli_fail(EXIT_OWN_FAILURE, "out of memory");
    sizes_differ |= job.ranks && more->ranks && job.ranks != more->ranks;
    job.ranks = most(job.ranks, more->ranks);
    job.span = most(job.span, more->span);
    for (enum slowdown slowdown = 0; slowdown < SLOWDOWNS; slowdown++)
        job.slowdowns[slowdown] = most(job.slowdowns[slowdown], more->slowdowns[slowdown]);
}

static int by_rank(const void *one, const void *other)
{
    const struct process *a = one, *b = other;
    return (a->rank > b->rank) - (a->rank < b->rank);
}

static int by_host(const void *one, const void *other)
{
    return strcmp(((const struct process *)one)->host, ((const struct process *)other)->host);
}

static int by_job(const void *one, const void *other)
{
    const struct process *a = one, *b = other;
    return strcmp(a->job ? a->job : "", b->job ? b->job : "");
}

/* Own time is all that older reports have, so beside one of them it is what is compared. */
static uint64_t time_of(const struct process *process)
{
    return older_count ? process->own_time : process->pending;
}

static int by_time(const void *one, const void *other)
{
    uint64_t a = time_of(one), b = time_of(other);
    return a == b ? by_rank(one, other) : a < b ? 1 : -1;
}

static size_t count_distinct(struct process *list, size_t count, int (*compare)(const void *, const void *))
{
    size_t distinct = count > 0;
    qsort(list, count, sizeof *list, compare);
    for (size_t i = 1; i < count; i++)
        distinct += compare(&list[i - 1], &list[i]) != 0;
    return distinct;
}

static void print_heading(struct process *ranks, size_t count)
{
    size_t hosts = count_distinct(ranks, count, by_host), jobs = count_distinct(ranks, count, by_job);
    size_t distinct = count_distinct(ranks, count, by_rank), others = process_count - count;
    const struct process *first = count ? ranks : processes;
    fputs("gpuferry: report of ", stdout);
    text_print(stdout, first->program);
    if (first->job && jobs == 1) {
        fputs(", job ", stdout);
        text_print(stdout, first->job);
    }
    printf(", %zu rank%s on %zu host%s", count, cli_plural((long)count), hosts, cli_plural((long)hosts));
    if (others)
        printf(", and %zu other process%s", others, others == 1 ? "" : "es");
    putchar('\n');

    unsigned long long missing = count ? (unsigned long long)ranks[count - 1].rank + 1 - distinct : 0;
    if (jobs > 1 || distinct < count || sizes_differ)
        puts("  These are the reports of more than one run, or some are given twice.");
    if (count && job.ranks > (uint64_t)ranks[count - 1].rank + 1)
        printf("  There is no report of %" PRIu64 " of the %" PRIu64 " ranks.\n", job.ranks - distinct, job.ranks);
    else if (missing)
        printf("  There is no report of %llu rank%s below rank %lld.\n", missing, missing == 1 ? "" : "s",
               ranks[count - 1].rank);
    if (older_count)
        printf("  %zu of the reports %s from an older gpuferry, with no whole times and no advice.\n", older_count,
               older_count == 1 ? "is" : "are");
}

static void print_rank(const struct process *process)
{
    printf("  %10lld %16" PRIu64, process->rank, process->bytes);
    summary_print_seconds(stdout, time_of(process));
    if (!older_count)
        summary_print_seconds(stdout, process->gpu_wait);
    fputs("  on ", stdout);
    text_print(stdout, process->host);
    putchar('\n');
}

/* Ranks with much time in transfers may be waiting for the one with the least. */
static void print_slowest(struct process *ranks, size_t count)
{
    qsort(ranks, count, sizeof *ranks, by_time);
    if (count < 2 || !time_of(ranks))
        return;
    printf("\n  The slowest ranks, by their time in transfers%s:\n",
           count > SLOWEST_RANKS ? ", and the rank with the least" : "");
    printf("  %10s %16s %13s%s\n", "rank", "bytes", older_count ? "own seconds" : "seconds",
           older_count ? "" : "      GPU wait");
    for (size_t i = 0; i < count && i < SLOWEST_RANKS; i++)
        print_rank(&ranks[i]);
    if (count > SLOWEST_RANKS + 1)
        printf("  %10s\n", "...");
    if (count > SLOWEST_RANKS)
        print_rank(&ranks[count - 1]);
}

void report_job_print(void)
{
    if (!processes)
        return;
    struct process *ranks = cli_allocate(process_count * sizeof *ranks);
    size_t count = 0;
    for (const struct process *process = processes; process; process = process->next)
        if (process->rank >= 0)
            ranks[count++] = *process;
    for (const struct site *site = sites; site; site = site->hh.next)
        summary_offer_site(&job, &site->totals);
    summary_sort(&job);

    print_heading(ranks, count);
    summary_print_traffic(stdout, &job);
    summary_print_rows(stdout, &job, JOB_ROWS_MAX, JOB_REASONS_MAX);
    print_slowest(ranks, count);
    summary_print_advice(stdout, &job);
}
