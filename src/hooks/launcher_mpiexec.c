/* A value that the user gives for LD_PRELOAD would replace ours, and a list of names would leave ours out. */
#include <fnmatch.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/message.h"
#include "hooks/forward.h"
#include "hooks/launcher.h"
#include "hooks/program.h"
#include "loader/preload.h"

/* With one dash or two, and perhaps a value after "=". */
static bool is_option(const char *word, const char *name)
{
    size_t dashes = strspn(word, "-"), length = strcspn(word + dashes, "=");
    return (dashes == 1 || dashes == 2) && length == strlen(name) && strncmp(word + dashes, name, length) == 0;
}

/* Hydra has each of these for one program and, with a g, for all. */
#define IS_HYDRA_OPTION(word, name) (is_option(word, name) || is_option(word, "g" name))

/* The options, of any of these launchers, that take no value. Hydra has -8 for -n 8. */
#define SWITCHES                                                                                                       \
    "@([dlqsvV]|[0-9]*|allow-run-as-root|[am]ps|bind-to-*|by@(core|node|slot)|check?([-_]mpi)|continuous|"             \
    "debug?(-daemons*|-devel)|disable-*|display-*|do-not-*|enable-*|?(g)env@(all|none)|exitinfo|fwd-mpirun-port|"      \
    "gdb|get-stack-traces|hetero-nodes|hybrid-hosts|ilp64|index-argv-by-rank|label|leave-session-attached|"            \
    "line-buffer|merge-stderr-to-stdout|no@(-*|conf|local|oversubscribe|prefix|vm)|ordered-output|"                    \
    "output-proctable|oversubscribe|pernode|pmi-@(port|*aggregate)|preload-binary|prepend-@(rank|timestamp)|"          \
    "print-*|profile|prot|quiet|report-@(bindings|child-*|state-*)|rr|set-@(cwd-*|sid)|show-progress|"                 \
    "silent-abort|skip-launch-node|stop-*|system-server|@(tag|timestamp)-output|trace?(-*)|tv|"                        \
    "use-@(hwthread-cpus|regexp)|verbose|xml)"
#define WITH_TWO_VALUES "@(*mca|?(g)env|@(ap|pre)pend-env)"

/* Those whose value may look like a program, as in --map-by node. */
#define WITH_ANY_VALUE                                                                                                 \
    "@([fHx]|am?(ca)|app|arch|bind*|bootstrap|debugger|demux|display|gtool|iface|launcher|machine|map|membind|"        \
    "output|rf|rmk|stdin|tune|*@(-by|agent|env*|exec|file*|host?(s)|mca|pattern|prefix))"

static bool matches(const char *pattern, const char *text)
{
    return fnmatch(pattern, text, FNM_EXTMATCH) == 0;
}

static bool can_run(const char *folder, int length, const char *name)
{
    char path[PATH_MAX];
    struct stat status;
    snprintf(path, sizeof path, "%.*s%s%s", length, folder, length ? "/" : "", name);
    return stat(path, &status) == 0 && S_ISREG(status.st_mode) && access(path, X_OK) == 0;
}

/* These launchers look in the working directory too. */
static bool is_program(const char *name)
{
    const char *folders = strchr(name, '/') ? NULL : getenv("PATH");
    for (int length; folders && *folders; folders += length + (folders[length] == ':'))
        if (can_run(folders, length = (int)strcspn(folders, ":"), name))
            return true;
    return can_run("", 0, name);
}

static char **after_option(char **word)
{
    const char *name = *word + strspn(*word, "-"), *next = *++word;
    if (!next)
        return word;
    /* Some launchers give -d a number and -s a list of ranks, neither of which is a program. */
    if (matches(SWITCHES, name))
        return word + matches("@(all|none|[0-9]|[0-9][-,0-9]*)", next);
    if (strchr(name, '='))
        return word + (matches("?(g)env=*", name) && !matches("*=*=*", name));
    if (*next == '-' || (!matches(WITH_ANY_VALUE, name) && is_program(next)))
        return word;
    return word + 1 + (matches(WITH_TWO_VALUES, name) && !strchr(next, '=') && word[1]);
}

