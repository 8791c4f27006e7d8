/* Attaching and detaching device memory. Two ranks, of which rank 0 has no GPU until the last scene. */
#include <mpi.h>

#include "rma/ring.h"

#define WORLD MPI_COMM_WORLD
enum { BYTES = 2400 };

static MPI_Win win;

static MPI_Aint swap_addresses(const void *memory)
{
    MPI_Aint address = 0;
    OK(MPI_Get_address(memory, &address));
    OK(MPI_Sendrecv_replace(&address, 1, MPI_AINT, left, 0, right, 0, WORLD, MPI_STATUS_IGNORE));
    return address;
}

/* One epoch reaches host memory through the MPI, and device memory past it. */
static void origin_without_a_gpu(void)
{
    static char host[BYTES];
    char data[BYTES], result[BYTES], *device = rank ? device_alloc(KIND_DEVICE, BYTES) : NULL;
    if (rank) {
        device_fill(device, BYTES, 5);
        OK(MPI_Win_attach(win, device, BYTES));
        OK(MPI_Win_attach(win, host, BYTES));
    }
    MPI_Aint on_device = swap_addresses(device), on_host = swap_addresses(host);
    pattern_write(data, 0, BYTES, 6);
    if (!rank) {
        OK(MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 1, 0, win));
        OK(MPI_Put(data, BYTES, MPI_BYTE, 1, on_host, BYTES, MPI_BYTE, win));
        OK(MPI_Get_accumulate(data, BYTES, MPI_BYTE, result, BYTES, MPI_BYTE, 1, on_device, BYTES, MPI_BYTE,
                              MPI_REPLACE, win));
        EXPECT_RAISED(MPI_Put(data, 2, MPI_BYTE, 1, on_device + BYTES - 1, 2, MPI_BYTE, win), MPI_ERR_RMA_RANGE);
        OK(MPI_Win_unlock(1, win));
        EXPECT_PATTERN(result, BYTES, 5);
        EXPECT(!device_simulated() || simcuda_calls("cuInit") == 0);
    }
    OK(MPI_Barrier(WORLD));
    if (rank) {
        EXPECT_PATTERN(device, BYTES, 6);
        EXPECT_PATTERN(host, BYTES, 6);
        OK(MPI_Win_detach(win, device));
        OK(MPI_Win_detach(win, host));
        device_free(KIND_DEVICE, device);
    }
}

/* Each round's allocation is likely to have the address of the one before. */
static void attach_again(void)
{
    char *data = device_alloc(KIND_DEVICE, BYTES);
    for (unsigned round = 0; round < 3; round++) {
        char *memory = device_alloc(KIND_DEVICE, 2 * BYTES);
        device_fill(memory, 2 * BYTES, 9);
        device_fill(data, BYTES, 10 * round + (unsigned)rank);
        OK(MPI_Win_attach(win, memory, BYTES));
        OK(MPI_Win_attach(win, memory + BYTES, BYTES));
        if (rank && !round)
            EXPECT_RAISED(MPI_Win_attach(win, memory + 1, BYTES), MPI_ERR_RMA_ATTACH);
        OK(MPI_Win_detach(win, memory));
        MPI_Aint address = swap_addresses(memory + BYTES);
        OK(MPI_Win_fence(0, win));
        OK(MPI_Put(data, BYTES, MPI_BYTE, right, address, BYTES, MPI_BYTE, win));
        OK(MPI_Win_fence(0, win));
        EXPECT_PATTERN(memory, BYTES, 9);
        EXPECT_PATTERN(memory + BYTES, BYTES, 10 * round + (unsigned)left);
        OK(MPI_Win_detach(win, memory + BYTES));
        device_free(KIND_DEVICE, memory);
    }
    device_free(KIND_DEVICE, data);
}

