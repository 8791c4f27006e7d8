/*
 * The job test. In each rank, doctor watches a child that takes its place in the job. The children bring their facts
 * to rank 0. Doctors cannot talk to each other, so one whose child has crashed or hung says that by itself.
 *
 * A launcher may end the job as soon as any rank exits with a failure. So the ranks at fault speak first, then rank 0,
 * and the others, who were only waiting, leave last and in silence.
 */
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/once.h"
#include "cli/check.h"
#include "cli/cli.h"
#include "cli/finding.h"
#include "cli/locate.h"
#include "cli/preloads.h"
#include "cli/probe.h"
#include "cli/quote.h"
#include "cli/routes.h"

#define SEE_START                                                                                                      \
    "Use the launcher of this MPI, or the right `srun --mpi=`. Name the program, for doctor to take the MPI that it "  \
    "links. If a job without gpuferry fails too, mend the MPI."
#define SEE_FAULT                                                                                                      \
    "Run doctor alone on that node. Then try the job with GPUFERRY_ROUTE=stage GPUFERRY_IPC=off, and one without "     \
    "gpuferry. A large job may need a longer --timeout."

enum { TURN_SECONDS = 2, NOTES_MAX = 20 };

static const char *step_of(const struct child *part)
{
    const char *step = "starting";
    for (const char *at = part->output, *next; (next = probe_next_fact(&at, "step"));)
        step = next;
    return step;
}

static bool is_blameless(const struct child *part)
{
    return part->interrupted || (part->pid && strcmp(step_of(part), PROBE_WAITING) == 0);
}

/* Returns when the child has ended, or it is this rank's turn to speak. `problem` is passed on to rank 0. */
static struct child take_part(const char *library, const char *preloads, const char *gpu, const struct finding *problem,
                              int rank, uint64_t began)
{
    struct finding told = problem ? *problem : (struct finding){0};
    const char *command[] = {locate_self(), "probe", "job", library, gpu, told.check, told.remedy, told.text, NULL};
    cli_set_variable("GPUFERRY_LOG", "info");
    child_outlive_kill();
    struct child part = child_start(command, preloads_merged(preloads, NULL), CHILD_RANK);
    uint64_t deadline = began + child_time_limit() * SECOND;
    if (!child_wait(&part, deadline) && is_blameless(&part))
        child_wait(&part, deadline + (rank == 0 ? SECOND : TURN_SECONDS * SECOND));
    return part;
}

static const char *fault_of(const struct child *part)
{
    const char *error = probe_fact(part, "error");
    return cli_format("while %s, %s%s", step_of(part), error ? error : cli_format("it %s", part->ending),
                      quote_shim_failure(part->errors));
}

/* Notes that differ only in their numbers are the same. */
static bool is_same_note(const char *one, const char *other)
{
    for (;; one++, other++) {
        one += strspn(one, "0123456789");
        other += strspn(other, "0123456789");
        if (*one != *other || !*one)
            return *one == *other;
    }
}

/* Returns whether there was none. */
static bool report_notes(const struct child *job, enum severity severity)
{
    enum { SEVERITY, WHO, CHECK, REMEDY, TEXT, FIELDS };
    struct {
        char *fields[FIELDS];
        int count;
    } notes[NOTES_MAX + 1] = {0};
    int count = 0, untold = 0;
    for (const char *at = job->output, *fact; (fact = probe_next_fact(&at, "note"));) {
        if (strtol(fact, NULL, 10) != severity)
            continue;
        probe_split(fact, notes[count].fields, FIELDS);
        int same = 0;
        while (!is_same_note(notes[same].fields[TEXT], notes[count].fields[TEXT]))
            same++;
        notes[same].count++;
        untold += same == NOTES_MAX;
        count += same == count && count < NOTES_MAX;
    }
    for (int i = 0; i < count; i++) {
        char **note = notes[i].fields;
        finding_fault(severity, note[CHECK], note[REMEDY], "%s%s: %s", note[WHO],
                      notes[i].count > 1 ? cli_format(", and %d more like it", notes[i].count - 1) : "", note[TEXT]);
    }
    if (untold)
        finding_fault(severity, "job", "Mend those above, and run doctor again.", "%d more are not shown", untold);
    return count == 0;
}

