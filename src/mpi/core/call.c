#include "mpi/core/call.h"

#include <errno.h>
#include <string.h>

#include "mpi/core/request.h"
#include "node/node.h"

atomic_int call_chores;

/* Whether the application may have learnt from this call that a receive it freed is complete. */
static bool may_tell(const char *name)
{
    static const char *const silent[] = {"MPI_Irecv",  "MPI_Imrecv",      "MPI_Isend",     "MPI_Issend",
                                         "MPI_Ibsend", "MPI_Irsend",      "MPI_Recv_init", "MPI_Send_init",
                                         "MPI_Start",  "MPI_Request_free"};
    for (size_t i = 0; i < sizeof silent / sizeof *silent; i++)
        if (strncmp(name, silent[i], strlen(silent[i])) == 0)
            return false;
    return true;
}

void call_do_chores(void)
{
    int saved_errno = errno;
    if (request_any_freed())
        request_tend_freed(may_tell(engine_call_name) ? TEND_SEEN : TEND_FEW);
    node_progress(false);
    errno = saved_errno;
}
