#include "node/job.h"

#include <limits.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include "base/table.h"

static bool read_number(const char *name, int *number)
{
    const char *text = getenv(name);
    char *end = NULL;
    long value = text ? strtol(text, &end, 10) : -1;
    if (value < 0 || value >= INT_MAX || end == text || *end)
        return false;
    *number = (int)value;
    return true;
}

static bool mix_variable(uint64_t *key, const char *name)
{
    const char *value = getenv(name);
    if (value)
        *key = table_mix(*key, table_hash(value, strlen(value)));
    return value != NULL;
}

/* A namespace's name may recur; together with the address of this node's server it does not. */
static bool identify_by_pmix(struct job *job)
{
    static const char *const addresses[] = {"PMIX_SERVER_URI",  "PMIX_SERVER_URI2", "PMIX_SERVER_URI21",
                                            "PMIX_SERVER_URI3", "PMIX_SERVER_URI4", "PMIX_SERVER_URI41"};
    bool served = false;
    for (size_t i = 0; i < sizeof addresses / sizeof *addresses; i++)
        served |= mix_variable(&job->key, addresses[i]);
    return served && mix_variable(&job->key, "PMIX_NAMESPACE") && read_number("PMIX_RANK", &job->rank);
}

/* One proxy process serves the ranks that a job has on a node. */
static bool identify_by_pmi(struct job *job)
{
    int fd;
    struct ucred proxy;
    socklen_t size = sizeof proxy;
    if (!read_number("PMI_FD", &fd))
        return mix_variable(&job->key, "PMI_PORT") && read_number("PMI_ID", &job->rank);
    if (getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &proxy, &size) != 0 || proxy.pid <= 0)
        return false;
    job->key = table_mix(job->key, (uint64_t)proxy.pid);
    return read_number("PMI_RANK", &job->rank);
}

bool job_identify(struct job *job)
{
    struct stat namespace;
    if (stat("/proc/self/ns/pid", &namespace) != 0)
        return false;
    job->key = table_mix(0, namespace.st_ino);
    return identify_by_pmi(job) || identify_by_pmix(job);
}

int job_local_size(void)
{
    static const char *const names[] = {"OMPI_COMM_WORLD_LOCAL_SIZE", "MPI_LOCALNRANKS", "PALS_LOCAL_SIZE"};
    int size = 0;
    for (size_t i = 0; i < sizeof names / sizeof *names; i++)
        if (read_number(names[i], &size))
            return size;
    /* Slurm gives every node's number, as in "4(x2),3". The first stands for all. */
    const char *list = getenv("SLURM_STEP_TASKS_PER_NODE");
    long first = list ? strtol(list, NULL, 10) : 0;
    return first > 0 && first < INT_MAX ? (int)first : 0;
}
