/* Device memory of every kind and context, through the shim. Usage: cases CASE... */
#include "cuda/cases.h"

static unsigned round_number;

unsigned own_seed(void)
{
    return 2 * round_number + (unsigned)rank_in(MPI_COMM_WORLD);
}

unsigned peer_seed(void)
{
    return own_seed() ^ 1;
}

void next_round(void)
{
    round_number++;
}

void exchange(const void *out, void *in, size_t bytes)
{
    CUcontext before = NULL, after = NULL;
    int peer = 1 - rank_in(MPI_COMM_WORLD);
    OK(cuCtxGetCurrent(&before));
    OK(MPI_Sendrecv(out, (int)bytes, MPI_BYTE, peer, 0, in, (int)bytes, MPI_BYTE, peer, 0, MPI_COMM_WORLD,
                    MPI_STATUS_IGNORE));
    OK(cuCtxGetCurrent(&after));
    EXPECT(after == before);
}

void exchange_kinds(enum device_kind from, enum device_kind to)
{
    for (size_t i = 0; i < LENGTH(message_sizes); i++) {
        size_t bytes = message_sizes[i];
        void *out = device_alloc(from, bytes), *in = device_alloc(to, bytes);
        next_round();
        device_fill(out, bytes, own_seed());
        exchange(out, in, bytes);
        EXPECT_PATTERN(in, bytes, peer_seed());
        device_free(from, out);
        device_free(to, in);
    }
}

/* Spectrum MPI's hook fails any allocation that comes before the MPI is up, so the shim must make none. */
static void start_mpi_after_cuda(int threads)
{
    static const char *const allocators[] = {"cuMem*Alloc*", "cuMemHostRegister", "cuStreamCreate", "cuCtxCreate"};
    int flag = 0, provided = 0;
    device_start(0);
    OK(MPI_Initialized(&flag));
    OK(MPI_Init_thread(NULL, NULL, threads, &provided));
    for (size_t i = 0; device_simulated() && i < LENGTH(allocators); i++)
        EXPECT_EQ(simcuda_calls(allocators[i]), 0);
}

int main(int argc, char **argv)
{
    const struct named_case *lists[] = {context_cases, kind_cases, ordering_cases, pinning_cases};
    start_mpi_after_cuda(getenv("THREAD_MULTIPLE") ? MPI_THREAD_MULTIPLE : MPI_THREAD_SERIALIZED);
    EXPECT(argc > 1 && size_of(MPI_COMM_WORLD) == 2);
    for (int i = 1; i < argc; i++)
        named_run(lists, LENGTH(lists), argv[i]);
    OK(MPI_Finalize());
    if (device_simulated())
        EXPECT_EQ(simcuda_count(SIMCUDA_STALE_HANDLES), 0);
    return 0;
}
