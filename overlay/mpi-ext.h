/*
 * gpuferry's <mpi-ext.h>, for programs that decide at compile time whether the MPI takes CUDA memory. It is the MPI's
 * own header, where there is one, except that MPIX_CUDA_AWARE_SUPPORT is 1 and MPIX_Query_cuda_support always exists.
 */
#ifndef GPUFERRY_MPI_EXT_H
#define GPUFERRY_MPI_EXT_H

/* Keeps -pedantic quiet about include_next. */
#pragma GCC system_header

#include <mpi.h>

#undef MPIX_CUDA_AWARE_SUPPORT
#ifdef OPEN_MPI
#include_next <mpi-ext.h>
#undef MPIX_CUDA_AWARE_SUPPORT
#endif
#define MPIX_CUDA_AWARE_SUPPORT 1

/* gpuferry answers only calls that the MPI has. With neither of the two queries, that leaves the kinds of memory. */
#if !defined(OMPI_HAVE_MPI_EXT_CUDA) && !(defined(MPICH_NUMVERSION) && MPICH_NUMVERSION >= 40002000)
static __inline__ int gpuferry_query_cuda_support(void)
{
    int supported = 0;
#ifdef MPIX_GPU_SUPPORT_CUDA
    MPIX_GPU_query_support(MPIX_GPU_SUPPORT_CUDA, &supported);
#else
    int started = 0, ended = 0, found = 0;
    char kinds[MPI_MAX_INFO_VAL + 1];
    MPI_Info info;
    MPI_Initialized(&started);
    MPI_Finalized(&ended);
    if (started && !ended && MPI_Comm_get_info(MPI_COMM_SELF, &info) == MPI_SUCCESS) {
        MPI_Info_get(info, "mpi_memory_alloc_kinds", MPI_MAX_INFO_VAL, kinds, &found);
        MPI_Info_free(&info);
        supported = found && __builtin_strstr(kinds, "cuda");
    }
#endif
    return supported;
}
#define MPIX_Query_cuda_support gpuferry_query_cuda_support
#endif

#endif
