/* The mock's collectives. Each copies the whole allocations that its buffers point into, so no count need be read. */
#include "route/aware.h"

#define OUT bounce_address(buffers.send, out)
#define IN bounce_address(buffers.recv, in)

static void compare_kinds(struct buffers buffers, MPI_Comm comm);

#define BOTH_FORMS(blocking, nonblocking, source, parameters, arguments)                                               \
    OVERRIDE(blocking, UNWRAP parameters, MPI_Comm comm)                                                               \
    {                                                                                                                  \
        struct buffers buffers = {bounce_of_allocation(source), bounce_of_allocation(in)};                             \
        compare_kinds(buffers, comm);                                                                                  \
        return end_blocking(real_##blocking(UNWRAP arguments, comm), buffers);                                         \
    }                                                                                                                  \
    OVERRIDE(nonblocking, UNWRAP parameters, MPI_Comm comm, MPI_Request *request)                                      \
    {                                                                                                                  \
        struct buffers buffers = {bounce_of_allocation(source), bounce_of_allocation(in)};                             \
        return end_nonblocking(real_##nonblocking(UNWRAP arguments, comm, request), buffers, request);                 \
    }

/* How a side is described: by one count, by a count for each rank, or by a datatype for each as well. */
#define EVEN_PARAMETERS(side, Count, Offset) Count side##_count, MPI_Datatype side##_type
#define EVEN_ARGUMENTS(side) side##_count, side##_type
#define V_PARAMETERS(side, Count, Offset) const Count *side##_counts, const Offset *side##_at, MPI_Datatype side##_type
#define V_ARGUMENTS(side) side##_counts, side##_at, side##_type
#define W_PARAMETERS(side, Count, Offset)                                                                              \
    const Count *side##_counts, const Offset *side##_at, const MPI_Datatype *side##_types
#define W_ARGUMENTS(side) side##_counts, side##_at, side##_types

#define MOVE(blocking, nonblocking, send, recv, Count, Offset)                                                         \
    BOTH_FORMS(                                                                                                        \
        blocking, nonblocking, out,                                                                                    \
        (const void *out, send##_PARAMETERS(out, Count, Offset), void *in, recv##_PARAMETERS(in, Count, Offset)),      \
        (OUT, send##_ARGUMENTS(out), IN, recv##_ARGUMENTS(in)))

#define ROOTED_MOVE(blocking, nonblocking, send, recv, Count, Offset)                                                  \
    BOTH_FORMS(blocking, nonblocking, out,                                                                             \
               (const void *out, send##_PARAMETERS(out, Count, Offset), void *in,                                      \
                recv##_PARAMETERS(in, Count, Offset), int root),                                                       \
               (OUT, send##_ARGUMENTS(out), IN, recv##_ARGUMENTS(in), root))

#define REDUCTION(blocking, nonblocking, Count)                                                                        \
    BOTH_FORMS(blocking, nonblocking, out, (const void *out, void *in, Count count, MPI_Datatype type, MPI_Op op),     \
               (OUT, IN, count, type, op))

#define COLLECTIVES(suffix, Count, Offset)                                                                             \
    BOTH_FORMS(Bcast##suffix, Ibcast##suffix, NULL, (void *in, Count count, MPI_Datatype type, int root),              \
               (IN, count, type, root))                                                                                \
    ROOTED_MOVE(Gather##suffix, Igather##suffix, EVEN, EVEN, Count, Offset)                                            \
    ROOTED_MOVE(Gatherv##suffix, Igatherv##suffix, EVEN, V, Count, Offset)                                             \
    ROOTED_MOVE(Scatter##suffix, Iscatter##suffix, EVEN, EVEN, Count, Offset)                                          \
    ROOTED_MOVE(Scatterv##suffix, Iscatterv##suffix, V, EVEN, Count, Offset)                                           \
    MOVE(Allgather##suffix, Iallgather##suffix, EVEN, EVEN, Count, Offset)                                             \
    MOVE(Allgatherv##suffix, Iallgatherv##suffix, EVEN, V, Count, Offset)                                              \
    MOVE(Alltoall##suffix, Ialltoall##suffix, EVEN, EVEN, Count, Offset)                                               \
    MOVE(Alltoallv##suffix, Ialltoallv##suffix, V, V, Count, Offset)                                                   \
    MOVE(Alltoallw##suffix, Ialltoallw##suffix, W, W, Count, Offset)                                                   \
    MOVE(Neighbor_allgather##suffix, Ineighbor_allgather##suffix, EVEN, EVEN, Count, Offset)                           \
    MOVE(Neighbor_allgatherv##suffix, Ineighbor_allgatherv##suffix, EVEN, V, Count, Offset)                            \
    MOVE(Neighbor_alltoall##suffix, Ineighbor_alltoall##suffix, EVEN, EVEN, Count, Offset)                             \
    MOVE(Neighbor_alltoallv##suffix, Ineighbor_alltoallv##suffix, V, V, Count, Offset)                                 \
    MOVE(Neighbor_alltoallw##suffix, Ineighbor_alltoallw##suffix, W, W, Count, MPI_Aint)                               \
    BOTH_FORMS(Reduce##suffix, Ireduce##suffix, out,                                                                   \
               (const void *out, void *in, Count count, MPI_Datatype type, MPI_Op op, int root),                       \
               (OUT, IN, count, type, op, root))                                                                       \
    REDUCTION(Allreduce##suffix, Iallreduce##suffix, Count)                                                            \
    REDUCTION(Reduce_scatter##suffix, Ireduce_scatter##suffix, const Count *)                                          \
    REDUCTION(Reduce_scatter_block##suffix, Ireduce_scatter_block##suffix, Count)                                      \
    REDUCTION(Scan##suffix, Iscan##suffix, Count)                                                                      \
    REDUCTION(Exscan##suffix, Iexscan##suffix, Count)

COLLECTIVES(, int, int)
#if MPI_VERSION >= 4
COLLECTIVES(_c, MPI_Count, MPI_Aint)
#endif

static void compare_kinds(struct buffers buffers, MPI_Comm comm)
{
    if (!getenv("MOCK_UCC"))
        return;
    int own_kind = buffers.send || buffers.recv ? 1 : 2, kinds = 0;
    OK(real_Allreduce(&own_kind, &kinds, 1, MPI_INT, MPI_BOR, comm));
    EXPECT_EQ(kinds, own_kind);
}
