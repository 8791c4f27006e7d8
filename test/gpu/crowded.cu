/*
 * Between a solver's small reductions, the last rank fills the GPU with a kernel that waits for the next one to end.
 * Under MPS no other rank's kernel can start meanwhile.
 */
#include <mpi.h>

#include "runtime.h"

enum { THREADS = 256, ROUNDS = 3, WARM_UPS = 100 };
constexpr long long PATIENCE_CYCLES = 5000000000;

struct flags {
    volatile int started, released, gave_up;
};

__global__ void occupy(flags *flags)
{
    if (blockIdx.x == gridDim.x - 1)
        flags->started = 1;
    long long start = clock64();
    while (threadIdx.x == 0 && !flags->released && !flags->gave_up)
        if (clock64() - start > PATIENCE_CYCLES)
            flags->gave_up = 1;
    __syncthreads();
}

static int attribute(cudaDeviceAttr which)
{
    int value;
    CUDA(cudaDeviceGetAttribute(&value, which, 0));
    return value;
}

int main(int argc, char **argv)
{
    int rank, ranks, *one, *sum, wrong = 0;
    flags *flags;
    cudaStream_t stream;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    CUDA(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
    CUDA(cudaMallocHost(&flags, sizeof *flags));
    CUDA(cudaMalloc(&one, sizeof *one));
    CUDA(cudaMalloc(&sum, sizeof *sum));
    int blocks =
        attribute(cudaDevAttrMultiProcessorCount) * attribute(cudaDevAttrMaxThreadsPerMultiProcessor) / THREADS;

    for (int call = 1; call <= ROUNDS * WARM_UPS; call++) {
        int found;
        CUDA(cudaMemcpy(one, &call, sizeof call, cudaMemcpyHostToDevice));
        CUDA(cudaDeviceSynchronize());
        MPI_Barrier(MPI_COMM_WORLD);
        flags->started = flags->released = flags->gave_up = 0;
        if (call % WARM_UPS == 0 && rank == ranks - 1) {
            occupy<<<blocks, THREADS, 0, stream>>>(flags);
            CUDA(cudaGetLastError());
            while (!flags->started && !flags->gave_up)
                continue;
        }
        MPI_Allreduce(one, sum, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
        if (rank != ranks - 1)
            CUDA(cudaDeviceSynchronize());
        MPI_Barrier(MPI_COMM_WORLD);
        flags->released = 1;
        CUDA(cudaDeviceSynchronize());
        CUDA(cudaMemcpy(&found, sum, sizeof found, cudaMemcpyDeviceToHost));
        wrong += found != ranks * call || flags->gave_up;
    }
    printf("%d wrong\n", wrong);
    MPI_Finalize();
    return wrong != 0;
}