void launcher_each_option(char **words, void (*visit)(char **option))
{
    while (*words) {
        if (**words == '-' && strcmp(*words, "--") != 0) {
            char **next = after_option(words);
            visit(words);
            words = next;
        } else {
            while (*words && strcmp(*words++, ":") != 0)
                continue;
        }
    }
}

static void merge(char **word, const char *own)
{
    forward_replace(word, own, forward_preloads(own));
}

/* Hydra never finds a listed name in the last place of the environment, which is where a new variable goes. */
static char *hydra_list(const char *list)
{
    static const char padding[] = "HYDRA_GPUFERRY_PADDING";
    unsetenv(padding);
    forward_set(padding, forward_checked(strdup("1")));
    return forward_list(list, ',');
}

/* Of -envnone. There is no room for another word, and MPICH's gforker refuses a value after "=". */
static void turn_into_list(char **option)
{
    if (program_is((const char *const[]){"mpiexec.gforker", NULL}, "")) {
        message_log(LOG_WARN,
                    "%s withholds LD_PRELOAD, so the ranks start without gpuferry.\n"
                    "  Put \"gpuferry run\" before the program.",
                    *option);
        return;
    }
    char *names = hydra_list(""), *list = NULL;
    forward_append(&list, "list=%s", names);
    free(names);
    forward_replace(option, strstr(*option, "none"), list);
}

/* Of a line in a file of programs, as Open MPI or Hydra spells it. */
static bool drops_shim(const char *line)
{
    if (line[strspn(line, " \t")] == '#' || strstr(line, PRELOAD_SHIM_NAME) || strstr(line, "gpuferry run"))
        return false;
    bool assigns = strstr(line, FORWARD_ASSIGNMENT) || strstr(line, "env LD_PRELOAD ");
    bool restricts = strstr(line, "envnone") || strstr(line, "envlist");
    return assigns || (restricts && !strstr(line, "LD_PRELOAD"));
}

static void check_file(const char *path)
{
    /* One launcher may start another with the same options, as in Open MPI 5. */
    static const char warned[] = "WARNED_BY_GPUFERRY";
    const char *earlier = getenv(warned);
    if (earlier && strcmp(earlier, path) == 0)
        return;

    /* Reading a pipe would leave nothing for the launcher. */
    struct stat status;
    FILE *file = stat(path, &status) == 0 && S_ISREG(status.st_mode) ? fopen(path, "re") : NULL;
    if (!file)
        return;
    char *line = NULL;
    size_t size = 0;
    for (int number = 1; getline(&line, &size, file) >= 0; number++) {
        if (drops_shim(line)) {
            message_log(LOG_WARN,
                        "line %d of %s replaces or withholds LD_PRELOAD, so its ranks start without gpuferry.\n"
                        "  Put \"gpuferry run\" before the program there, or give the option on the command line.",
                        number, path);
            forward_set(warned, forward_checked(strdup(path)));
            break;
        }
    }
    free(line);
    fclose(file);
}

static void adjust(char **words)
{
    const char *option = *words, *equals = strchr(option, '=');
    char **word = equals ? words : words + 1;
    const char *value = equals ? equals + 1 : *word;
    if (!value)
        return;

    bool sets = IS_HYDRA_OPTION(option, "env");
    if ((sets || is_option(option, "x")) && strncmp(value, FORWARD_ASSIGNMENT, strlen(FORWARD_ASSIGNMENT)) == 0) {
        merge(word, value + strlen(FORWARD_ASSIGNMENT));
    } else if (sets && strcmp(value, "LD_PRELOAD") == 0 && word[1]) {
        merge(word + 1, word[1]);
    } else if (IS_HYDRA_OPTION(option, "envlist")) {
        forward_replace(word, value, hydra_list(value));
    } else if (IS_HYDRA_OPTION(option, "envnone") && !equals) {
        turn_into_list(words);
    } else if (is_option(option, "app") || is_option(option, "configfile")) {
        check_file(value);
    }
}

void launcher_mpiexec(char **words)
{
    launcher_each_option(words, adjust);
}
