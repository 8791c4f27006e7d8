#include "hooks/launcher.h"

#include <errno.h>
#include <stddef.h>

#include "hooks/forward.h"
#include "hooks/program.h"
#include "loader/preload.h"

/* A dot may follow, as in mpirun.openmpi, or in the mpirun.real behind a wrapper. */
#define PROGRAM_IS(...) program_is((const char *const[]){__VA_ARGS__, NULL}, ".")

#define MPIEXEC "mpiexec", "mpirun", "oshrun", "orterun"
#define PRTERUN "prterun", "ompi-prterun"

static void prepare(char **words)
{
    if (PROGRAM_IS("srun")) {
        launcher_srun(words);
    } else if (PROGRAM_IS(PRTERUN)) {
        launcher_mpiexec(words);
        launcher_prterun(words);
    } else if (PROGRAM_IS(MPIEXEC)) {
        launcher_mpiexec(words);
    }
    /* Spectrum MPI's launchers build LD_PRELOAD anew. */
    if (PROGRAM_IS("jsrun", MPIEXEC) && !PROGRAM_IS("mpiexec.hydra"))
        forward_set(PRELOAD_PREPEND, forward_preloads(NULL));
}

static void look_for_launcher(int count, char **words)
{
    int saved_errno = errno;
    if (count > 0 && PROGRAM_IS("srun", "jsrun", MPIEXEC, PRTERUN) && forward_is_wanted())
        prepare(words + 1);
    errno = saved_errno;
}

/*
 * glibc gives a constructor the very array that main will get. Link-time optimisation would merge one that is declared
 * as such with others, and drop its arguments.
 */
__attribute__((used, section(".init_array"))) static void (*constructor)(int, char **) = look_for_launcher;
