/* Windows on device memory that are not mapped: their attributes, how the two copies merge, and what is refused. */
#include <mpi.h>

#include "rma/ring.h"

static void attributes(void)
{
    struct ring device = ring_open(KIND_DEVICE, 100), host = ring_open(KIND_PAGEABLE, 100);
    EXPECT(ring_attribute(device.win, MPI_WIN_BASE) == device.memory);
    EXPECT_EQ(*(MPI_Aint *)ring_attribute(device.win, MPI_WIN_SIZE), 100);
    EXPECT_EQ(*(int *)ring_attribute(device.win, MPI_WIN_CREATE_FLAVOR), MPI_WIN_FLAVOR_CREATE);
    EXPECT_EQ(ring_model(device.win), MPI_WIN_SEPARATE);
    EXPECT(ring_attribute(host.win, MPI_WIN_BASE) == host.memory);
    EXPECT_EQ(ring_model(host.win), MPI_WIN_UNIFIED);
    ring_close(&host);
    ring_close(&device);
}

/* In one epoch the owner changes the odd bytes and its neighbour the even ones, over several chunks of the merge. */
static void neighbouring_bytes_both_survive(void)
{
    enum { BYTES = (1 << 20) + 4098, FIRST = BYTES - 9000 };
    struct ring ring = ring_open(KIND_DEVICE, BYTES);
    char *wanted = device_read(ring.memory, BYTES), update[(BYTES - FIRST) / 2];
    MPI_Datatype even;
    OK(MPI_Type_vector(sizeof update, 1, 2, MPI_BYTE, &even));
    OK(MPI_Type_commit(&even));
    pattern_write(update, 0, sizeof update, 30);

    OK(MPI_Win_fence(0, ring.win));
    OK(MPI_Put(update, sizeof update, MPI_BYTE, right, FIRST, 1, even, ring.win));
    for (int i = 1; i < BYTES; i += 2)
        wanted[i] = (char)~wanted[i];
    device_copy(ring.memory, wanted, FIRST);
    OK(cuMemcpy2DAsync(&(CUDA_MEMCPY2D){.srcMemoryType = CU_MEMORYTYPE_HOST,
                                        .srcHost = wanted + FIRST + 1,
                                        .srcPitch = 2,
                                        .dstMemoryType = CU_MEMORYTYPE_DEVICE,
                                        .dstDevice = as_address(ring.memory + FIRST + 1),
                                        .dstPitch = 2,
                                        .WidthInBytes = 1,
                                        .Height = sizeof update},
                       NULL));
    OK(MPI_Win_fence(MPI_MODE_NOSTORE, ring.win));

    for (size_t i = 0; i < sizeof update; i++)
        wanted[FIRST + 2 * i] = update[i];
    char *found = device_read(ring.memory, BYTES);
    OK(memcmp(found, wanted, BYTES));
    memset(found, 0, BYTES);
    OK(MPI_Get(found, BYTES, MPI_BYTE, rank, 0, BYTES, MPI_BYTE, ring.win));
    OK(MPI_Win_fence(0, ring.win));
    OK(memcmp(found, wanted, BYTES));
    OK(MPI_Type_free(&even));
    free(found);
    free(wanted);
    ring_close(&ring);
}

/* A third of the bytes keep their value; the window is not aligned, and ends in part of a word. */
static void scattered_changes_arrive(void)
{
    enum { BYTES = 20003 };
    MPI_Win win;
    char update[BYTES], *memory = device_alloc(KIND_DEVICE, BYTES + 2);
    device_fill(memory, BYTES + 2, 9);
    device_copy(update, memory + 1, BYTES);
    for (int i = 0; i < BYTES; i++)
        update[i] = (char)(update[i] + (i * i / 7 + 1) % 3);
    OK(MPI_Win_create(memory + 1, BYTES, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &win));
    OK(MPI_Win_fence(0, win));
    OK(MPI_Put(update, BYTES, MPI_BYTE, right, 0, BYTES, MPI_BYTE, win));
    long long copies = device_simulated() ? simcuda_count(SIMCUDA_COPIES) : 0;
    OK(MPI_Win_fence(0, win));
    EXPECT(!device_simulated() || getenv("SIMCUDA_FAIL") || simcuda_count(SIMCUDA_COPIES) - copies < 10);

    char *found = device_read(memory + 1, BYTES);
    OK(memcmp(found, update, BYTES));
    EXPECT_PATTERN(memory, 1, 9);
    EXPECT_PATTERN_BETWEEN(memory, BYTES + 1, BYTES + 2, 9);
    OK(MPI_Win_free(&win));
    free(found);
    device_free(KIND_DEVICE, memory);
}

