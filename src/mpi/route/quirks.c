#include "mpi/route/quirks.h"

#include <mpi.h>
#include <stdint.h>
#include <string.h>

#include "mpi/route/evidence.h"

enum family { FAMILY_OPEN_MPI, FAMILY_MPICH };

static const struct quirks families[] = {
    [FAMILY_OPEN_MPI] = {.overruns_short_buffers = true,
                         .reports_sent_length = true,
                         .waitall_stops_at_error = true,
                         .requests_max = SIZE_MAX},
    [FAMILY_MPICH] = {.nonblocking_errors_stray = true,
                      .needs_senders_layout = true,
                      .moves_only_when_tested = true,
                      .testall_stops_at_error = true,
                      .disconnect_awaits_requests = true,
                      .get_status_raises = true,
                      .returns_handlers_code = true,
                      .requests_max = 128000, /* of 262,144, since an operation of the shim's takes two */
                      .fortran_key_offset = 1},
};

struct quirks quirks = {.requests_max = SIZE_MAX};

/* Either family may be behind the standard ABI. */
static enum family running_family(void)
{
#if defined(OPEN_MPI)
    return FAMILY_OPEN_MPI;
#elif defined(MPICH_VERSION)
    return FAMILY_MPICH;
#else
    return evidence_of_open_mpi() ? FAMILY_OPEN_MPI : FAMILY_MPICH;
#endif
}

bool quirks_may_use_pmi(void)
{
    return running_family() == FAMILY_MPICH;
}

static bool is_open_mpi_4(void)
{
    char text[MPI_MAX_LIBRARY_VERSION_STRING] = "";
    PMPI_Get_library_version(text, &(int){0});
    return strstr(text, "Open MPI v4.") == text;
}

void quirks_start(void)
{
    enum family family = running_family();
    int version = 0, subversion = 0;
    quirks = families[family];
    /* The descendants of MPICH have versions of their own, but none that does this has less than MPI 4.1. */
    PMPI_Get_version(&version, &subversion);
    quirks.may_swallow_codes = family == FAMILY_MPICH && 10 * version + subversion >= 41;
    quirks.sends_empty_blocks = is_open_mpi_4();
    quirks.no_synchronous_tokens = evidence_of_intel_mpi();
    if (family == FAMILY_OPEN_MPI && (quirks.progress_unregister = object_any_symbol("opal_progress_unregister")))
        quirks.progress_register = object_any_symbol("opal_progress_register");
    /* UCX truncates properly. A derived datatype would make Open MPI query the driver, and break a graph capture. */
    if (evidence_of_pml_ucx())
        quirks.overruns_short_buffers = false;
}
