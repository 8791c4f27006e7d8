/* mapped SCENE...: windows that their ranks map. Two ranks or more. */
#include <mpi.h>

#include "rma/ring.h"
#include "support/mpi_test.h"
#include "support/scenes.h"

#define WORLD MPI_COMM_WORLD
enum { MIB = 1 << 20 };

static int expect_own_memory(MPI_Win win, int key, void *base, void *calls)
{
    (void)key;
    EXPECT(ring_attribute(win, MPI_WIN_BASE) == base);
    EXPECT_EQ(*(MPI_Aint *)ring_attribute(win, MPI_WIN_SIZE), 100 + rank);
    ++*(int *)calls;
    return MPI_SUCCESS;
}

/* Before MPI 4.1 the call is refused on such a window. */
static void expect_no_other_memory(MPI_Win win, const char *own)
{
    OK(MPI_Win_set_errhandler(win, MPI_ERRORS_RETURN));
    for (int target = 0; target < ranks; target++) {
        MPI_Aint size = -1;
        char *base = NULL;
        int unit;
        if (MPI_Win_shared_query(win, target, &size, &unit, &base) == MPI_SUCCESS && size > 0)
            EXPECT(target == rank && base == own && size == 100 + rank);
    }
}

static void attributes(void)
{
    MPI_Win win;
    int key, deletions = 0;
    char *memory = device_alloc(KIND_DEVICE, 200);
    OK(MPI_Win_create(memory + 3, 100 + rank, 4 + rank, MPI_INFO_NULL, WORLD, &win));
    EXPECT(ring_attribute(win, MPI_WIN_BASE) == memory + 3);
    EXPECT_EQ(*(MPI_Aint *)ring_attribute(win, MPI_WIN_SIZE), 100 + rank);
    EXPECT_EQ(*(int *)ring_attribute(win, MPI_WIN_DISP_UNIT), 4 + rank);
    EXPECT_EQ(*(int *)ring_attribute(win, MPI_WIN_CREATE_FLAVOR), MPI_WIN_FLAVOR_CREATE);
    EXPECT_EQ(ring_model(win), MPI_WIN_UNIFIED);

    /* The unit is the target's. */
    char data[8];
    device_fill(memory, 200, 9);
    pattern_write(data, 0, sizeof data, (unsigned)rank);
    OK(MPI_Win_fence(0, win));
    OK(MPI_Put(data, sizeof data, MPI_BYTE, right, 5, sizeof data, MPI_BYTE, win));
    OK(MPI_Win_fence(0, win));
    size_t first = 3 + 5 * (4 + (size_t)rank);
    EXPECT_PATTERN(memory, first, 9);
    EXPECT_PATTERN(memory + first, sizeof data, left);
    EXPECT_PATTERN_BETWEEN(memory, first + sizeof data, 200, 9);
    expect_no_other_memory(win, memory + 3);
    OK(MPI_Win_create_keyval(MPI_WIN_NULL_COPY_FN, expect_own_memory, &key, &deletions));
    OK(MPI_Win_set_attr(win, key, memory + 3));
    OK(MPI_Win_free(&win));
    OK(MPI_Win_free_keyval(&key));
    EXPECT_EQ(deletions, 1);
    device_free(KIND_DEVICE, memory);
}

static void put_flush_barrier(void)
{
    enum { BYTES = 2400 };
    struct ring ring = ring_open(KIND_DEVICE, BYTES);
    char *data = device_alloc(KIND_DEVICE, BYTES);
    OK(MPI_Win_lock_all(0, ring.win));
    void *source = device_fill_late(data, BYTES, 20 + (unsigned)rank, NULL);
    OK(MPI_Put(data, BYTES, MPI_BYTE, right, 0, BYTES, MPI_BYTE, ring.win));
    OK(MPI_Win_flush(right, ring.win));
    OK(MPI_Barrier(WORLD));
    EXPECT_PATTERN(ring.memory, BYTES, 20 + left);
    OK(MPI_Win_unlock_all(ring.win));
    device_free(KIND_PINNED, source);
    device_free(KIND_DEVICE, data);
    ring_close(&ring);
}

enum way { BY_BARRIER, BY_IBARRIER, BY_REDUCTION, BY_MESSAGE, WAYS };

