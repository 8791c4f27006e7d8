/* The helper thread: when it exists, what it does for a rank that is in a call the shim never sees, and its manners. */
#include <glob.h>
#include <signal.h>

#include "support/device.h"
#include "support/mpi_test.h"

#define WORLD MPI_COMM_WORLD

enum { BYTES = 1 << 12 };

/* A field of the helper's status in /proc, or -1 if there is no such thread. */
static long long helper_field(const char *name, int base)
{
    glob_t tasks;
    long long value = -1;
    OK(glob("/proc/self/task/*/status", 0, NULL, &tasks));
    for (size_t i = 0; i < tasks.gl_pathc; i++) {
        char line[256];
        FILE *status = fopen(tasks.gl_pathv[i], "r");
        bool is_helper = status && fgets(line, sizeof line, status) && strcmp(line, "Name:\tgpuferry\n") == 0;
        while (is_helper && fgets(line, sizeof line, status))
            if (strncmp(line, name, strlen(name)) == 0)
                value = (long long)(strtoull(line + strlen(name), NULL, base) & INT64_MAX);
        if (status)
            fclose(status);
    }
    globfree(&tasks);
    return value;
}

static long long helper_naps(void)
{
    return helper_field("voluntary_ctxt_switches:", 10);
}

static void send_behind_work(char *buffer, unsigned seed)
{
    struct gate gate;
    MPI_Request request;
    gate_close(&gate, CU_STREAM_LEGACY);
    OK(cuMemsetD8Async(as_address(buffer), (unsigned char)seed, BYTES, CU_STREAM_LEGACY));
    OK(MPI_Isend(buffer, BYTES, MPI_BYTE, 1, 0, WORLD, &request));
    gate_open(&gate);
    meet_unseen();
    OK(MPI_Wait(&request, MPI_STATUS_IGNORE));
}

static void receive_first(unsigned seed)
{
    char data[BYTES];
    OK(MPI_Recv(data, BYTES, MPI_BYTE, 0, 0, WORLD, MPI_STATUS_IGNORE));
    EXPECT(data[0] == (char)seed && memcmp(data, data + 1, BYTES - 1) == 0);
    meet_unseen();
}

static void await_sleep(void)
{
    for (long long naps = -1; naps != helper_naps(); device_sleep(as_pointer(50)))
        naps = helper_naps();
}

int main(void)
{
    OK(MPI_Init(NULL, NULL));
    int rank = rank_in(WORLD);
    device_start(0);
    char *buffer = device_alloc(KIND_DEVICE, BYTES);
    OK(rank == 0 ? MPI_Send(buffer, BYTES, MPI_BYTE, 1, 0, WORLD)
                 : MPI_Recv(buffer, BYTES, MPI_BYTE, 0, 0, WORLD, MPI_STATUS_IGNORE));
    OK(MPI_Barrier(WORLD)); /* until rank 1 has woken, a send to it is staged, and would wait at the gate */
    EXPECT_EQ(helper_naps(), -1);

    /* The second round finds the helper asleep. */
    for (unsigned seed = 1; seed <= 2; seed++) {
        if (rank == 1) {
            receive_first(seed);
            continue;
        }
        send_behind_work(buffer, seed);
        await_sleep();
        long long blocked = helper_field("SigBlk:", 16);
        EXPECT(blocked > 0 && blocked >> (SIGTERM - 1) & 1 && blocked >> (SIGALRM - 1) & 1);
    }
    EXPECT(rank == 0 || helper_naps() == -1);
    OK(MPI_Finalize());
    while (helper_naps() != -1)
        device_sleep(as_pointer(1)); /* the kernel lists a thread for a moment after it has been joined */
    return 0;
}
