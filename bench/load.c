/*
 * load PLACE pending COUNT [CASE]   many requests at once, between two ranks; CASE is a shell pattern
 * load PLACE stream COUNT           one message after another, between two ranks
 * load PLACE crowd ROUNDS           every rank with every other
 *
 * PLACE is device or host. Every byte is checked. Each line gives a name, the CPU seconds of all ranks together, and
 * the MiB by which the largest rank's resident memory has grown.
 */
#include <fnmatch.h>
#include <sys/resource.h>

#include "support/device.h"
#include "support/mpi_test.h"

#define WORLD MPI_COMM_WORLD

enum { SENDER, RECEIVER };
enum { ITEM = 8, WINDOW = 1000, REPORTS = 10, CROWD_BYTES = 4096 };
enum ending { WAITALL, FORWARDS, BACKWARDS, WAITANY, TESTSOME, FREED, ENDINGS };

static enum device_kind kind;
static int rank, tag_limit;
static double resident_at_start;

static double cpu_seconds(void)
{
    struct timespec now;
    OK(clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &now));
    return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

/* The highest that it has been. */
static double resident_mib(void)
{
    struct rusage usage;
    OK(getrusage(RUSAGE_SELF, &usage));
    return (double)usage.ru_maxrss / 1024;
}

static void report(const char *name, double began)
{
    double own[] = {cpu_seconds() - began, resident_mib() - resident_at_start}, seconds, mib;
    OK(MPI_Reduce(&own[0], &seconds, 1, MPI_DOUBLE, MPI_SUM, 0, WORLD));
    OK(MPI_Reduce(&own[1], &mib, 1, MPI_DOUBLE, MPI_MAX, 0, WORLD));
    if (rank == 0)
        printf("%s\t%.3f\t%.1f\n", name, seconds, mib);
    fflush(stdout);
}

static void finish(enum ending ending, int count, MPI_Request *requests)
{
    int *indices = device_alloc(KIND_PAGEABLE, (size_t)count * sizeof *indices);
    for (int ended = 0, some = 1; ended < count; ended += some) {
        if (ending == WAITALL)
            OK(MPI_Waitall(some = count, requests, MPI_STATUSES_IGNORE));
        else if (ending == WAITANY)
            OK(MPI_Waitany(count, requests, indices, MPI_STATUS_IGNORE));
        else if (ending == TESTSOME)
            OK(MPI_Testsome(count, requests, &some, indices, MPI_STATUSES_IGNORE));
        else if (ending == FREED)
            OK(MPI_Request_free(&requests[ended]));
        else
            OK(MPI_Wait(&requests[ending == FORWARDS ? ended : count - 1 - ended], MPI_STATUS_IGNORE));
    }
    free(indices);
}

/* All of the receives are posted, then all of the sends, and only then does the receiver look at any. */
static void pending(const char *name, int count, bool one_tag, enum ending ending)
{
    static unsigned seed;
    size_t bytes = (size_t)count * ITEM;
    char *data = device_alloc(kind, bytes);
    MPI_Request *requests = device_alloc(KIND_PAGEABLE, (size_t)count * sizeof *requests);
    seed++;
    device_fill(data, bytes, rank == SENDER ? seed : 0);
    OK(MPI_Barrier(WORLD));

    double began = cpu_seconds();
    for (int i = 0; rank == RECEIVER && i < count; i++)
        OK(MPI_Irecv(data + (size_t)i * ITEM, ITEM, MPI_BYTE, SENDER, one_tag ? 0 : i % tag_limit, WORLD,
                     &requests[i]));
    if (rank == RECEIVER && ending == FREED)
        finish(ending, count, requests);
    OK(MPI_Barrier(WORLD));
    for (int i = 0; rank == SENDER && i < count; i++)
        OK(MPI_Isend(data + (size_t)i * ITEM, ITEM, MPI_BYTE, RECEIVER, one_tag ? 0 : i % tag_limit, WORLD,
                     &requests[i]));
    if (rank == SENDER) {
        finish(ending == FREED ? FREED : WAITALL, count, requests);
        OK(MPI_Send(&seed, 1, MPI_UNSIGNED, RECEIVER, 0, WORLD));
    } else {
        OK(MPI_Recv(&seed, 1, MPI_UNSIGNED, SENDER, 0, WORLD, MPI_STATUS_IGNORE));
        if (ending != FREED)
            finish(ending, count, requests);
    }
    report(name, began);

    EXPECT_PATTERN(data, bytes, seed);
    OK(MPI_Barrier(WORLD));
    free(requests);
    device_free(kind, data);
}

static void all_pending(int count, const char *pattern)
{
    static const char *const endings[] = {"waitall", "wait-forwards", "wait-backwards", "waitany", "testsome", "freed"};
    for (int i = 0; i < 2 * ENDINGS; i++) {
        char name[64];
        snprintf(name, sizeof name, "%s,%s", endings[i / 2], i % 2 ? "one-tag" : "many-tags");
        if (fnmatch(pattern, name, 0) == 0)
            pending(name, count, i % 2, (enum ending)(i / 2));
    }
}