static void report_results(const struct child *job)
{
    const char *size = probe_fact(job, "job");
    int count = probe_number(job, "pairs");
    bool sound = report_notes(job, SEVERITY_PROBLEM) && job->succeeded && size;
    if (sound && strtol(size, NULL, 10) == 1)
        finding_ok("job", "The job has one rank, so no data was moved. Run doctor with two or more, or by itself");
    else if (sound)
        finding_ok("job", "%s. In %d pair%s of them, every byte arrived", size, count, cli_plural(count));
    report_notes(job, SEVERITY_WARNING);
    routes_print(job);
}

/* Every rank of a node may have something to say on the same topic. */
static void speak(int rank, const char *topic, const struct finding *problem)
{
    if (!once_per_node(topic) && rank != 0)
        return;
    finding_mute(false);
    finding_fault(SEVERITY_PROBLEM, problem->check, problem->remedy, "%s: %s", probe_rank_name(rank), problem->text);
    finding_mute(rank != 0);
}

bool check_job(const struct survey *survey, int rank, uint64_t began)
{
    const struct finding *problem = finding_muted_problem();
    if (!survey->served_mpi) {
        if (problem)
            speak(rank, problem->text, problem);
        return false;
    }
    struct child part = take_part(survey->served_mpi, survey->bare_preloads, "own", problem, rank, began);
    if (!part.succeeded && (rank == 0 || !is_blameless(&part)))
        speak(rank, step_of(&part),
              &(struct finding){"job", probe_fact(&part, "started") ? SEE_FAULT : SEE_START, fault_of(&part)});
    if (rank == 0)
        report_results(&part);
    return part.succeeded;
}

void check_job_linger(void)
{
    sleep(TURN_SECONDS);
}

void probe_rank(char **arguments)
{
    if (arguments[1])
        child_set_time_limit((unsigned)strtoul(arguments[1], NULL, 10));
    struct child part = take_part(arguments[0], getenv("LD_PRELOAD"), "any", NULL, 0, clock_now());
    if (part.succeeded && probe_fact(&part, "job"))
        dprintf(STDOUT_FILENO, "%s", part.output);
    if (part.succeeded)
        return;
    probe_state(probe_fact(&part, "started") ? "fault" : "error", "%s", fault_of(&part));
    _exit(EXIT_PROBLEMS);
}

void check_two_ranks(const struct survey *survey)
{
    const char *remedy = "Run doctor under the launcher, as in `srun -n 2 gpuferry doctor`.";
    if (!survey->transfers)
        return;
    if (!survey->launcher.path || survey->one_process) {
        finding_ok("job", "Two ranks were not tried, since %s. To try a job, run doctor under its launcher",
                   survey->one_process ? "only one process can have a GPU here" : "this MPI's mpiexec is not on PATH");
        return;
    }
    const char *ranks[] = {
        "-n", "2", locate_self(), "probe", "rank", survey->served_mpi, cli_format("%u", child_time_limit()), NULL};
    const char *command[2 + sizeof ranks / sizeof *ranks] = {survey->launcher.path, "--oversubscribe"};
    memcpy(command + (survey->launcher.family == FAMILY_OPEN_MPI ? 2 : 1), ranks, sizeof ranks);
    struct child job = child_start(command, survey->bare_preloads, CHILD_ALONE);
    child_wait(&job, clock_now() + (child_time_limit() + 2 * TURN_SECONDS) * SECOND);
    child_end(&job);

    const char *fault = probe_fact(&job, "fault");
    if (fault)
        finding_fault(SEVERITY_PROBLEM, "job", remedy, "One of two ranks failed: %s", fault);
    else if (!job.succeeded || !probe_fact(&job, "job"))
        finding_fault(SEVERITY_WARNING, "job", remedy, "%s could not run two ranks here: %s", survey->launcher.path,
                      probe_failure(&job));
    report_results(&job);
}
