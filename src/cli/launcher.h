/* The launcher that started doctor, or that the user would start a job with, and the MPI that it belongs to. */
#ifndef GPUFERRY_CLI_LAUNCHER_H
#define GPUFERRY_CLI_LAUNCHER_H

#include <stdbool.h>

enum family { FAMILY_UNKNOWN, FAMILY_OPEN_MPI, FAMILY_MPICH };

struct launcher {
    const char *path; /* or NULL */
    enum family family;
};

/* This process's rank, if a launcher may have started it together with others; else -1. */
int launcher_rank(void);

/* Whether it is sure to have. Not every launcher gives the size of the job. */
bool launcher_tells_of_others(void);

/* The first mpiexec or mpirun on PATH. */
struct launcher launcher_on_path(void);

/* The MPI's own launcher that started this process. Under another, such as srun, the one on PATH. */
struct launcher launcher_of_job(void);

#endif