/* The owner stores and merges as fast as it can, while its neighbour counts in the next word. */
static void merging_loses_no_concurrent_update(void)
{
    enum { ROUNDS = 300 };
    struct ring ring = ring_open(KIND_DEVICE, 2 * sizeof(int));
    int words[2] = {0}, one = 1;
    device_copy(ring.memory, words, sizeof words);
    OK(MPI_Win_lock_all(0, ring.win));
    OK(MPI_Win_sync(ring.win));
    OK(MPI_Barrier(MPI_COMM_WORLD));
    for (int i = 1; i <= ROUNDS; i++) {
        OK(MPI_Accumulate(&one, 1, MPI_INT, right, 0, 1, MPI_INT, MPI_SUM, ring.win));
        device_copy(ring.memory + sizeof i, &i, sizeof i);
        OK(MPI_Win_sync(ring.win));
    }
    OK(MPI_Win_flush_all(ring.win));
    OK(MPI_Barrier(MPI_COMM_WORLD));
    OK(MPI_Win_sync(ring.win));
    device_copy(words, ring.memory, sizeof words);
    EXPECT(words[0] == ROUNDS && words[1] == ROUNDS);
    OK(MPI_Get(words, 2, MPI_INT, right, 0, 2, MPI_INT, ring.win));
    OK(MPI_Win_unlock_all(ring.win));
    EXPECT(words[0] == ROUNDS && words[1] == ROUNDS);
    ring_close(&ring);
}

/* As with the corners of a halo, the second epoch reads what the first one fetched into the window. */
static void results_in_the_window_are_public_at_the_fence(void)
{
    enum { PART = 64 };
    struct ring ring = ring_open(KIND_DEVICE, 3 * PART);
    void *source = device_fill_late(ring.memory, PART, 40 + (unsigned)rank, NULL);
    for (int step = 0; step < 2; step++) {
        OK(MPI_Win_fence(0, ring.win));
        OK(MPI_Get(ring.memory + (step + 1) * PART, PART, MPI_BYTE, right, step * PART, PART, MPI_BYTE, ring.win));
    }
    OK(MPI_Win_fence(0, ring.win));
    EXPECT_PATTERN(ring.memory + PART, PART, 40 + right);
    EXPECT_PATTERN(ring.memory + 2 * PART, PART, 40 + (right + 1) % ranks);

    /* A result that equals the public copy must still replace a store made since. */
    OK(MPI_Win_fence(MPI_MODE_NOSUCCEED, ring.win));
    OK(MPI_Win_lock_all(0, ring.win));
    device_fill(ring.memory + PART, PART, 9);
    OK(MPI_Get(ring.memory + PART, PART, MPI_BYTE, right, 0, PART, MPI_BYTE, ring.win));
    OK(MPI_Win_flush_local(right, ring.win));
    EXPECT_PATTERN(ring.memory + PART, PART, 40 + right);
    OK(MPI_Win_unlock_all(ring.win));
    device_free(KIND_PINNED, source);
    ring_close(&ring);
}

/* Rank 0 updates rank 1 after that rank's last synchronisation. */
static void update_late(const struct ring *ring, unsigned seed)
{
    char bytes[8];
    pattern_write(bytes, 0, sizeof bytes, seed);
    OK(MPI_Barrier(MPI_COMM_WORLD));
    if (rank == 0) {
        OK(MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 1, 0, ring->win));
        OK(MPI_Put(bytes, sizeof bytes, MPI_BYTE, 1, 0, sizeof bytes, MPI_BYTE, ring->win));
        OK(MPI_Win_unlock(1, ring->win));
    }
    OK(MPI_Barrier(MPI_COMM_WORLD));
}

