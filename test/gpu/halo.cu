/* A CUDA runtime program that hands MPI what a slow kernel has yet to write. It knows nothing of the shim. */
#include <mpi.h>

#include "runtime.h"

enum { STEPS = 6, THREADS = 256, DELAY_CYCLES = 4000000 };

__device__ int value_of(int rank, int step, int index)
{
    return index * 64 + step * 8 + rank + 1;
}

__global__ void delay()
{
    for (long long start = clock64(); clock64() - start < DELAY_CYCLES;)
        continue;
}

__global__ void produce(int *edge, int count, int stride, int rank, int step)
{
    int index = blockIdx.x * blockDim.x + threadIdx.x;
    if (index < count)
        edge[index * stride] = value_of(rank, step, index);
}

__global__ void consume(const int *halo, int count, int stride, int rank, int step, int *wrong)
{
    int index = blockIdx.x * blockDim.x + threadIdx.x;
    if (index < count && halo[index * stride] != value_of(rank, step, index))
        atomicAdd(wrong, 1);
}

/* With a stride of 1 the edge and the halo are two rows of a block; otherwise they are two of its columns. */
static void exchange(int count, int stride, int *wrong)
{
    int rank, ranks, *edge;
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    int to = (rank + 1) % ranks, from = (rank + ranks - 1) % ranks, blocks = (count + THREADS - 1) / THREADS;
    CUDA(cudaMalloc(&edge, sizeof(int) * 2 * count * stride));
    int *halo = edge + (stride == 1 ? count : 1);
    MPI_Datatype type;
    MPI_Type_vector(count, 1, stride, MPI_INT, &type);
    MPI_Type_commit(&type);

    for (int step = 0; step < STEPS; step++) {
        delay<<<1, 1>>>();
        produce<<<blocks, THREADS>>>(edge, count, stride, rank, step);
        if (step % 2) {
            MPI_Request requests[2];
            MPI_Irecv(halo, 1, type, from, 0, MPI_COMM_WORLD, &requests[0]);
            MPI_Isend(edge, 1, type, to, 0, MPI_COMM_WORLD, &requests[1]);
            MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
        } else {
            MPI_Sendrecv(edge, 1, type, to, 0, halo, 1, type, from, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        }
        consume<<<blocks, THREADS>>>(halo, count, stride, from, step, wrong);
    }
    CUDA(cudaGetLastError());
    MPI_Type_free(&type);
    CUDA(cudaFree(edge));
}

int main(int argc, char **argv)
{
    int *counter, wrong;
    MPI_Init(&argc, &argv);
    CUDA(cudaMalloc(&counter, sizeof *counter));
    CUDA(cudaMemset(counter, 0, sizeof *counter));
    for (int count : {1, 1000, 100000, 4 << 20})
        exchange(count, 1, counter);
    exchange(16384, 128, counter);
    CUDA(cudaMemcpy(&wrong, counter, sizeof wrong, cudaMemcpyDeviceToHost));
    printf("%d wrong\n", wrong);
    MPI_Finalize();
    return wrong != 0;
}