static void tell_rank_0(enum way way)
{
    MPI_Request request;
    int word = 0;
    if (way == BY_BARRIER) {
        OK(MPI_Barrier(WORLD));
    } else if (way == BY_IBARRIER) {
        OK(MPI_Ibarrier(WORLD, &request));
        OK(MPI_Wait(&request, MPI_STATUS_IGNORE));
    } else if (way == BY_REDUCTION) {
        OK(MPI_Allreduce(MPI_IN_PLACE, &word, 1, MPI_INT, MPI_SUM, WORLD));
    } else if (rank == 1) {
        OK(MPI_Send(&word, 1, MPI_INT, 0, 0, WORLD));
    } else if (rank == 0) {
        OK(MPI_Recv(&word, 1, MPI_INT, 1, 0, WORLD, MPI_STATUS_IGNORE));
    }
}

/* Rank 1 has yet to read its window when it lets rank 0 write there, under a lock or between two fences. */
static void put_follows_owner(void)
{
    enum { BYTES = 4096 };
    struct ring ring = ring_open(KIND_DEVICE, BYTES);
    char *old = device_alloc(KIND_DEVICE, BYTES), data[BYTES];
    for (unsigned round = 0; round < 2 * WAYS; round++) {
        bool fenced = round >= WAYS;
        struct gate gate;
        if (fenced)
            OK(MPI_Win_fence(0, ring.win));
        if (rank == 1) {
            gate_close(&gate, CU_STREAM_LEGACY);
            device_delay(CU_STREAM_LEGACY, 100);
            OK(cuMemcpyDtoDAsync(as_address(old), as_address(ring.memory), BYTES, CU_STREAM_LEGACY));
        }
        tell_rank_0(round % WAYS);
        if (rank == 1)
            gate_open(&gate);
        if (rank == 0) {
            pattern_write(data, 0, BYTES, round + 2);
            OK(fenced ? MPI_SUCCESS : MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 1, 0, ring.win));
            OK(MPI_Put(data, BYTES, MPI_BYTE, 1, 0, BYTES, MPI_BYTE, ring.win));
            OK(fenced ? MPI_SUCCESS : MPI_Win_unlock(1, ring.win));
        }
        meet_unseen();
        if (fenced)
            OK(MPI_Win_fence(0, ring.win));
        if (rank == 1) {
            EXPECT_PATTERN(old, BYTES, round + 1);
            EXPECT_PATTERN(ring.memory, BYTES, round + 2);
        }
    }
    device_free(KIND_DEVICE, old);
    ring_close(&ring);
}

/* Many calls in quick succession were each behind work that has since ended. The next must not wait for the GPU. */
static void call_after_a_burst(void)
{
    enum { ROUNDS = 10, CALLS = 300 };
    struct ring ring = ring_open(KIND_DEVICE, 64);
    for (int round = 0; round < ROUNDS; round++) {
        struct gate gate;
        for (int call = 0; call < CALLS; call++) {
            OK(cuMemsetD8Async(as_address(ring.memory), 1, 64, CU_STREAM_LEGACY));
            OK(MPI_Send(NULL, 0, MPI_INT, MPI_PROC_NULL, 0, WORLD));
            OK(cuCtxSynchronize());
        }
        gate_close(&gate, CU_STREAM_LEGACY);
        OK(MPI_Send(NULL, 0, MPI_INT, MPI_PROC_NULL, 0, WORLD));
        gate_open(&gate);
        OK(cuCtxSynchronize());
    }
    ring_close(&ring);
}

/* For an MPI that can make no such window, and says so at once. The ranks with a device come late. */
static void no_window_can_be_made(void)
{
    MPI_Win win;
    MPI_Comm comm;
    enum device_kind kind = rank == 0 ? KIND_PAGEABLE : KIND_DEVICE;
    char *memory = device_alloc(kind, MIB), *data = device_alloc(KIND_DEVICE, MIB);
    OK(MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN));
    if (rank != 0)
        meet_unseen();
    EXPECT(MPI_Win_create(memory, MIB, 1, MPI_INFO_NULL, WORLD, &win) != MPI_SUCCESS);
    if (rank == 0)
        meet_unseen();
    OK(MPI_Comm_dup(WORLD, &comm));
    OK(MPI_Bcast(data, MIB, MPI_BYTE, 0, comm));
    OK(MPI_Comm_free(&comm));
    device_free(KIND_DEVICE, data);
    device_free(kind, memory);
}

