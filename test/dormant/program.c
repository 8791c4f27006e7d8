/*
 * program SEED ROUNDS none|idle|first: a random program on host memory whose calls depend on the seed alone, apart from
 * how often it polls. All that it points to is static. With `idle` each rank has a GPU and memory on it; with `first`,
 * rank 0 also passes that to the MPI.
 */
#include "support/device.h"
#include "support/mpi_random_type.h"

enum { MESSAGES = 6, BYTES_MAX = 400 << 10, RANKS_MAX = 4 };

static struct choices choices;
static MPI_Comm comm;
static int rank, size, left, right, flag, found, indices[2 * MESSAGES];
static char host_out[RANKS_MAX * BYTES_MAX], *out = host_out, in[MESSAGES][BYTES_MAX],
                                             attached[(MESSAGES + 1) * BYTES_MAX];
static MPI_Request requests[2 * MESSAGES];
static MPI_Status statuses[2 * MESSAGES];

static int choose_bytes(void)
{
    return one_in(&choices, 4) ? 0 : one_in(&choices, 4) ? BYTES_MAX : choose(&choices, 1, 500) * 8;
}

static void complete(int count)
{
    MPI_Status *all = one_in(&choices, 2) ? statuses : MPI_STATUSES_IGNORE;
    MPI_Status *one = all == statuses ? statuses : MPI_STATUS_IGNORE;
    int way = choose(&choices, 0, 7);
    for (int i = 0; i < count && way < 2; i++)
        for (flag = 0; !flag; flag |= way == 0)
            OK(way == 0 ? MPI_Wait(&requests[i], one) : MPI_Test(&requests[i], &flag, one));
    for (flag = 0; !flag && (way == 2 || way == 3); flag |= way == 2)
        OK(way == 2 ? MPI_Waitall(count, requests, all) : MPI_Testall(count, requests, &flag, all));
    for (found = 0, flag = 1; (found != MPI_UNDEFINED || !flag) && (way == 4 || way == 5);)
        OK(way == 4 ? MPI_Waitany(count, requests, &found, one) : MPI_Testany(count, requests, &found, &flag, one));
    for (found = 0; found != MPI_UNDEFINED && way >= 6;)
        OK(way == 6 ? MPI_Waitsome(count, requests, &found, indices, all)
                    : MPI_Testsome(count, requests, &found, indices, all));
}

static void nonblocking(void)
{
    static MPI_Datatype type;
    int count = choose(&choices, 1, MESSAGES);
    bool persistent = one_in(&choices, 3);
    OK(MPI_Type_vector(1, 1, 2, MPI_BYTE, &type));
    OK(MPI_Type_commit(&type));
    for (int i = 0; i < count; i++) {
        int bytes = choose_bytes(), source = one_in(&choices, 3) ? MPI_ANY_SOURCE : left;
        MPI_Datatype as = one_in(&choices, 3) ? type : MPI_BYTE;
        MPI_Request *receive = &requests[i], *send = &requests[count + i];
        OK(persistent ? MPI_Recv_init(in[i], bytes, as, source, i, comm, receive)
                      : MPI_Irecv(in[i], bytes, as, source, i, comm, receive));
        OK(persistent            ? MPI_Send_init(out, bytes, MPI_BYTE, right, i, comm, send)
           : one_in(&choices, 3) ? MPI_Issend(out, bytes, MPI_BYTE, right, i, comm, send)
                                 : MPI_Isend(out, bytes, MPI_BYTE, right, i, comm, send));
    }
    OK(MPI_Type_free(&type));
    if (persistent)
        OK(MPI_Startall(2 * count, requests));
    if (one_in(&choices, 2))
        OK(MPI_Comm_free(&comm));
    complete(2 * count);
    for (int i = 0; persistent && i < 2 * count; i++)
        OK(MPI_Request_free(&requests[i]));
}

static void probed(void)
{
    static MPI_Message message;
    int bytes = choose_bytes(), way = choose(&choices, 0, 3);
    OK(MPI_Bsend(out, bytes, MPI_BYTE, right, 0, comm));
    for (flag = 0; !flag; flag |= way % 2 == 0)
        OK(way == 0   ? MPI_Probe(left, MPI_ANY_TAG, comm, statuses)
           : way == 1 ? MPI_Iprobe(left, 0, comm, &flag, MPI_STATUS_IGNORE)
           : way == 2 ? MPI_Mprobe(MPI_ANY_SOURCE, 0, comm, &message, MPI_STATUS_IGNORE)
                      : MPI_Improbe(left, 0, comm, &flag, &message, statuses));
    OK(way < 2 ? MPI_Recv(in, bytes, MPI_BYTE, left, 0, comm, MPI_STATUS_IGNORE)
               : MPI_Mrecv(in, bytes, MPI_BYTE, &message, statuses));
}

