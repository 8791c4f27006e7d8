#include "cli/launcher.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/job.h"
#include "cli/child.h"
#include "cli/cli.h"
#include "cli/locate.h"

/* 0 if the launcher does not say. */
static long job_size(void)
{
    static const char *const sizes[] = {"OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "JSM_NAMESPACE_SIZE"};
    const char *size = NULL;
    for (size_t i = 0; !size && i < sizeof sizes / sizeof *sizes; i++)
        size = getenv(sizes[i]);
    if (!size && (getenv("PMI_PORT") || getenv("PALS_APID") || !getenv("SLURM_STEP_ID")))
        return 0;
    size = size ? size : getenv("SLURM_STEP_NUM_TASKS");
    return size ? strtol(size, NULL, 10) : 1;
}

bool launcher_tells_of_others(void)
{
    return job_size() > 1 || job_local_size() > 1 || job_identify().rank > 0;
}

int launcher_rank(void)
{
    /* The shell of `srun --pty` or salloc is a task too, but nobody types the same into the others. */
    if (getenv("SLURM_PTY_PORT") && (isatty(STDIN_FILENO) || tcgetpgrp(STDERR_FILENO) == getpgrp()))
        return -1;
    int rank = job_identify().rank;
    const char *hidden = getenv("PMI_FD") ? getenv("PMI_RANK") : NULL; /* from the shim, by a PID namespace */
    rank = rank < 0 && hidden ? (int)strtol(hidden, NULL, 10) : rank;
    return rank >= 0 && job_size() != 1 ? rank : -1;
}

/* Names and links tell nothing: the file may be a site's wrapper, or one script behind every command, as in HPC-X. */
static enum family ask_family(const char *path)
{
    struct child child = child_run((const char *[]){path, "--version", NULL}, NULL);
    const char *said = cli_format("%s%s", child.output, child.errors);
    if (strstr(said, "Open MPI") || strstr(said, "OpenRTE") || strstr(said, "Spectrum MPI"))
        return FAMILY_OPEN_MPI;
    return strstr(said, "HYDRA") || strstr(said, "Intel(R) MPI") ? FAMILY_MPICH : FAMILY_UNKNOWN;
}

struct launcher launcher_on_path(void)
{
    const char *path = locate_first_program((const char *[]){"mpiexec", "mpirun", NULL});
    return (struct launcher){path, path ? ask_family(path) : FAMILY_UNKNOWN};
}

static long parent_of(long pid)
{
    char text[1024] = "";
    FILE *file = fopen(cli_format("/proc/%ld/status", pid), "re");
    if (file) {
        text[fread(text, 1, sizeof text - 1, file)] = '\0';
        fclose(file);
    }
    const char *parent = child_text_after(text, "\nPPid:");
    return parent ? strtol(parent, NULL, 10) : 0;
}

struct launcher launcher_of_job(void)
{
    static const struct launcher daemons[] = {{"hydra_pmi_proxy", FAMILY_MPICH},
                                              {"orterun", FAMILY_OPEN_MPI},
                                              {"orted", FAMILY_OPEN_MPI},
                                              {"prte", FAMILY_OPEN_MPI}};
    for (long pid = getppid(); pid > 1; pid = parent_of(pid)) {
        const char *path = locate_real(cli_format("/proc/%ld/exe", pid));
        for (size_t i = 0; path && i < sizeof daemons / sizeof *daemons; i++)
            if (cli_starts_with(basename(path), daemons[i].path))
                return (struct launcher){path, daemons[i].family};
    }
    /* A container hides the daemon's file. */
    enum family family = getenv("OMPI_COMM_WORLD_SIZE") ? FAMILY_OPEN_MPI
                         : getenv("MPI_LOCALNRANKS")    ? FAMILY_MPICH
                                                        : FAMILY_UNKNOWN;
    struct launcher launcher = launcher_on_path();
    return family == FAMILY_UNKNOWN || family == launcher.family ? launcher : (struct launcher){NULL, family};
}
