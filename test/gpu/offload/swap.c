/*
 * Two ranks swap arrays that GCC's OpenACC or OpenMP offloading has put on the GPU, between a kernel that writes them
 * and one that checks them. GCC's runtime works in a context of its own, and never activates the primary one.
 */
#include "support/device.h"
#include "support/mpi_test.h"

#define PRAGMA(...) _Pragma(#__VA_ARGS__)
#ifdef _OPENACC
#define WITH_DEVICE_COPIES PRAGMA(acc data create(out [0:count], in [0:count]))
#define WITH_DEVICE_ADDRESSES PRAGMA(acc host_data use_device(out, in))
#define KERNEL(...) PRAGMA(acc parallel loop present(out [0:count], in [0:count]) __VA_ARGS__)
#else
#define WITH_DEVICE_COPIES PRAGMA(omp target data map(alloc : out [0:count], in [0:count]))
#define WITH_DEVICE_ADDRESSES PRAGMA(omp target data use_device_ptr(out, in))
#define KERNEL(...) PRAGMA(omp target teams distribute parallel for __VA_ARGS__)
#endif

static void transfer(const int *out, int *in, int count, int peer, bool collective)
{
    int counts[2] = {0}, at[2] = {0};
    counts[peer] = count;
    EXPECT(device_owns(out) && device_owns(in));
    OK(collective ? MPI_Alltoallv(out, counts, at, MPI_INT, in, counts, at, MPI_INT, MPI_COMM_WORLD)
                  : MPI_Sendrecv(out, count, MPI_INT, peer, 0, in, count, MPI_INT, peer, 0, MPI_COMM_WORLD,
                                 MPI_STATUS_IGNORE));
}

static int count_right(int count, int rank, bool collective)
{
    int *out = device_alloc(KIND_PAGEABLE, count * sizeof *out), *in = device_alloc(KIND_PAGEABLE, count * sizeof *in);
    int right = 0, peer = 1 - rank;
    WITH_DEVICE_COPIES
    {
        KERNEL()
        for (int i = 0; i < count; i++) {
            out[i] = 4 * i + 2 * collective + rank;
            in[i] = -1;
        }
        WITH_DEVICE_ADDRESSES
        transfer(out, in, count, peer, collective);
        KERNEL(reduction(+ : right))
        for (int i = 0; i < count; i++)
            right += in[i] == 4 * i + 2 * collective + peer;
    }
    free(out);
    free(in);
    return right;
}

int main(void)
{
    OK(MPI_Init(NULL, NULL));
    EXPECT_EQ(size_of(MPI_COMM_WORLD), 2);
    for (int count = 4 << 20; count > 0; count /= 128) {
        EXPECT_EQ(count_right(count, rank_in(MPI_COMM_WORLD), false), count);
        EXPECT_EQ(count_right(count, rank_in(MPI_COMM_WORLD), true), count);
    }
    return MPI_Finalize();
}
