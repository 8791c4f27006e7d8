/* Who this process is, as its launcher tells it before the MPI is initialised. */
#ifndef GPUFERRY_NODE_JOB_H
#define GPUFERRY_NODE_JOB_H

#include <stdbool.h>
#include <stdint.h>

struct job {
    uint64_t key; /* shared by the ranks of one job in one container, and by no other live process of this node */
    int rank;     /* in MPI_COMM_WORLD; to be confirmed once the MPI is up */
};

/* False under a launcher that speaks neither PMIx nor PMI, and with no launcher. */
bool job_identify(struct job *job);

/* How many ranks the launcher has put on this node, or 0 if it does not say. */
int job_local_size(void);

#endif
