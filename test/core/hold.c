#include "core/hold.h"

#include <fcntl.h>
#include <stdarg.h>
#include <sys/mman.h>

#include "base/clock.h"
#include "support/mpi_test.h"

static char attempt[200];
static int own_rank;
static CUstream held;
static atomic_bool released;
static struct {
    atomic_uint arrivals[2];
    atomic_bool called;
} * meeting; /* in a file that all ranks map */

void trying(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(attempt, sizeof attempt, format, arguments);
    va_end(arguments);
}

_Noreturn void give_up(const char *why)
{
    fprintf(stderr, "rank %d failed: %s (%s)\n", own_rank, why, attempt);
    _exit(1);
}

static void nap(uint64_t since, int seconds, const char *why)
{
    if (clock_now() - since > seconds * SECOND)
        give_up(why);
    nanosleep(&(struct timespec){.tv_nsec = 100 * MICROSECOND}, NULL);
}

static void await_release(void *unused)
{
    (void)unused;
    for (uint64_t since = clock_now(); !released;)
        nap(since, PATIENCE_SECONDS, "an MPI call waits for GPU work that it must not wait for");
}

void hold(CUstream stream)
{
    held = stream;
    released = false;
    OK(cuLaunchHostFunc(stream, await_release, NULL));
}

void release(void)
{
    released = true;
    OK(cuStreamSynchronize(held));
}

void release_destroyed(void)
{
    released = true;
    OK(cuCtxSynchronize());
}

void meeting_open(void)
{
    char name[] = "meeting-XXXXXX";
    size_t bytes = sizeof *meeting;
    own_rank = rank_in(MPI_COMM_WORLD);
    int file = own_rank == 0 ? mkstemp(name) : -1;
    OK(MPI_Bcast(name, sizeof name, MPI_CHAR, 0, MPI_COMM_WORLD));
    if (own_rank != 0)
        file = open(name, O_RDWR);
    OK(ftruncate(file, (off_t)bytes));
    meeting = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    EXPECT(meeting != MAP_FAILED);
    close(file);
    OK(MPI_Barrier(MPI_COMM_WORLD));
    if (own_rank == 0)
        OK(unlink(name));
}

/* More patient than a hold, whose message says more. */
void meet(void)
{
    unsigned count = ++meeting->arrivals[own_rank];
    for (uint64_t since = clock_now(); meeting->arrivals[1 - own_rank] < count;)
        nap(since, 2 * PATIENCE_SECONDS, "the peer gets no further while this rank is outside MPI");
}

void call_rank(void)
{
    meeting->called = true;
}

void await_call(void)
{
    for (uint64_t since = clock_now(); !meeting->called;)
        nap(since, 2 * PATIENCE_SECONDS, "no other rank gets further while this one is outside MPI");
}