/* An epoch copies its data at most twice, and nothing of the rest of the window. */
static void fences_copy_nothing(void)
{
    struct ring ring = ring_open(KIND_DEVICE, 16 * MIB);
    char *data = device_alloc(KIND_DEVICE, MIB);
    device_fill(data, MIB, 20 + (unsigned)rank);
    long long copied = device_simulated() ? simcuda_count(SIMCUDA_COPIED_BYTES) : 0;
    long long switches = device_simulated() ? simcuda_count(SIMCUDA_CONTEXT_SWITCHES) : 0;
    OK(MPI_Win_fence(0, ring.win));
    OK(MPI_Put(data, MIB, MPI_BYTE, right, MIB, MIB, MPI_BYTE, ring.win));
    OK(MPI_Win_fence(0, ring.win));
    bool time_sliced = ring_time_sliced();
    EXPECT(!device_simulated() || simcuda_count(SIMCUDA_COPIED_BYTES) - copied <= (1 + time_sliced) * MIB + 1024);
    EXPECT(!device_simulated() || !time_sliced || simcuda_count(SIMCUDA_CONTEXT_SWITCHES) == switches);
    EXPECT_PATTERN(ring.memory + MIB, MIB, 20 + left);
    device_free(KIND_DEVICE, data);
    ring_close(&ring);
}

/* Rank 0 makes its windows on host memory meanwhile, which is nothing to the others. */
static void on_one_rank(void)
{
    enum device_kind kind = rank ? KIND_DEVICE : KIND_PAGEABLE;
    char *memory = device_alloc(kind, 64);
    for (int round = 0; round < 100; round++) {
        MPI_Win win;
        OK(MPI_Barrier(WORLD));
        OK(MPI_Win_create(memory, 64, 1, MPI_INFO_NULL, MPI_COMM_SELF, &win));
        EXPECT_EQ(ring_model(win), MPI_WIN_UNIFIED);
        OK(MPI_Win_free(&win));
    }
    device_free(kind, memory);
}

static void errors(void)
{
    enum { BYTES = 64 };
    struct ring ring = ring_open(KIND_DEVICE, BYTES);
    char *data = device_alloc(KIND_DEVICE, 2 * BYTES);
    MPI_Datatype backward;
    MPI_Request request = MPI_REQUEST_NULL;
    OK(MPI_Type_vector(2, 1, -1, MPI_INT, &backward));
    OK(MPI_Type_commit(&backward));
    device_fill(data, 2 * BYTES, 9);
    EXPECT_RAISED(MPI_Put(data, 1, MPI_BYTE, right, 0, 1, MPI_BYTE, ring.win), MPI_ERR_RMA_SYNC);
    OK(MPI_Win_lock(MPI_LOCK_SHARED, right, 0, ring.win));
    EXPECT_RAISED(MPI_Put(data, 1, MPI_BYTE, rank, 0, 1, MPI_BYTE, ring.win), MPI_ERR_RMA_SYNC);
    EXPECT_RAISED(MPI_Put(data, BYTES, MPI_BYTE, right, 1, BYTES, MPI_BYTE, ring.win), MPI_ERR_RMA_RANGE);
    EXPECT_RAISED(MPI_Get(data, 1, MPI_BYTE, right, BYTES, 1, MPI_BYTE, ring.win), MPI_ERR_RMA_RANGE);
    EXPECT_RAISED(MPI_Put(data, 2, MPI_INT, right, 0, 1, backward, ring.win), MPI_ERR_RMA_RANGE);
    EXPECT_RAISED(MPI_Fetch_and_op(data, data + 8, MPI_INT, right, BYTES - 2, MPI_SUM, ring.win), MPI_ERR_RMA_RANGE);
    EXPECT_RAISED(MPI_Rput(data, 1, MPI_BYTE, right, INTPTR_MAX, 1, MPI_BYTE, ring.win, &request), MPI_ERR_RMA_RANGE);
    EXPECT(request == MPI_REQUEST_NULL);
    EXPECT_RAISED(MPI_Put(data, 9, MPI_BYTE, right, 0, 8, MPI_BYTE, ring.win), MPI_ERR_TRUNCATE);
    EXPECT_RAISED(MPI_Get(data, 7, MPI_BYTE, right, 0, 8, MPI_BYTE, ring.win), MPI_ERR_TRUNCATE);
    EXPECT_RAISED(MPI_Put(data, 1, MPI_BYTE, ranks, 0, 1, MPI_BYTE, ring.win), MPI_ERR_RANK);
    EXPECT_RAISED(MPI_Put(data, -1, MPI_BYTE, right, 0, 1, MPI_BYTE, ring.win), MPI_ERR_COUNT);
    EXPECT_RAISED(MPI_Get(data, 1, MPI_BYTE, right, 0, 1, MPI_DATATYPE_NULL, ring.win), MPI_ERR_TYPE);
    EXPECT_RAISED(MPI_Accumulate(data, 1, MPI_INT, right, 0, 1, MPI_INT, MPI_OP_NULL, ring.win), MPI_ERR_OP);
    OK(MPI_Put(data, 0, MPI_BYTE, right, 2 * BYTES, 0, MPI_BYTE, ring.win));
    OK(MPI_Win_unlock(right, ring.win));
    EXPECT_RAISED(MPI_Put(data, 1, MPI_BYTE, right, 0, 1, MPI_BYTE, ring.win), MPI_ERR_RMA_SYNC);
    OK(MPI_Barrier(WORLD));
    EXPECT_PATTERN(ring.memory, BYTES, rank);
    EXPECT_PATTERN(data, 2 * BYTES, 9);
    OK(MPI_Type_free(&backward));
    device_free(KIND_DEVICE, data);
    ring_close(&ring);
}