static void exchange(void)
{
    int bytes = choose_bytes();
    OK(one_in(&choices, 2)
           ? MPI_Sendrecv(out, bytes, MPI_BYTE, right, 0, in, bytes, MPI_BYTE, left, 0, comm, MPI_STATUS_IGNORE)
           : MPI_Sendrecv_replace(in, bytes, MPI_BYTE, right, 0, left, 0, comm, statuses));
}

static void abandoned(void)
{
    OK(MPI_Irecv(in[0], 8, MPI_BYTE, left, 1, comm, &requests[0]));
    OK(MPI_Cancel(&requests[0]));
    complete(1);
    OK(MPI_Irecv(in[1], 8, MPI_BYTE, left, 2, comm, &requests[0]));
    OK(MPI_Request_free(&requests[0]));
    OK(MPI_Ssend(out, 8, MPI_BYTE, right, 2, comm));
    OK(MPI_Barrier(comm));
}

static void collective(void)
{
    int bytes = choose_bytes(), way = choose(&choices, 0, 4);
    OK(way == 0   ? MPI_Allreduce(out, in, bytes / 8, MPI_DOUBLE, MPI_SUM, comm)
       : way == 1 ? MPI_Bcast(rank ? in[0] : out, bytes, MPI_BYTE, 0, comm)
       : way == 2 ? MPI_Alltoall(out, bytes, MPI_BYTE, in, bytes, MPI_BYTE, comm)
       : way == 3 ? MPI_Gather(out, bytes, MPI_BYTE, in, bytes, MPI_BYTE, 0, comm)
                  : MPI_Iallgather(out, bytes, MPI_BYTE, in, bytes, MPI_BYTE, comm, requests));
    if (way == 4)
        complete(1);
}

static void one_sided(void)
{
    static MPI_Win window;
    OK(MPI_Win_create(in, sizeof in[0], 1, MPI_INFO_NULL, comm, &window));
    OK(MPI_Win_fence(0, window));
    OK(MPI_Put(out, 64, MPI_BYTE, right, 0, 64, MPI_BYTE, window));
    OK(MPI_Win_fence(0, window));
    OK(MPI_Win_free(&window));
}

static void file_access(void)
{
    static MPI_File file;
    OK(MPI_File_open(comm, "program.data", MPI_MODE_CREATE | MPI_MODE_RDWR, MPI_INFO_NULL, &file));
    found = 0;
    OK(MPI_Pack(out, 64, MPI_BYTE, in, BYTES_MAX, &found, comm));
    OK(MPI_File_write_at_all(file, (MPI_Offset)64 * rank, out, 64, MPI_BYTE, statuses));
    OK(MPI_File_close(&file));
}

int main(int argc, char **argv)
{
    static void (*const rounds[])(void) = {nonblocking, nonblocking, nonblocking, probed,
                                           exchange,    abandoned,   collective,  collective};
    static void *detached;
    EXPECT(argc == 4);
    EXPECT_ONE_OF(argv[3], "none|idle|first");
    OK(MPI_Init(NULL, NULL));
    rank = rank_in(MPI_COMM_WORLD), size = size_of(MPI_COMM_WORLD);
    EXPECT(size <= RANKS_MAX);
    left = (rank + size - 1) % size, right = (rank + 1) % size;
    if (strcmp(argv[3], "none") != 0) {
        device_start(rank);
        char *device = device_alloc(KIND_DEVICE, sizeof host_out);
        out = rank == 0 && strcmp(argv[3], "first") == 0 ? device : out;
    }
    OK(MPI_Buffer_attach(attached, sizeof attached));
    choices.seed = strtoull(argv[1], NULL, 10);
    for (long round = strtol(argv[2], NULL, 10); round > 0; round--) {
        OK(one_in(&choices, 2) ? MPI_Comm_dup(MPI_COMM_WORLD, &comm) : MPI_Comm_split(MPI_COMM_WORLD, 0, 0, &comm));
        (round % 50 == 1   ? one_sided
         : round % 50 == 2 ? file_access
                           : rounds[choose(&choices, 0, LENGTH(rounds) - 1)])();
        if (comm != MPI_COMM_NULL)
            OK(MPI_Comm_free(&comm));
    }
    OK(MPI_Buffer_detach(&detached, &found));
    OK(MPI_Finalize());
    return 0;
}
