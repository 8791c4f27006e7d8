/* What MPI test programs share, on top of expect.h. */
#ifndef GPUFERRY_TEST_MPI_TEST_H
#define GPUFERRY_TEST_MPI_TEST_H

#include <mpi.h>

#include "support/expect.h"
#include "support/family.h"

/* gcc takes MPICH's MPI_STATUSES_IGNORE for an array with no room in it. */
#if defined(MPICH_VERSION) && !defined(__clang__)
#pragma GCC diagnostic ignored "-Wstringop-overflow"
#endif

#define EXPECT_CLASS(call, expected) expect_equal(__FILE__, __LINE__, #call, class_of(call), expected)

static inline int class_of(int code)
{
    int error_class;
    OK(MPI_Error_class(code, &error_class));
    return error_class;
}

static inline int rank_in(MPI_Comm comm)
{
    int rank;
    OK(MPI_Comm_rank(comm, &rank));
    return rank;
}

static inline int size_of(MPI_Comm comm)
{
    int size;
    OK(MPI_Comm_size(comm, &size));
    return size;
}

static inline int count_of(const MPI_Status *status, MPI_Datatype type)
{
    int count;
    OK(MPI_Get_count(status, type, &count));
    return count;
}

/* A barrier of the world in a call that the shim does not wrap. */
static inline void meet_unseen(void)
{
    MPI_Group group;
    MPI_Comm comm;
    OK(MPI_Comm_group(MPI_COMM_WORLD, &group));
    OK(MPI_Comm_create_group(MPI_COMM_WORLD, group, 0, &comm));
    OK(MPI_Comm_free(&comm));
    OK(MPI_Group_free(&group));
}

#endif