/* Rank 0 alone has memory in the window. The others reach it even once their device has been reset. */
static void empty_ranks(void)
{
    enum { BYTES = 64 };
    MPI_Win win;
    CUdevice device = 0;
    OK(cuCtxGetDevice(&device));
    char *memory = device_alloc(KIND_DEVICE, BYTES), data[BYTES];
    device_fill(memory, BYTES, 7);
    OK(MPI_Bcast(memory, BYTES, MPI_BYTE, 0, WORLD));
    OK(MPI_Win_create(rank ? NULL : memory, rank ? 0 : BYTES, 1, MPI_INFO_NULL, WORLD, &win));
    EXPECT_EQ(ring_model(win), MPI_WIN_UNIFIED);
    for (int round = 0; round < 3; round++) {
        if (rank && round == 1)
            OK(cuDevicePrimaryCtxReset(device));
        if (rank && round == 2) {
            device_start(rank);
            memory = device_alloc(KIND_DEVICE, BYTES);
        }
        char *result = round == 1 || !rank ? memset(data, 0, BYTES) : memory;
        OK(MPI_Win_fence(0, win));
        OK(MPI_Get(result, BYTES, MPI_BYTE, 0, 0, BYTES, MPI_BYTE, win));
        OK(MPI_Win_fence(0, win));
        EXPECT_PATTERN(result, BYTES, 7);
    }
    OK(MPI_Win_free(&win));
    device_free(KIND_DEVICE, memory);
}

/* A shortage of memory revokes no mapping of a window that lives, and all of one that is freed. */
static void memory_runs_out(void)
{
    struct ring ring = ring_open(KIND_DEVICE, MIB);
    char data[64];
    CUdeviceptr huge = 0;
    long long mappings = device_simulated() ? simcuda_count(SIMCUDA_MAPPINGS) : 0;
    EXPECT_EQ(cuMemAlloc(&huge, (size_t)1 << 45), CUDA_ERROR_OUT_OF_MEMORY);
    OK(MPI_Win_fence(0, ring.win));
    OK(MPI_Get(data, sizeof data, MPI_BYTE, right, 0, sizeof data, MPI_BYTE, ring.win));
    OK(MPI_Win_fence(0, ring.win));
    EXPECT_PATTERN(data, sizeof data, right);
    EXPECT(!device_simulated() || simcuda_count(SIMCUDA_MAPPINGS) >= ranks - 1);
    ring_close(&ring);
    for (int i = 0; i < 3; i++)
        OK(MPI_Barrier(WORLD));
    EXPECT(!device_simulated() || simcuda_count(SIMCUDA_MAPPINGS) <= mappings - (ranks - 1));
}