/* Every message has a new tag, and every fifth is empty. */
static void exchange_window(char *data, long first)
{
    MPI_Request requests[WINDOW];
    MPI_Status statuses[WINDOW];
    unsigned seed = (unsigned)(first / WINDOW);
    if (rank == SENDER)
        device_fill(data, WINDOW * ITEM, seed);
    /* The first window is all sent before any of it is received, so that memory starts at the most that one needs. */
    if (first == 0 && rank == RECEIVER)
        OK(MPI_Barrier(WORLD));
    for (int i = 0; i < WINDOW; i++) {
        int tag = (int)((first + i) % tag_limit), bytes = i % 5 ? ITEM : 0;
        char *item = data + (i - i / 5 - (i % 5 > 0)) * ITEM;
        if (rank == SENDER)
            OK(MPI_Isend(item, bytes, MPI_BYTE, RECEIVER, tag, WORLD, &requests[i]));
        else
            OK(MPI_Irecv(bytes ? item : data + (WINDOW - 1 - i / 5) * ITEM, ITEM, MPI_BYTE,
                         i % 2 ? SENDER : MPI_ANY_SOURCE, tag, WORLD, &requests[i]));
    }
    if (first == 0 && rank == SENDER)
        OK(MPI_Barrier(WORLD));
    OK(MPI_Waitall(WINDOW, requests, statuses));
    for (int i = 0; rank == RECEIVER && i < WINDOW; i++)
        EXPECT_EQ(count_of(&statuses[i], MPI_BYTE), i % 5 ? ITEM : 0);
    EXPECT_PATTERN(data, WINDOW * 4 / 5 * ITEM, seed);
    OK(MPI_Barrier(WORLD));
}

static void stream(int count)
{
    char *data = device_alloc(kind, WINDOW * ITEM), name[32];
    double began = cpu_seconds();
    for (long part = 1, sent = 0; part <= REPORTS; part++) {
        for (; sent < count * part / REPORTS; sent += WINDOW)
            exchange_window(data, sent);
        snprintf(name, sizeof name, "%ld", sent);
        report(name, began);
    }
    device_free(kind, data);
}

static void crowd(int rounds)
{
    int size = size_of(WORLD);
    char *out = device_alloc(kind, CROWD_BYTES), *in = device_alloc(kind, (size_t)size * CROWD_BYTES);
    MPI_Request *requests = device_alloc(KIND_PAGEABLE, 2 * (size_t)size * sizeof *requests);
    double began = cpu_seconds();
    for (int round = 0; round < rounds; round++) {
        device_fill(out, CROWD_BYTES, (unsigned)(round * size + rank));
        for (int peer = 0; peer < size; peer++) {
            OK(MPI_Irecv(in + (size_t)peer * CROWD_BYTES, CROWD_BYTES, MPI_BYTE, peer, 0, WORLD, &requests[2 * peer]));
            OK(MPI_Isend(out, CROWD_BYTES, MPI_BYTE, peer, 0, WORLD, &requests[2 * peer + 1]));
        }
        OK(MPI_Waitall(2 * size, requests, MPI_STATUSES_IGNORE));
        for (int peer = 0; peer < size; peer++)
            EXPECT_PATTERN(in + (size_t)peer * CROWD_BYTES, CROWD_BYTES, (unsigned)(round * size + peer));
    }
    report("all-to-all", began);
    free(requests);
    device_free(kind, in);
    device_free(kind, out);
}

int main(int argc, char **argv)
{
    int *upper_bound, found;
    EXPECT(argc >= 4 && (strcmp(argv[1], "device") == 0 || strcmp(argv[1], "host") == 0));
    int count = (int)strtol(argv[3], NULL, 10);
    EXPECT(count > 0);
    OK(MPI_Init(&argc, &argv));
    OK(MPI_Comm_get_attr(WORLD, MPI_TAG_UB, &upper_bound, &found));
    tag_limit = *upper_bound;
    rank = rank_in(WORLD);
    kind = strcmp(argv[1], "device") == 0 ? KIND_DEVICE : KIND_PAGEABLE;
    device_start(rank);

    /* Messages to a rank that has yet to pass device memory would be staged. */
    char *byte = device_alloc(kind, 1);
    OK(MPI_Bcast(byte, 1, MPI_BYTE, 0, WORLD));
    OK(MPI_Barrier(WORLD));
    device_free(kind, byte);
    resident_at_start = resident_mib();

    if (strcmp(argv[2], "crowd") == 0) {
        crowd(count);
    } else if (strcmp(argv[2], "stream") == 0) {
        EXPECT_EQ(size_of(WORLD), 2);
        stream(count);
    } else {
        EXPECT(strcmp(argv[2], "pending") == 0 && size_of(WORLD) == 2);
        all_pending(count, argc > 4 ? argv[4] : "*");
    }
    return MPI_Finalize();
}
