/*
 * reclaim SCENE...: rank 0 sends from a large allocation and frees it, on a GPU with room for only one such. A real GPU
 * is filled up to that.
 */
#include <dlfcn.h>
#include <fcntl.h>

#include "support/device.h"
#include "support/mpi_test.h"
#include "support/scenes.h"

#define MIB ((size_t)1 << 20)
#define LARGE (256 * MIB)
#define MESSAGE (4 * MIB)

enum way { PLAIN, PITCHED, ASYNC, FROM_POOL, PHYSICAL, BY_DLSYM, BY_LOOKUP, PER_THREAD, PER_THREAD_POOL, WAYS };

static MPI_Comm pair; /* ranks 0 and 1 */
static int rank;
static void *small;

static void *look_up(const char *call, uint64_t flags)
{
    void *function = NULL;
    OK(cuGetProcAddress(call, &function, 12000, flags, NULL));
    EXPECT(function);
    return function;
}

static CUresult allocate_physical(void)
{
    CUmemAllocationProp properties = {.type = CU_MEM_ALLOCATION_TYPE_PINNED,
                                      .location = {CU_MEM_LOCATION_TYPE_DEVICE, 0}};
    CUmemGenericAllocationHandle handle;
    CUresult result = cuMemCreate(&handle, LARGE, &properties, 0);
    return result ? result : cuMemRelease(handle);
}

static CUresult allocate(enum way way, CUdeviceptr *address)
{
    CUmemoryPool pool;
    OK(cuDeviceGetDefaultMemPool(&pool, 0));
    switch (way) {
    case PLAIN:
        return cuMemAlloc(address, LARGE);
    case PITCHED:
        return cuMemAllocPitch(address, &(size_t){0}, MIB, LARGE / MIB, 4);
    case ASYNC:
        return cuMemAllocAsync(address, LARGE, NULL);
    case FROM_POOL:
        return cuMemAllocFromPoolAsync(address, LARGE, pool, NULL);
    case PHYSICAL:
        return allocate_physical();
    case BY_DLSYM:
        return ((__typeof__(cuMemAlloc) *)dlsym(dlopen("libcuda.so.1", RTLD_LAZY), "cuMemAlloc_v2"))(address, LARGE);
    case BY_LOOKUP:
        return ((__typeof__(cuMemAlloc) *)look_up("cuMemAlloc", 0))(address, LARGE);
    case PER_THREAD:
        return ((__typeof__(cuMemAllocAsync) *)look_up(
            "cuMemAllocAsync", CU_GET_PROC_ADDRESS_PER_THREAD_DEFAULT_STREAM))(address, LARGE, NULL);
    default:
        return ((__typeof__(cuMemAllocFromPoolAsync) *)look_up(
            "cuMemAllocFromPoolAsync", CU_GET_PROC_ADDRESS_PER_THREAD_DEFAULT_STREAM))(address, LARGE, pool, NULL);
    }
}

static CUresult allocate_and_free(enum way way)
{
    CUdeviceptr address = 0;
    CUresult result = allocate(way, &address);
    OK(cuCtxSynchronize());
    OK(cuMemFree(result ? 0 : address));
    OK(cuCtxSynchronize());
    return result;
}

static size_t free_memory(void)
{
    size_t available, total;
    OK(cuMemGetInfo(&available, &total));
    return available;
}

/* The ranks meet through files, so that neither is in any MPI call meanwhile. */
static void meet_outside_mpi(void)
{
    static int meeting;
    char name[32];
    snprintf(name, sizeof name, "met.%d.%d", ++meeting, rank);
    OK(close(creat(name, 0600)));
    snprintf(name, sizeof name, "met.%d.%d", meeting, 1 - rank);
    while (unlink(name) != 0)
        device_sleep(as_pointer(1));
}

