/* managed SCENE...: managed memory that is on the CPU, or that a window is made on. Two ranks. */
#include <sys/mman.h>

#include "base/tuning.h"
#include "support/device.h"
#include "support/mpi_test.h"
#include "support/scenes.h"

#define WORLD MPI_COMM_WORLD

enum { BYTES = 256 << 10, SMALL = 64 };

static int rank, peer;
static char *out, *in;

static bool on_cpu(char *page)
{
    unsigned char mapped;
    OK(mincore(page, 1, &mapped));
    return mapped & 1;
}

static long long gpu_operations(void)
{
    return device_simulated() ? simcuda_count(SIMCUDA_COPIES) + simcuda_calls("cuLaunchKernel") : 0;
}

static void expect_on_host(const char *data, size_t first, size_t end, unsigned seed)
{
    static char wanted[BYTES];
    pattern_write(wanted, first, end - first, seed);
    EXPECT(memcmp(data + first, wanted, end - first) == 0);
}

enum call { ALLREDUCE, IALLREDUCE, BCAST, SENDRECV, STRIDED, PERSISTENT, CALLS };
static enum call calls = CALLS;

static void exchange_strided(int bytes)
{
    MPI_Datatype halves;
    OK(MPI_Type_indexed(2, (int[]){bytes / 2, bytes / 2}, (int[]){bytes / 2, 0}, MPI_BYTE, &halves));
    OK(MPI_Type_commit(&halves));
    OK(MPI_Sendrecv(out, 1, halves, peer, 0, in, 1, halves, peer, 0, WORLD, MPI_STATUS_IGNORE));
    OK(MPI_Type_free(&halves));
}

/* Both ranks have the same data in `out`, and each call leaves it in `in`. */
static void transfer(enum call call, int bytes)
{
    MPI_Request requests[2];
    if (call == ALLREDUCE) {
        OK(MPI_Allreduce(out, in, bytes, MPI_BYTE, MPI_BAND, WORLD));
    } else if (call == IALLREDUCE) {
        OK(MPI_Iallreduce(out, in, bytes, MPI_BYTE, MPI_BAND, WORLD, requests));
        OK(MPI_Wait(requests, MPI_STATUS_IGNORE));
    } else if (call == BCAST) {
        for (int root = 0; root < 2; root++)
            OK(MPI_Bcast(rank == root ? out : in, bytes, MPI_BYTE, root, WORLD));
    } else if (call == SENDRECV) {
        OK(MPI_Sendrecv(out, bytes, MPI_BYTE, peer, 0, in, bytes, MPI_BYTE, peer, 0, WORLD, MPI_STATUS_IGNORE));
    } else if (call == PERSISTENT) {
        OK(MPI_Recv_init(in, bytes, MPI_BYTE, peer, 0, WORLD, &requests[0]));
        OK(MPI_Send_init(out, bytes, MPI_BYTE, peer, 0, WORLD, &requests[1]));
        OK(MPI_Startall(2, requests));
        OK(MPI_Waitall(2, requests, MPI_STATUSES_IGNORE));
        OK(MPI_Request_free(&requests[0]));
        OK(MPI_Request_free(&requests[1]));
    } else {
        exchange_strided(bytes);
    }
}

/* `prepare` puts the seed's pattern in `out`, and the pattern 0 in `in`. */
static void every_call(void (*prepare)(unsigned seed), bool by_gpu)
{
    static unsigned seed;
    for (enum call call = 0; call < calls; call++) {
        for (int bytes = SMALL; bytes < BYTES; bytes *= 2048) {
            prepare(++seed);
            long long before = gpu_operations();
            transfer(call, bytes);
            EXPECT(!device_simulated() || (gpu_operations() > before) == by_gpu);
            expect_on_host(in, 0, (size_t)bytes, seed);
            expect_on_host(in, (size_t)bytes, BYTES, 0);
        }
    }
}

static void write_by_cpu(unsigned seed)
{
    pattern_write(out, 0, BYTES, seed);
    pattern_write(in, 0, BYTES, 0);
}

static void write_by_gpu(unsigned seed)
{
    device_fill(out, BYTES, seed);
    device_fill(in, BYTES, 0);
}

static void stays_on_the_cpu(void)
{
    every_call(write_by_cpu, false);
    EXPECT(on_cpu(out) && on_cpu(in));
}

/* The mock of a CUDA-aware MPI copies a buffer when a persistent request is made. */
static void without_persistent(void)
{
    calls = PERSISTENT;
}

/* What was on the CPU is believed to be there for some calls more. */
static void stays_off_the_cpu(void)
{
    for (int call = 0; call < MANAGED_BELIEF_USES; call++) {
        write_by_gpu(0);
        transfer(ALLREDUCE, SMALL);
    }
    every_call(write_by_gpu, true);
}

static void cpu_must_keep_off(void)
{
    every_call(write_by_cpu, true);
}

/* A host function leaves the pages on the CPU. */
static void write_late(void *seed)
{
    device_sleep(as_pointer(10));
    write_by_cpu((unsigned)as_address(seed));
}

static void write_behind_the_call(unsigned seed)
{
    write_by_cpu(0);
    OK(cuLaunchHostFunc(seed % 3 ? CU_STREAM_LEGACY : CU_STREAM_PER_THREAD, write_late, as_pointer(seed)));
}