static void free_delivers_the_last_updates(void)
{
    struct ring ring = ring_open(KIND_DEVICE, 8);
    update_late(&ring, 50);
    OK(MPI_Win_free(&ring.win));
    EXPECT_PATTERN(ring.memory, 8, rank == 1 ? 50 : rank);
    device_free(KIND_DEVICE, ring.memory);
}

static void memory_freed_first_is_not_written(void)
{
    struct ring ring = ring_open(KIND_DEVICE, 8);
    update_late(&ring, 50);
    device_free(KIND_DEVICE, ring.memory);
    ring.memory = device_alloc(KIND_DEVICE, 8);
    device_fill(ring.memory, 8, 9);
    OK(MPI_Win_free(&ring.win));
    EXPECT_PATTERN(ring.memory, 8, 9);
    device_free(KIND_DEVICE, ring.memory);
}

static void conflict_is_an_error(void)
{
    struct ring ring = ring_open(KIND_DEVICE, 8);
    if (rank == 1)
        device_fill(ring.memory, 8, 9);
    update_late(&ring, 50);
    if (rank == 1)
        EXPECT_RAISED(MPI_Win_fence(0, ring.win), MPI_ERR_RMA_CONFLICT);
    else
        OK(MPI_Win_fence(0, ring.win));
    EXPECT_PATTERN(ring.memory, 8, rank == 1 ? 50 : rank);
    ring_close(&ring);
}

static void bad_window_leaves_nobody_waiting(void)
{
    MPI_Win win;
    char *memory = device_alloc(KIND_DEVICE, 64);
    OK(MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN));
    int rc = MPI_Win_create(memory, rank == 1 ? 8 << 20 : 64, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &win);
    EXPECT_EQ(rc, rank == 1 ? MPI_ERR_BUFFER : MPI_SUCCESS);
    OK(MPI_Win_fence(0, win));
    OK(MPI_Win_free(&win));
    device_free(KIND_DEVICE, memory);
}

static void dynamic_windows(void)
{
    enum { BYTES = 64 };
    MPI_Win win;
    MPI_Aint address = 0;
    char host[BYTES], *device = device_alloc(KIND_DEVICE, BYTES);
    pattern_write(host, 0, BYTES, (unsigned)rank);
    OK(MPI_Win_create_dynamic(MPI_INFO_NULL, MPI_COMM_WORLD, &win));
    ring_count_errors(win);
    if (rank == 1)
        EXPECT_RAISED(MPI_Win_attach(win, device, BYTES), MPI_ERR_RMA_ATTACH);
    OK(MPI_Win_attach(win, host, BYTES));
    OK(MPI_Get_address(host, &address));
    OK(MPI_Sendrecv_replace(&address, 1, MPI_AINT, left, 0, right, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE));
    OK(MPI_Win_fence(0, win));
    OK(MPI_Get(device, BYTES, MPI_BYTE, right, address, BYTES, MPI_BYTE, win));
    OK(MPI_Win_fence(0, win));
    EXPECT_PATTERN(device, BYTES, right);
    OK(MPI_Win_detach(win, host));
    OK(MPI_Win_free(&win));
    device_free(KIND_DEVICE, device);
}

int main(void)
{
    ring_start(MPI_THREAD_SINGLE);
    EXPECT(ranks > 1);
    attributes();
    neighbouring_bytes_both_survive();
    scattered_changes_arrive();
    merging_loses_no_concurrent_update();
    results_in_the_window_are_public_at_the_fence();
    free_delivers_the_last_updates();
    memory_freed_first_is_not_written();
    conflict_is_an_error();
    bad_window_leaves_nobody_waiting();
    dynamic_windows();
    return MPI_Finalize();
}