/* Where MPI_Win_start does not wait, the put is under way while its target replaces the memory. */
static void replace_before_post(void)
{
    MPI_Group all, peer;
    OK(MPI_Comm_group(WORLD, &all));
    OK(MPI_Group_incl(all, 1, &right, &peer));
    char *memory = device_alloc(KIND_DEVICE, BYTES);
    OK(MPI_Win_fence(MPI_MODE_NOSUCCEED, win));
    OK(MPI_Win_attach(win, memory, BYTES));
    MPI_Aint address = swap_addresses(memory);
    for (unsigned round = 0; round < 2; round++) {
        if (rank == 0) {
            device_fill(memory, BYTES, round);
            OK(MPI_Win_start(peer, 0, win));
            OK(MPI_Put(memory, BYTES, MPI_BYTE, 1, address, BYTES, MPI_BYTE, win));
            OK(MPI_Win_complete(win));
            continue;
        }
        if (round == 1 && device_simulated()) { /* a real driver need not give the address again */
            device_sleep(as_pointer(100));
            OK(MPI_Win_detach(win, memory));
            device_free(KIND_DEVICE, memory);
            EXPECT(device_alloc(KIND_DEVICE, BYTES) == memory);
            OK(MPI_Win_attach(win, memory, BYTES));
        }
        OK(MPI_Win_post(peer, 0, win));
        OK(MPI_Win_wait(win));
        EXPECT_PATTERN(memory, BYTES, round);
    }
    OK(MPI_Win_detach(win, memory));
    device_free(KIND_DEVICE, memory);
    OK(MPI_Group_free(&peer));
    OK(MPI_Group_free(&all));
}

/* Rank 0 gets host memory into its own part of the window. Rank 1 waits for the lock there, and then reads the end. */
static void result_lands_before_unlock(void)
{
    enum { LARGE = 24 << 20, ROUNDS = 4, END = LARGE - 8 };
    enum device_kind kind = rank == 0 ? KIND_DEVICE : KIND_PAGEABLE;
    char *memory = device_alloc(kind, LARGE), end[8];
    OK(MPI_Win_attach(win, memory, LARGE));
    MPI_Aint address = swap_addresses(memory), own = 0;
    OK(MPI_Get_address(memory, &own));
    for (unsigned round = 0; round < ROUNDS; round++) {
        if (rank == 1)
            pattern_write(memory + END, 0, sizeof end, round + 1);
        OK(MPI_Barrier(WORLD));
        if (rank == 0) {
            OK(MPI_Win_lock_all(0, win));
            OK(MPI_Get(end, 1, MPI_BYTE, 0, own, 1, MPI_BYTE, win)); /* so that the lock is really held */
            OK(MPI_Get(memory, LARGE, MPI_BYTE, 1, address, LARGE, MPI_BYTE, win));
            OK(MPI_Barrier(WORLD));
            OK(MPI_Win_unlock_all(win));
        } else {
            OK(MPI_Barrier(WORLD));
            OK(MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 0, 0, win));
            OK(MPI_Get(end, sizeof end, MPI_BYTE, 0, address + END, sizeof end, MPI_BYTE, win));
            OK(MPI_Win_unlock(0, win));
            EXPECT_PATTERN(end, sizeof end, round + 1);
        }
        OK(MPI_Barrier(WORLD));
    }
    OK(MPI_Win_detach(win, memory));
    device_free(kind, memory);
}

int main(void)
{
    OK(MPI_Init(NULL, NULL));
    OK(MPI_Comm_rank(WORLD, &rank));
    left = right = 1 - rank;
    OK(MPI_Win_create_dynamic(MPI_INFO_NULL, WORLD, &win));
    ring_count_errors(win);
    OK(MPI_Win_fence(MPI_MODE_NOSUCCEED, win));
    if (rank)
        device_start(rank);
    origin_without_a_gpu();
    device_start(rank);
    attach_again();
    replace_before_post();
    result_lands_before_unlock();
    OK(MPI_Win_free(&win));
    return MPI_Finalize();
}