static void follows_earlier_work(void)
{
    every_call(write_behind_the_call, false);
}

static MPI_Win window_of_model(int expected)
{
    MPI_Win win;
    int *model, found;
    write_by_gpu((unsigned)rank + 1);
    OK(MPI_Win_create(in, BYTES, 1, MPI_INFO_NULL, WORLD, &win));
    OK(MPI_Win_get_attr(win, MPI_WIN_MODEL, &model, &found));
    EXPECT(found && *model == expected);
    return win;
}

static void put_flush_barrier(MPI_Win win)
{
    OK(MPI_Win_lock_all(0, win));
    OK(MPI_Put(out, SMALL, MPI_BYTE, peer, 0, SMALL, MPI_BYTE, win));
    OK(MPI_Win_flush(peer, win));
    OK(MPI_Barrier(WORLD));
    EXPECT_PATTERN(in, SMALL, (unsigned)peer + 1);
    OK(MPI_Win_unlock_all(win));
    OK(MPI_Barrier(WORLD));
}

/* Rank 0 synchronises while the work that fills its window is pending, and rank 1 then reads the window. */
static void publish_pending_work(MPI_Win win, bool by_fence)
{
    char found[SMALL];
    unsigned seed = 10 + by_fence;
    if (!by_fence)
        OK(MPI_Win_lock_all(0, win));
    void *source = rank == 0 ? device_fill_late(in, SMALL, seed, CU_STREAM_LEGACY) : NULL;
    OK(by_fence ? MPI_Win_fence(0, win) : MPI_Win_sync(win));
    OK(MPI_Barrier(WORLD));
    OK(MPI_Get(found, SMALL, MPI_BYTE, 0, 0, SMALL, MPI_BYTE, win));
    OK(by_fence ? MPI_Win_fence(0, win) : MPI_Win_unlock_all(win));
    OK(MPI_Barrier(WORLD));
    EXPECT_PATTERN(found, SMALL, seed);
    if (source)
        device_free(KIND_PINNED, source);
}

/* What a get leaves in the window is there for the peer in the very next epoch. */
static void get_into_the_window(MPI_Win win)
{
    char found[SMALL];
    device_fill(in, SMALL, 20 + (unsigned)rank);
    OK(MPI_Win_fence(0, win));
    OK(MPI_Get(in + SMALL, SMALL, MPI_BYTE, peer, 0, SMALL, MPI_BYTE, win));
    OK(MPI_Win_fence(0, win));
    OK(MPI_Get(found, SMALL, MPI_BYTE, peer, SMALL, SMALL, MPI_BYTE, win));
    OK(MPI_Win_fence(MPI_MODE_NOSUCCEED, win));
    EXPECT_PATTERN(found, SMALL, 20 + (unsigned)rank);
}

/* Work that reads the window is still pending when a barrier tells the peer to write again. */
static void read_before_barrier(MPI_Win win)
{
    char *seen = device_alloc(KIND_PINNED, SMALL), put[SMALL];
    OK(MPI_Win_lock_all(0, win));
    device_fill(in, SMALL, 30);
    OK(MPI_Win_sync(win));
    if (rank == 0) {
        device_delay(NULL, 50);
        OK(cuMemcpyAsync(as_address(seen), as_address(in), SMALL, NULL));
    }
    OK(MPI_Barrier(WORLD));
    pattern_write(put, 0, SMALL, 31);
    OK(MPI_Put(put, SMALL, MPI_BYTE, peer, 0, SMALL, MPI_BYTE, win));
    OK(MPI_Win_flush(peer, win));
    OK(MPI_Barrier(WORLD));
    OK(MPI_Win_unlock_all(win));
    OK(cuStreamSynchronize(NULL));
    if (rank == 0)
        EXPECT_PATTERN(seen, SMALL, 30);
    OK(MPI_Barrier(WORLD));
    device_free(KIND_PINNED, seen);
}

static void use_window(int model)
{
    MPI_Win win = window_of_model(model);
    if (model == MPI_WIN_UNIFIED) {
        put_flush_barrier(win);
        read_before_barrier(win);
    }
    publish_pending_work(win, false);
    publish_pending_work(win, true);
    get_into_the_window(win);
    OK(MPI_Win_free(&win));
}

static void unified_window(void)
{
    use_window(MPI_WIN_UNIFIED);
}

static void separate_window(void)
{
    use_window(MPI_WIN_SEPARATE);
}

int main(int argc, char **argv)
{
    static const struct scene scenes[] = {{"on-cpu", stays_on_the_cpu},         {"on-gpu", stays_off_the_cpu},
                                          {"keep-off", cpu_must_keep_off},      {"follows", follows_earlier_work},
                                          {"unified", unified_window},          {"separate", separate_window},
                                          {"nonpersistent", without_persistent}};
    OK(MPI_Init(&argc, &argv));
    rank = rank_in(WORLD);
    peer = 1 - rank;
    device_start(rank);
    out = device_alloc(KIND_MANAGED, BYTES);
    in = device_alloc(KIND_MANAGED, BYTES);
    OK(MPI_Bcast(device_alloc(KIND_DEVICE, 1), 1, MPI_BYTE, 0, WORLD));
    OK(MPI_Barrier(WORLD));
    scenes_play(scenes, LENGTH(scenes), argv + 1);
    OK(MPI_Finalize());
}