static void share_and_free(bool by_collective)
{
    void *buffer = rank == 0 ? device_alloc(KIND_DEVICE, LARGE) : small;
    for (unsigned round = 0; round < 2; round++) {
        device_fill(buffer, MESSAGE, round + 10 * (unsigned)rank);
        if (by_collective)
            OK(MPI_Bcast(buffer, MESSAGE, MPI_BYTE, 0, pair));
        else if (rank == 0)
            OK(MPI_Send(buffer, MESSAGE, MPI_BYTE, 1, 0, pair));
        else
            OK(MPI_Recv(buffer, MESSAGE, MPI_BYTE, 0, 0, pair, MPI_STATUS_IGNORE));
        EXPECT_PATTERN(buffer, MESSAGE, round);
        OK(MPI_Barrier(pair));
    }
    meet_outside_mpi();
    if (rank == 0) {
        device_free(KIND_DEVICE, buffer);
        EXPECT(free_memory() < LARGE);
    }
}

static void reallocate(int by_rank, enum way way, bool by_collective)
{
    share_and_free(by_collective);
    meet_outside_mpi();
    if (rank == by_rank)
        OK(allocate_and_free(way));
    meet_outside_mpi();
}

static void every_way(void)
{
    for (enum way way = 0; way < WAYS; way++)
        reallocate(0, way, false);
}

static void by_the_receiver(void)
{
    reallocate(1, PLAIN, false);
}

static void after_a_collective(void)
{
    reallocate(0, PLAIN, true);
}

static void receiver_in_a_barrier(void)
{
    share_and_free(false);
    if (rank == 0)
        OK(allocate_and_free(PLAIN));
    OK(MPI_Barrier(pair));
}

static void receiver_ahead_in_a_collective(void)
{
    MPI_Request request;
    share_and_free(false);
    if (rank == 1)
        OK(MPI_Ibcast(small, MESSAGE, MPI_BYTE, 0, pair, &request));
    meet_outside_mpi();
    if (rank == 0) {
        OK(allocate_and_free(PLAIN));
        OK(MPI_Ibcast(small, MESSAGE, MPI_BYTE, 0, pair, &request));
    }
    OK(MPI_Wait(&request, MPI_STATUS_IGNORE));
}

/* Closing would wait for work that ends only after the allocation has returned, and would hold up the copy. */
static void receiver_busy(void)
{
    struct gate gate;
    CUstream stream;
    OK(cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING));
    share_and_free(false);
    if (rank == 1)
        gate_close(&gate, stream);
    meet_outside_mpi();
    if (rank == 0)
        EXPECT_EQ(allocate_and_free(PLAIN), CUDA_ERROR_OUT_OF_MEMORY);
    meet_outside_mpi();
    if (rank == 1) {
        device_fill(small, MESSAGE, 0);
        gate_open(&gate);
        OK(cuStreamSynchronize(stream));
    }
    meet_outside_mpi();
    if (rank == 0)
        OK(allocate_and_free(PLAIN));
    meet_outside_mpi();
}

/* The allocation is of all that was free before the message made the shim take its arena. */
static void arena_gives_way(void)
{
    enum { BYTES = 64 * MIB };
    void *buffer = device_alloc(KIND_POOL, BYTES);
    OK(MPI_Barrier(pair));
    size_t available = free_memory();
    for (unsigned round = 0; round < 2; round++) {
        device_fill(buffer, BYTES, round + 10 * (unsigned)rank);
        OK(rank == 0 ? MPI_Send(buffer, BYTES, MPI_BYTE, 1, 0, pair)
                     : MPI_Recv(buffer, BYTES, MPI_BYTE, 0, 0, pair, MPI_STATUS_IGNORE));
        EXPECT_PATTERN(buffer, BYTES, round);
        OK(MPI_Barrier(pair));
    }
    meet_outside_mpi();
    EXPECT(rank != 0 || free_memory() + BYTES <= available);
    if (rank == 0)
        device_alloc(KIND_DEVICE, available - 4 * MIB);
    meet_outside_mpi();
}

static atomic_bool freeing, context_ended;

