/* Contiguous messages between two ranks: ping-pong, a relay, a window of sends as in osu_bw, and a swap beside a
 * kernel. */
#include "base/clock.h"
#include "bench.h"
#include "spin.h"

enum { WINDOW = 64 };

static size_t one_message(size_t bytes, int ranks)
{
    (void)ranks;
    return bytes;
}

static size_t one_window(size_t bytes, int ranks)
{
    (void)ranks;
    return WINDOW * bytes;
}

static void prepare(const struct job *job, unsigned seed)
{
    size_t bytes = job->benchmark->room(job->bytes, job->ranks);
    device_fill(job->out, bytes, seed_of(job->rank, seed));
    OK(cuMemsetD8(as_address(job->in), 0, bytes));
}

static bool arrived(const struct job *job, unsigned seed)
{
    size_t bytes = job->benchmark->room(job->bytes, job->ranks);
    return device_mismatch(job->in, 0, bytes, seed_of(job->peer, seed)) == bytes;
}

static const char *ready_to_send(const struct job *job, size_t offset)
{
    if (!job->by_hand)
        return job->out + offset;
    download(job->pinned_out + offset, job->out + offset, job->bytes);
    return job->pinned_out + offset;
}

static char *landing(const struct job *job, size_t offset)
{
    return (job->by_hand ? job->pinned_in : job->in) + offset;
}

static void landed(const struct job *job, size_t offset)
{
    if (job->by_hand)
        upload(job->in + offset, job->pinned_in + offset, job->bytes);
}

static void there_and_back(const struct job *job, void (*before_send)(void))
{
    for (int turn = 0; turn < 2; turn++) {
        if (turn == job->rank % 2) {
            if (before_send)
                before_send();
            OK(MPI_Send(ready_to_send(job, 0), (int)job->bytes, MPI_BYTE, job->peer, 0, WORLD));
        } else {
            OK(MPI_Recv(landing(job, 0), (int)job->bytes, MPI_BYTE, job->peer, 0, WORLD, MPI_STATUS_IGNORE));
            landed(job, 0);
        }
    }
}

static void ping_pong(const struct job *job)
{
    there_and_back(job, NULL);
}

static void run_short_kernel(void)
{
    unsigned long long nanoseconds = 5 * MICROSECOND;
    OK(cuLaunchKernel(spin_kernel(), 1, 1, 1, 1, 1, 1, 0, NULL, (void *[]){&nanoseconds}, NULL));
    OK(cuStreamSynchronize(NULL));
}

static void relay(const struct job *job)
{
    there_and_back(job, run_short_kernel);
}

static void send_window(const struct job *job)
{
    MPI_Request requests[WINDOW];
    for (int i = 0; i < WINDOW; i++)
        OK(MPI_Isend(ready_to_send(job, i * job->bytes), (int)job->bytes, MPI_BYTE, job->peer, 0, WORLD, &requests[i]));
    OK(MPI_Waitall(WINDOW, requests, MPI_STATUSES_IGNORE));
    char reply;
    OK(MPI_Recv(&reply, 1, MPI_BYTE, job->peer, 1, WORLD, MPI_STATUS_IGNORE));
}

/* By hand, each message goes up as soon as it is there. */
static void receive_window(const struct job *job)
{
    MPI_Request requests[WINDOW];
    for (int i = 0; i < WINDOW; i++)
        OK(MPI_Irecv(landing(job, i * job->bytes), (int)job->bytes, MPI_BYTE, job->peer, 0, WORLD, &requests[i]));
    for (int i = 0; i < WINDOW && job->by_hand; i++) {
        OK(MPI_Wait(&requests[i], MPI_STATUS_IGNORE));
        landed(job, i * job->bytes);
    }
    OK(MPI_Waitall(WINDOW, requests, MPI_STATUSES_IGNORE));
    OK(MPI_Send("", 1, MPI_BYTE, job->peer, 1, WORLD));
}

static void window(const struct job *job)
{
    (job->rank % 2 ? receive_window : send_window)(job);
}

static bool window_arrived(const struct job *job, unsigned seed)
{
    return job->rank % 2 == 0 || arrived(job, seed);
}

CUfunction spin_kernel(void)
{
    static CUfunction kernel;
    if (!kernel) {
        CUmodule module = NULL;
        OK(cuModuleLoadData(&module, SPIN_PTX));
        OK(cuModuleGetFunction(&kernel, module, SPIN_KERNEL));
    }
    return kernel;
}

/* By hand, the upload has a stream of its own, as it would in a program that means to overlap. */
static void land_beside_kernel(const struct job *job)
{
    static CUstream stream;
    if (!stream)
        OK(cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING));
    OK(cuMemcpyHtoDAsync(as_address(job->in), job->pinned_in, job->bytes, stream));
    OK(cuStreamSynchronize(stream));
}

static uint64_t overlap(const struct job *job)
{
    CUfunction kernel = spin_kernel();
    unsigned long long nanoseconds = 5 * MILLISECOND;
    MPI_Request requests[2];
    uint64_t start = clock_now();
    OK(MPI_Irecv(landing(job, 0), (int)job->bytes, MPI_BYTE, job->peer, 0, WORLD, &requests[0]));
    OK(MPI_Isend(ready_to_send(job, 0), (int)job->bytes, MPI_BYTE, job->peer, 0, WORLD, &requests[1]));
    uint64_t spent = clock_now() - start;

    OK(cuLaunchKernel(kernel, 1, 1, 1, 1, 1, 1, 0, NULL, (void *[]){&nanoseconds}, NULL));

    start = clock_now();
    OK(MPI_Waitall(2, requests, MPI_STATUSES_IGNORE));
    if (job->by_hand)
        land_beside_kernel(job);
    spent += clock_now() - start;
    OK(cuStreamSynchronize(NULL));
    return spent;
}

const struct benchmark pair_benchmarks[] = {
    {.name = "pingpong",
     .unit = "us",
     .need = NEEDS_DEVICE,
     .sizes = {8, 512, 4 * KIB, 16 * KIB, 64 * KIB, 256 * KIB, MIB, 4 * MIB, 16 * MIB, 256 * MIB},
     .room = one_message,
     .prepare = prepare,
     .run = ping_pong,
     .arrived = arrived,
     .operations = 2},
    {.name = "relay",
     .unit = "us",
     .need = NEEDS_DEVICE,
     .sizes = {4 * KIB, 64 * KIB},
     .room = one_message,
     .prepare = prepare,
     .run = relay,
     .arrived = arrived,
     .operations = 2},
    {.name = "window",
     .unit = "us",
     .need = NEEDS_DEVICE,
     .sizes = {4 * KIB, 256 * KIB, 4 * MIB},
     .room = one_window,
     .prepare = prepare,
     .run = window,
     .arrived = window_arrived,
     .operations = WINDOW},
    {.name = "overlap",
     .unit = "us",
     .need = NEEDS_DEVICE,
     .sizes = {4 * KIB, 512 * KIB},
     .room = one_message,
     .prepare = prepare,
     .run_timed = overlap,
     .arrived = arrived},
    {0},
};