static void exchange(const struct ring *ring, size_t bytes)
{
    char data[8];
    pattern_write(data, 0, sizeof data, 20 + (unsigned)rank);
    OK(MPI_Win_fence(0, ring->win));
    OK(MPI_Put(data, sizeof data, MPI_BYTE, right, 0, sizeof data, MPI_BYTE, ring->win));
    OK(MPI_Win_fence(0, ring->win));
    EXPECT_PATTERN(ring->memory, sizeof data, 20 + left);
    EXPECT_PATTERN_BETWEEN(ring->memory, sizeof data, bytes, rank);
}

static void expect_separate(enum device_kind kind)
{
    struct ring ring = ring_open(kind, 64);
    if (kind == KIND_DEVICE)
        EXPECT_EQ(ring_model(ring.win), MPI_WIN_SEPARATE);
    exchange(&ring, 64);
    ring_close(&ring);
}

/* The odd one out comes first in some rounds, and last in others. */
static void one_rank_cannot(void)
{
    for (enum device_kind kind = 0; kind < KIND_VMM_SEAM; kind++) {
        if (kind == KIND_DEVICE)
            continue;
        if ((rank == 1) == kind % 2)
            device_sleep(as_pointer(20));
        expect_separate(rank == 1 ? kind : KIND_DEVICE);
        attributes();
    }
}

static void unmappable(void)
{
    expect_separate(KIND_DEVICE);
}

/* For a rank without the shim, beside those. */
static void on_host(void)
{
    expect_separate(KIND_PAGEABLE);
}

/* Rank 1 has lost count of the communicator's children, and so cannot vote. */
static void after_a_failure_on_one_rank(void)
{
    MPI_Comm comm;
    MPI_Win win;
    char *memory = device_alloc(KIND_DEVICE, 64);
    OK(MPI_Comm_dup(WORLD, &comm));
    OK(MPI_Comm_set_errhandler(comm, MPI_ERRORS_RETURN));
    if (rank == 1)
        EXPECT(MPI_Win_create(memory, -1, 1, MPI_INFO_NULL, comm, &win) != MPI_SUCCESS);
    OK(MPI_Barrier(comm));
    OK(MPI_Win_create(memory, 64, 1, MPI_INFO_NULL, comm, &win));
    EXPECT_EQ(ring_model(win), MPI_WIN_SEPARATE);
    OK(MPI_Win_free(&win));
    OK(MPI_Comm_free(&comm));
    device_free(KIND_DEVICE, memory);
    attributes();
}

static void too_many(void)
{
    enum { WINDOWS = 70 };
    struct ring rings[WINDOWS];
    for (int i = 0; i < WINDOWS; i++)
        rings[i] = ring_open(KIND_DEVICE, 64);
    EXPECT_EQ(ring_model(rings[0].win), MPI_WIN_UNIFIED);
    EXPECT_EQ(ring_model(rings[WINDOWS - 1].win), MPI_WIN_SEPARATE);
    for (int i = 0; i < WINDOWS; i++) {
        exchange(&rings[i], 64);
        ring_close(&rings[i]);
    }
    for (int i = 0; i < 3; i++)
        OK(MPI_Barrier(WORLD));
    attributes();
}

int main(int argc, char **argv)
{
    static const struct scene scenes[] = {{"attributes", attributes},
                                          {"barrier", put_flush_barrier},
                                          {"follows", put_follows_owner},
                                          {"burst", call_after_a_burst},
                                          {"impossible", no_window_can_be_made},
                                          {"cost", fences_copy_nothing},
                                          {"errors", errors},
                                          {"self", on_one_rank},
                                          {"empty", empty_ranks},
                                          {"shortage", memory_runs_out},
                                          {"mixed", one_rank_cannot},
                                          {"unmappable", unmappable},
                                          {"host", on_host},
                                          {"failure", after_a_failure_on_one_rank},
                                          {"many", too_many}};
    ring_start(MPI_THREAD_SINGLE);
    EXPECT(argc > 1 && ranks > 1);
    scenes_play(scenes, sizeof scenes / sizeof *scenes, argv + 1);
    return MPI_Finalize();
}