/* The helper has found the context alive by now. Once it has ended, the address may be the application's. */
static int dawdle_before_free(const char *function, const void *caller)
{
    (void)caller;
    if (strncmp(function, "cuMemFree", strlen("cuMemFree")) == 0 && !atomic_exchange(&freeing, true)) {
        device_sleep(as_pointer(200));
        EXPECT(!context_ended);
    }
    return CUDA_SUCCESS;
}

static void end_context_beside_helper(CUresult (*end)(void))
{
    void *buffer = device_alloc(KIND_POOL, MESSAGE);
    for (int round = 0; round < 2; round++) {
        OK(rank == 0 ? MPI_Send(buffer, MESSAGE, MPI_BYTE, 1, 0, pair)
                     : MPI_Recv(buffer, MESSAGE, MPI_BYTE, 0, 0, pair, MPI_STATUS_IGNORE));
        OK(MPI_Barrier(pair));
    }
    if (rank == 0)
        simcuda_judge(dawdle_before_free);
    meet_outside_mpi();
    if (rank == 1)
        EXPECT_EQ(cuMemAlloc(&(CUdeviceptr){0}, (size_t)1 << 40), CUDA_ERROR_OUT_OF_MEMORY);
    while (rank == 0 && !freeing)
        device_sleep(as_pointer(1));
    if (rank == 0)
        OK(end());
    context_ended = true;
    meet_outside_mpi();
}

static CUresult reset_primary(void)
{
    return ((__typeof__(cuDevicePrimaryCtxReset) *)look_up("cuDevicePrimaryCtxReset", 0))(0);
}

static CUresult release_primary(void)
{
    return cuDevicePrimaryCtxRelease(0);
}

static CUresult destroy_current(void)
{
    CUcontext context = NULL;
    OK(cuCtxGetCurrent(&context));
    return cuCtxDestroy(context);
}

static void beside_a_reset(void)
{
    end_context_beside_helper(reset_primary);
}

static void beside_a_release(void)
{
    end_context_beside_helper(release_primary);
}

static void beside_a_destroy(void)
{
    OK(cuCtxCreate(&(CUcontext){0}, 0, 0));
    end_context_beside_helper(destroy_current);
}

/* Rank 2 passes no device memory. */
static void by_a_dormant_rank(void)
{
    if (rank < 2)
        share_and_free(false);
    if (rank == 0)
        OK(close(creat("freed", 0600)));
    while (rank == 2 && unlink("freed") != 0)
        device_sleep(as_pointer(1));
    if (rank == 2) {
        OK(allocate_and_free(PLAIN));
        OK(close(creat("allocated", 0600)));
    }
    while (access("allocated", F_OK) != 0)
        device_sleep(as_pointer(1));
    OK(MPI_Barrier(MPI_COMM_WORLD));
    if (rank == 2)
        OK(unlink("allocated"));
}

int main(int argc, char **argv)
{
    static const struct scene scenes[] = {{"ways", every_way},
                                          {"receiver", by_the_receiver},
                                          {"collective", after_a_collective},
                                          {"barrier", receiver_in_a_barrier},
                                          {"ahead", receiver_ahead_in_a_collective},
                                          {"dormant", by_a_dormant_rank},
                                          {"arena", arena_gives_way},
                                          {"reset", beside_a_reset},
                                          {"release", beside_a_release},
                                          {"destroy", beside_a_destroy},
                                          {"busy", receiver_busy}};
    OK(MPI_Init(&argc, &argv));
    rank = rank_in(MPI_COMM_WORLD);
    OK(MPI_Comm_split(MPI_COMM_WORLD, rank / 2, 0, &pair));
    device_start(0);
    small = device_alloc(KIND_DEVICE, MESSAGE);
    if (rank < 2)
        OK(MPI_Bcast(small, 1, MPI_BYTE, 0, pair));
    OK(MPI_Barrier(MPI_COMM_WORLD));
    if (rank == 0)
        device_alloc(KIND_DEVICE, free_memory() - LARGE - LARGE / 2);
    OK(MPI_Barrier(pair));
    scenes_play(scenes, LENGTH(scenes), argv + 1);
    OK(MPI_Finalize());
}
