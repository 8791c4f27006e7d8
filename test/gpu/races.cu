/*
 * A CUDA runtime program whose kernels fill the GPU, and race with its MPI calls. With an argument it synchronises
 * first, and is correct. It has two ranks, and knows nothing of the shim.
 */
#include <mpi.h>

#include "runtime.h"

/* The findings name these functions. */
#define CASE extern "C" __attribute__((noinline)) void

enum { COUNT = 1 << 16, STRIDE = 4, THREADS = 1024, BLOCKS = 200000, BLOCK_CYCLES = 100000 };

static bool correct;
static int peer, value, wrong, *out, *in;
static cudaStream_t stream;

/* Many waves of blocks, of which the last ones write. */
__global__ void produce(int *buffer, int value)
{
    for (long long start = clock64(); clock64() - start < BLOCK_CYCLES;)
        continue;
    int index = (BLOCKS - 1 - blockIdx.x) * THREADS + threadIdx.x;
    if (index < COUNT)
        buffer[index] = value;
}

static void launch(int *buffer, cudaStream_t on)
{
    produce<<<BLOCKS, THREADS, 0, on>>>(buffer, ++value);
    CUDA(cudaGetLastError());
}

static void synchronise()
{
    if (correct)
        CUDA(cudaDeviceSynchronize());
}

static void expect_received(int expected)
{
    int first;
    CUDA(cudaDeviceSynchronize());
    CUDA(cudaMemcpy(&first, in, sizeof first, cudaMemcpyDeviceToHost));
    wrong += first != expected;
}

#define EXCHANGE(from, count, type)                                                                                    \
    do {                                                                                                               \
        synchronise();                                                                                                 \
        MPI_Sendrecv(from, count, type, peer, 0, in, count, type, peer, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);         \
        expect_received(value);                                                                                        \
    } while (0)

CASE own_stream()
{
    launch(out, stream);
    EXCHANGE(out, COUNT, MPI_INT);
}

CASE default_stream()
{
    launch(out, nullptr);
    EXCHANGE(out, COUNT, MPI_INT);
}

CASE one_number()
{
    launch(out, stream);
    EXCHANGE(out, 1, MPI_INT);
}

CASE column()
{
    MPI_Datatype type;
    MPI_Type_vector(COUNT / STRIDE, 1, STRIDE, MPI_INT, &type);
    MPI_Type_commit(&type);
    launch(out, stream);
    EXCHANGE(out, 1, type);
    MPI_Type_free(&type);
}

CASE managed_memory()
{
    int *buffer;
    CUDA(cudaMallocManaged(&buffer, COUNT * sizeof *buffer));
    launch(buffer, stream);
    CUDA(cudaDeviceSynchronize());
    launch(buffer, stream);
    EXCHANGE(buffer, COUNT, MPI_INT);
    CUDA(cudaFree(buffer));
}

CASE pool_memory()
{
    int *buffer;
    CUDA(cudaMallocAsync(&buffer, COUNT * sizeof *buffer, stream));
    launch(buffer, stream);
    EXCHANGE(buffer, COUNT, MPI_INT);
    CUDA(cudaFreeAsync(buffer, stream));
}

CASE staged_by_hand()
{
    int *pinned;
    CUDA(cudaMallocHost(&pinned, COUNT * sizeof *pinned));
    launch(out, stream);
    CUDA(cudaMemcpyAsync(pinned, out, COUNT * sizeof *pinned, cudaMemcpyDeviceToHost, stream));
    EXCHANGE(pinned, COUNT, MPI_INT);
    CUDA(cudaFreeHost(pinned));
}

CASE graph()
{
    cudaGraph_t captured;
    cudaGraphExec_t executable;
    CUDA(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
    launch(out, stream);
    CUDA(cudaStreamEndCapture(stream, &captured));
    CUDA(cudaGraphInstantiateWithFlags(&executable, captured, 0));
    CUDA(cudaGraphLaunch(executable, stream));
    EXCHANGE(out, COUNT, MPI_INT);
    CUDA(cudaGraphExecDestroy(executable));
    CUDA(cudaGraphDestroy(captured));
}

CASE reduction()
{
    launch(out, stream);
    synchronise();
    MPI_Allreduce(out, in, COUNT, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    expect_received(2 * value);
}

CASE halo()
{
    MPI_Request requests[2];
    launch(out, stream);
    synchronise();
    MPI_Irecv(in, COUNT, MPI_INT, peer, 0, MPI_COMM_WORLD, &requests[0]);
    MPI_Isend(out, COUNT, MPI_INT, peer, 0, MPI_COMM_WORLD, &requests[1]);
    MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
    expect_received(value);
}

/* The kernel that is to overlap with the halo belongs on another buffer. */
CASE overlap()
{
    MPI_Request requests[2];
    MPI_Irecv(in, COUNT, MPI_INT, peer, 0, MPI_COMM_WORLD, &requests[0]);
    MPI_Isend(out, COUNT, MPI_INT, peer, 0, MPI_COMM_WORLD, &requests[1]);
    launch(correct ? out + COUNT : out, stream);
    MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
    CUDA(cudaDeviceSynchronize());
}

int main(int argc, char **argv)
{
    int rank;
    correct = argc > 1;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    peer = 1 - rank;
    CUDA(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
    CUDA(cudaMalloc(&out, 2 * COUNT * sizeof *out));
    CUDA(cudaMalloc(&in, COUNT * sizeof *in));
    for (auto run : {own_stream, default_stream, one_number, column, managed_memory, pool_memory, staged_by_hand, graph,
                     reduction, halo, overlap}) {
        CUDA(cudaDeviceSynchronize());
        MPI_Barrier(MPI_COMM_WORLD);
        run();
    }
    MPI_Finalize();
    if (wrong)
        fprintf(stderr, "%d exchanges were wrong\n", wrong);
    return wrong != 0;
}
