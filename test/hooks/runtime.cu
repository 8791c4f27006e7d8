/* The repairs as a program built with the CUDA runtime meets them, kernels included. Needs a real GPU. */
#include <cuda.h>
#include <cuda_runtime.h>
#include <sys/mman.h>

#include <atomic>
#include <thread>

#define _Noreturn __attribute__((noreturn))
#include "support/expect.h"

static const int COUNT = 1 << 18;
static const size_t BYTES = COUNT * sizeof(int);

__global__ void add(int *to, const int *from, int amount)
{
    int at = blockIdx.x * blockDim.x + threadIdx.x;
    to[at] = (from ? from[at] : at) + amount;
}

__global__ void wait_for(volatile int *flag)
{
    while (!*flag)
        continue;
}

/* A kernel in the current context must read i + amount at every index. */
static void expect_kernel_reads(const int *data, int amount)
{
    static int host[COUNT];
    int *copy;
    OK(cudaMalloc(&copy, BYTES));
    add<<<COUNT / 256, 256>>>(copy, data, 0);
    OK(cudaMemcpy(host, copy, BYTES, cudaMemcpyDeviceToHost));
    for (int i = 0; i < COUNT; i++)
        EXPECT_EQ(host[i], i + amount);
    OK(cudaFree(copy));
}

static void own_handle(bool in_other_context)
{
    int *data;
    cudaEvent_t filled;
    cudaIpcMemHandle_t memory;
    cudaIpcEventHandle_t event;
    OK(cudaMalloc(&data, BYTES));
    OK(cudaEventCreateWithFlags(&filled, cudaEventInterprocess | cudaEventDisableTiming));
    add<<<COUNT / 256, 256>>>(data, nullptr, 7);
    OK(cudaEventRecord(filled));
    OK(cudaIpcGetMemHandle(&memory, data));
    OK(cudaIpcGetEventHandle(&event, filled));
    if (in_other_context)
        OK(cudaDeviceSynchronize());

    std::thread([&] {
        CUcontext other;
        void *opened;
        cudaEvent_t opened_event;
        if (in_other_context)
            OK(cuCtxCreate_v4(&other, nullptr, 0, 0));
        OK(cudaIpcOpenMemHandle(&opened, memory, cudaIpcMemLazyEnablePeerAccess));
        EXPECT_EQ(cudaIpcOpenEventHandle(&opened_event, event) == cudaSuccess, !in_other_context);
        if (!in_other_context) {
            OK(cudaStreamWaitEvent(nullptr, opened_event));
            OK(cudaEventDestroy(opened_event));
        }
        expect_kernel_reads((int *)opened, 7);
        OK(cudaIpcCloseMemHandle(opened));
    }).join();

    expect_kernel_reads(data, 7);
    OK(cudaEventQuery(filled));
    OK(cudaEventDestroy(filled));
    OK(cudaFree(data));
}

static int *map_filled(void *place, int amount)
{
    void *start =
        mmap(place, 2 * BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | (place ? MAP_FIXED : 0), -1, 0);
    EXPECT(start != MAP_FAILED);
    for (int i = 0; i < 2 * COUNT; i++)
        ((int *)start)[i] = i + amount;
    return (int *)start;
}

static void mapped_overlap()
{
    int *host = map_filled(nullptr, 1), *mapped;
    OK(cudaHostRegister(host, BYTES, cudaHostRegisterMapped));
    OK(cudaHostGetDevicePointer(&mapped, host, 0));
    OK(cudaHostRegister(host + COUNT / 2, BYTES, cudaHostRegisterDefault));
    expect_kernel_reads(mapped, 1);
    OK(cudaHostUnregister(host + COUNT / 2));
    expect_kernel_reads(mapped, 1);

    map_filled(host, 2);
    OK(cudaHostRegister(host, BYTES, cudaHostRegisterMapped));
    expect_kernel_reads(mapped, 2);
    OK(cudaHostUnregister(host));
    OK(cudaHostUnregister(host));
}

static void graph_keeps_pin()
{
    int *host = map_filled(nullptr, 3), *copy;
    cudaGraph_t graph;
    cudaGraphExec_t upload;
    OK(cudaMalloc(&copy, BYTES));
    OK(cudaHostRegister(host, BYTES, cudaHostRegisterDefault));
    OK(cudaStreamBeginCapture(cudaStreamPerThread, cudaStreamCaptureModeGlobal));
    OK(cudaMemcpyAsync(copy, host, BYTES, cudaMemcpyHostToDevice, cudaStreamPerThread));
    OK(cudaStreamEndCapture(cudaStreamPerThread, &graph));
    OK(cudaGraphInstantiate(&upload, graph));
    EXPECT_EQ(cudaHostRegister(host, BYTES, cudaHostRegisterDefault), cudaErrorHostMemoryAlreadyRegistered);
    OK(cudaGraphLaunch(upload, nullptr));
    expect_kernel_reads(copy, 3);
}

/* One thread keeps kernels and copies busy on a range while another registers and unregisters across its end. */
static void busy_overlap()
{
    int *host = map_filled(nullptr, 3), *copy;
    cudaStream_t stream;
    OK(cudaMalloc(&copy, BYTES));
    OK(cudaHostRegister(host, BYTES, cudaHostRegisterMapped));
    OK(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));

    std::atomic<bool> done(false);
    std::thread user([&] {
        while (!done) {
            add<<<COUNT / 256, 256, 0, stream>>>(copy, host, 0);
            OK(cudaMemcpyAsync(copy, host, BYTES, cudaMemcpyHostToDevice, cudaStreamPerThread));
            OK(cudaStreamSynchronize(cudaStreamPerThread));
            OK(cudaStreamSynchronize(stream));
        }
    });
    for (int round = 0; round < 100; round++) {
        OK(cudaHostRegister(host + COUNT / 2, BYTES, cudaHostRegisterDefault));
        OK(cudaHostUnregister(host + COUNT / 2));
    }
    done = true;
    user.join();
    expect_kernel_reads(copy, 3);
}

/* The kernel ends only after the second registration has returned. */
static void waiting_kernel()
{
    int *host = map_filled(nullptr, 0);
    cudaStream_t stream;
    OK(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
    OK(cudaHostRegister(host, BYTES, cudaHostRegisterMapped));
    wait_for<<<1, 1, 0, stream>>>(host);
    cudaError_t result = cudaHostRegister(host, BYTES, cudaHostRegisterDefault);
    *(volatile int *)host = 1;
    OK(cudaStreamSynchronize(stream));
    EXPECT_EQ(result, cudaErrorHostMemoryAlreadyRegistered);
}

int main(int argc, char **argv)
{
    EXPECT_EQ(argc, 2);
    EXPECT_ONE_OF(argv[1], "mapped-overlap|busy-overlap|graph|waiting-kernel|other-context|own-handle");
    if (strcmp(argv[1], "mapped-overlap") == 0)
        mapped_overlap();
    else if (strcmp(argv[1], "busy-overlap") == 0)
        busy_overlap();
    else if (strcmp(argv[1], "graph") == 0)
        graph_keeps_pin();
    else if (strcmp(argv[1], "waiting-kernel") == 0)
        waiting_kernel();
    else
        own_handle(strcmp(argv[1], "other-context") == 0);
    return 0;
}
