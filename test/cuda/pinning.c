#include "cuda/cases.h"

static void own_memory_stays_unpinned(void)
{
    for (size_t i = 0; i < LENGTH(message_sizes); i++) {
        size_t bytes = message_sizes[i];
        void *host = device_alloc(KIND_PAGEABLE, bytes), *device = device_alloc(KIND_DEVICE, bytes);
        memset(host, 0, bytes);
        exchange(host, device, bytes);
        exchange(device, host, bytes);
        OK(cuMemHostRegister(host, bytes, 0));
        OK(cuMemHostUnregister(host));
        free(host);
        host = device_alloc(KIND_PAGEABLE, bytes);
        OK(cuMemHostRegister(host, bytes, 0));
        OK(cuMemHostUnregister(host));
        free(host);
        device_free(KIND_DEVICE, device);
    }
}

static void nothing_pinned_for_host_messages(void)
{
    exchange_kinds(KIND_PAGEABLE, KIND_PAGEABLE);
    if (device_simulated())
        EXPECT_EQ(simcuda_count(SIMCUDA_PINNED_BYTES), 0);
}

/* Keeps 32 MiB in flight, which is more than the tests allow to be pinned. */
static void window_within_4_mib(void)
{
    enum { COUNT = 16, BYTES = 1 << 20 };
    char *out = device_alloc(KIND_POOL, COUNT * BYTES), *in = device_alloc(KIND_POOL, COUNT * BYTES);
    MPI_Request requests[2 * COUNT];
    int peer = 1 - rank_in(MPI_COMM_WORLD);
    next_round();
    device_fill(out, COUNT * BYTES, own_seed());
    for (int i = 0; i < COUNT; i++) {
        OK(MPI_Irecv(in + i * BYTES, BYTES, MPI_BYTE, peer, i, MPI_COMM_WORLD, &requests[i]));
        OK(MPI_Isend(out + i * BYTES, BYTES, MPI_BYTE, peer, i, MPI_COMM_WORLD, &requests[COUNT + i]));
    }
    OK(MPI_Waitall(2 * COUNT, requests, MPI_STATUSES_IGNORE));
    if (device_simulated())
        EXPECT(simcuda_count(SIMCUDA_PINNED_BYTES) <= 4 << 20);
    EXPECT_PATTERN(in, COUNT * BYTES, peer_seed());
    device_free(KIND_POOL, out);
    device_free(KIND_POOL, in);
}

const struct named_case pinning_cases[] = {
    {"own-pinning", own_memory_stays_unpinned},
    {"nothing-pinned", nothing_pinned_for_host_messages},
    {"window", window_within_4_mib},
    {0},
};
