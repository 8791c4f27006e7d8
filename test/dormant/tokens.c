/* No token is taken for a real message, and no real message for a token. */
#include <pthread.h>

#include "dormant/cases.h"

enum { BYTES = 1000 };

static void send_seeded(char *data, unsigned seed, int tag, MPI_Comm comm)
{
    device_fill(data, BYTES, seed);
    OK(MPI_Send(data, BYTES, MPI_BYTE, peer, tag, comm));
}

/* With seed 0 the message is of zero length. */
static void expect_message(char *data, unsigned seed, const MPI_Status *status)
{
    EXPECT_EQ(count_of(status, MPI_BYTE), seed ? BYTES : 0);
    if (seed)
        EXPECT_PATTERN(data, BYTES, seed);
}

static void receive_seeded(char *data, unsigned seed, int tag, MPI_Comm comm)
{
    MPI_Status status;
    OK(MPI_Recv(data, BYTES, MPI_BYTE, peer, tag, comm, &status));
    expect_message(data, seed, &status);
}

/* Receives of every kind, and zero-length messages, are pending when the ranks wake. The last sends can be tokens. */
static void wakes_late(void)
{
    enum { PLAIN, PERSISTENT, FREED, EMPTY, REPEATED_EMPTY, TAGS };
    static char landed[TAGS][BYTES];
    MPI_Request requests[TAGS];
    MPI_Status status;
    if (rank == 0) {
        OK(MPI_Send(NULL, 0, MPI_BYTE, 1, EMPTY, WORLD));
        OK(MPI_Send_init(NULL, 0, MPI_BYTE, 1, REPEATED_EMPTY, WORLD, requests));
    } else {
        for (int tag = PLAIN; tag <= FREED; tag++)
            OK((tag == PERSISTENT ? MPI_Recv_init : MPI_Irecv)(landed[tag], BYTES, MPI_BYTE, MPI_ANY_SOURCE, tag, WORLD,
                                                               &requests[tag]));
        OK(MPI_Request_free(&requests[FREED]));
    }
    wake_all();
    char *data = device_alloc(KIND_DEVICE, BYTES);
    if (rank == 0) {
        OK(MPI_Start(requests));
        OK(MPI_Wait(requests, NO_STATUS));
        OK(MPI_Request_free(requests));
        for (int tag = 0; tag < TAGS; tag++)
            send_seeded(data, 1 + (unsigned)tag, tag, WORLD);
    }
    OK(MPI_Barrier(WORLD));
    if (rank == 1) {
        OK(MPI_Start(&requests[PERSISTENT]));
        for (int tag = PLAIN; tag <= PERSISTENT; tag++) {
            OK(MPI_Wait(&requests[tag], &status));
            expect_message(landed[tag], 1 + (unsigned)tag, &status);
        }
        OK(MPI_Request_free(&requests[PERSISTENT]));
        for (int tag = EMPTY; tag < TAGS; tag++) {
            receive_seeded(data, 0, tag, WORLD);
            receive_seeded(data, 1 + (unsigned)tag, tag, WORLD);
        }
        EXPECT_PATTERN(landed[FREED], BYTES, 1 + FREED);
    }
    OK(MPI_Barrier(WORLD));
    (rank ? receive_seeded : send_seeded)(data, 8, PLAIN, WORLD);
    (rank ? receive_seeded : send_seeded)(data, 9, EMPTY, WORLD);
    device_free(KIND_DEVICE, data);
}

enum { RECEIVERS = 2, STREAM = 200 };
static MPI_Comm stream_comm;

static void *receive_stream(void *tag)
{
    char landed[BYTES];
    for (unsigned seed = 1; seed <= STREAM; seed++)
        receive_seeded(landed, seed, (int)(intptr_t)tag, stream_comm);
    return NULL;
}

/* Rank 1 wakes while its other threads go in and out of blocking receives, in the same class of tags. */
static void wakes_beside_threads(void)
{
    pthread_t threads[RECEIVERS] = {0};
    OK(MPI_Comm_dup(WORLD, &stream_comm));
    device_start(rank);
    char *data = device_alloc(KIND_DEVICE, BYTES);
    for (intptr_t i = 0; rank == 1 && i < RECEIVERS; i++)
        OK(pthread_create(&threads[i], NULL, receive_stream, (void *)(64 * i)));
    for (unsigned seed = 1; rank == 0 && seed <= STREAM; seed++) {
        for (int i = 0; i < RECEIVERS; i++)
            send_seeded(data, seed, 64 * i, stream_comm);
        if (seed == STREAM / 4)
            send_seeded(data, seed, 0, WORLD);
    }
    if (rank == 1) {
        OK(MPI_Probe(0, 0, WORLD, NO_STATUS));
        receive_seeded(data, STREAM / 4, 0, WORLD);
        for (int i = 0; i < RECEIVERS; i++)
            OK(pthread_join(threads[i], NULL));
    }
    OK(MPI_Barrier(WORLD));
    (rank ? receive_seeded : send_seeded)(data, 1, 0, stream_comm);
    OK(MPI_Comm_free(&stream_comm));
    device_free(KIND_DEVICE, data);
}

/* Zero-length messages of every form have come and gone before the ranks wake. The one send can be a token. */
static void settled_before(void)
{
    MPI_Request requests[2];
    MPI_Message message;
    MPI_Status status;
    char room[8];
    OK(MPI_Sendrecv(NULL, 0, MPI_BYTE, peer, 0, NULL, 0, MPI_BYTE, peer, 0, WORLD, NO_STATUS));
    OK(MPI_Sendrecv_replace(NULL, 0, MPI_BYTE, peer, 0, peer, 0, WORLD, NO_STATUS));
    OK(MPI_Irecv(NULL, 0, MPI_BYTE, peer, 0, WORLD, &requests[0]));
    OK(MPI_Issend(NULL, 0, MPI_BYTE, peer, 0, WORLD, &requests[1]));
    OK(MPI_Waitall(2, requests, MPI_STATUSES_IGNORE));
    for (int i = 0; i < 2; i++)
        OK(MPI_Send(NULL, 0, MPI_BYTE, peer, 0, WORLD));
    OK(MPI_Recv(room, sizeof room, MPI_BYTE, MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD, &status));
    OK(MPI_Mprobe(peer, 0, WORLD, &message, &status));
    OK(MPI_Mrecv(NULL, 0, MPI_BYTE, &message, NO_STATUS));
    wake_all();
    char *data = device_alloc(KIND_DEVICE, BYTES);
    (rank ? receive_seeded : send_seeded)(data, 1, 0, WORLD);
    device_free(KIND_DEVICE, data);
}

/* None of the first calls leaves a zero-length message counted as seen, or the last would be taken for the token. */
static void miscounts(void)
{
    OK(MPI_Sendrecv_replace(NULL, 0, MPI_BYTE, peer, 0, peer, 0, WORLD, NO_STATUS));
#if MPI_VERSION >= 4
    int word;
    MPI_Request request;
    MPI_Status status = {0};
    OK(MPI_Isendrecv(&rank, 1, MPI_INT, peer, 7, &word, 1, MPI_INT, peer, 7, WORLD, &request));
    OK(MPI_Wait(&request, &status));
#endif
    wake_all();
    char *data = device_alloc(KIND_DEVICE, BYTES);
    if (rank == 0) {
        OK(MPI_Send(NULL, 0, MPI_BYTE, 1, 0, WORLD));
        send_seeded(data, 1, 0, WORLD);
    }
    OK(MPI_Barrier(WORLD));
    for (unsigned seed = 0; rank == 1 && seed < 2; seed++)
        receive_seeded(data, seed, 0, WORLD);
    device_free(KIND_DEVICE, data);
}

/* Whether or not the MPI cancels the first message, each receive gets the next that was not cancelled. */
static void cancelled_sends(void)
{
    char *data = device_alloc(KIND_DEVICE, BYTES);
    for (int empty = 0; empty < 2; empty++) {
        MPI_Request request;
        MPI_Status status;
        int cancelled = 0;
        if (rank == 0) {
            device_fill(data, BYTES, 1);
            OK(MPI_Isend(data, empty ? 0 : BYTES, MPI_BYTE, 1, empty, WORLD, &request));
            OK(MPI_Cancel(&request));
            OK(MPI_Wait(&request, &status));
            OK(MPI_Test_cancelled(&status, &cancelled));
            printf("%s message cancelled: %d\n", empty ? "zero-length" : "device", cancelled);
        }
        OK(MPI_Bcast(&cancelled, 1, MPI_INT, 0, WORLD));
        if (rank == 1 && !cancelled)
            receive_seeded(data, !empty, empty, WORLD);
        (rank ? receive_seeded : send_seeded)(data, 2, empty, WORLD);
    }
    device_free(KIND_DEVICE, data);
}

/* One rank alone has a constructor refused, and then a collective. */
static void refused_calls(void)
{
    enum { LARGE = 2 << 20 };
    MPI_Comm comms[3] = {WORLD};
    int size = size_of(WORLD), periodic = 1;
    char *data = device_alloc(KIND_DEVICE, LARGE);
    if (rank == 0)
        EXPECT(MPI_Bcast(data, LARGE, MPI_BYTE, -7, WORLD) != MPI_SUCCESS);
    for (int i = 0; i < 3; i++) {
        if (rank == 0 && i == 1)
            EXPECT(MPI_Cart_create(WORLD, -1, &size, &periodic, 0, &comms[1]) != MPI_SUCCESS);
        if (i > 0)
            OK(MPI_Cart_create(WORLD, 1, &size, &periodic, 0, &comms[i]));
        OK(MPI_Barrier(WORLD));
        (rank ? receive_seeded : send_seeded)(data, 1, 0, comms[i]);
        (rank ? send_seeded : receive_seeded)(data, 2, 0, comms[i]);
        for (unsigned round = 0; round < 2; round++) {
            device_fill(data, LARGE, rank ? 0 : 3 + round);
            OK(MPI_Bcast(data, LARGE, MPI_BYTE, 0, comms[i]));
            EXPECT_PATTERN(data, LARGE, 3 + round);
        }
    }
    OK(MPI_Comm_free(&comms[1]));
    OK(MPI_Comm_free(&comms[2]));
    device_free(KIND_DEVICE, data);
}

/* The long message cannot complete without its sender, who stays out of the MPI until the short one has arrived. */
static void behind_long_message(void)
{
    enum { RUNS = 1 << 17 };
    static double spread[2 * RUNS];
    MPI_Request request;
    MPI_Datatype type;
    char *data = device_alloc(KIND_DEVICE, BYTES);
    OK(MPI_Type_vector(RUNS, 1, 2, MPI_DOUBLE, &type));
    OK(MPI_Type_commit(&type));
    spread[2 * RUNS - 2] = rank;
    OK(rank ? MPI_Irecv(spread, 1, type, 0, 0, WORLD, &request) : MPI_Isend(spread, 1, type, 1, 0, WORLD, &request));
    (rank ? receive_seeded : send_seeded)(data, 1, 0, WORLD);
    if (rank == 1)
        OK(symlink("done", "short-message"));
    for (int naps = 0; rank == 0 && unlink("short-message") != 0; naps++) {
        EXPECT(naps < 2000);
        usleep(10000);
    }
    OK(MPI_Wait(&request, NO_STATUS));
    EXPECT(spread[2 * RUNS - 2] == 0);
    OK(MPI_Type_free(&type));
    device_free(KIND_DEVICE, data);
}

static int raised;

static void count_error(MPI_Comm *comm, int *code, ...)
{
    (void)comm;
    raised += class_of(*code) == MPI_ERR_TRUNCATE;
}

/* A token is truncated on a communicator that has been freed meanwhile, and its handler still hears of it. */
static void truncated_after_free(void)
{
    MPI_Comm comm;
    MPI_Errhandler handler;
    MPI_Request request = MPI_REQUEST_NULL;
    char *data = device_alloc(KIND_DEVICE, BYTES);
    OK(MPI_Comm_dup(WORLD, &comm));
    OK(MPI_Comm_create_errhandler(count_error, &handler));
    OK(MPI_Comm_set_errhandler(comm, handler));
    OK(MPI_Errhandler_free(&handler));
    OK(MPI_Barrier(WORLD));
    if (rank == 0)
        send_seeded(data, 1, 0, comm);
    else
        OK(MPI_Irecv(data, BYTES / 2, MPI_BYTE, 0, 0, comm, &request));
    OK(MPI_Comm_free(&comm));
    EXPECT_CLASS(MPI_Wait(&request, NO_STATUS), rank ? MPI_ERR_TRUNCATE : MPI_SUCCESS);
    EXPECT_EQ(raised, rank);
    device_free(KIND_DEVICE, data);
}

static int note_deletion(MPI_Comm comm, int key, void *deleted, void *state)
{
    (void)comm, (void)key, (void)state;
    *(bool *)deleted = true;
    return MPI_SUCCESS;
}

/* On Open MPI, attribute destructors run at the free, whatever device messages are pending. */
static void freed_beside_device_requests(void)
{
    MPI_Comm comm;
    MPI_Request requests[2];
    bool deleted = false;
    int key;
    char *data = device_alloc(KIND_DEVICE, 2 * BYTES);
    device_fill(data, BYTES, 1);
    OK(MPI_Comm_dup(WORLD, &comm));
    OK(MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, note_deletion, &key, NULL));
    OK(MPI_Comm_set_attr(comm, key, &deleted));
    OK(MPI_Irecv(data + BYTES, BYTES, MPI_BYTE, peer, 0, comm, &requests[0]));
    OK(MPI_Isend(data, BYTES, MPI_BYTE, peer, 0, comm, &requests[1]));
    OK(MPI_Comm_free(&comm));
    EXPECT(deleted);
    OK(MPI_Waitall(2, requests, MPI_STATUSES_IGNORE));
    EXPECT_PATTERN(data + BYTES, BYTES, 1);
    OK(MPI_Comm_free_keyval(&key));
    device_free(KIND_DEVICE, data);
}

static void unreceived(void)
{
    char *data = device_alloc(KIND_DEVICE, BYTES);
    if (rank == 0)
        send_seeded(data, 1, 0, WORLD);
    device_free(KIND_DEVICE, data);
}

const struct named_case token_cases[] = {
    {"wakes-late", wakes_late},
    {"wakes-beside-threads", wakes_beside_threads},
    {"settled-before", settled_before},
    {"miscounts", miscounts},
    {"cancelled-sends", cancelled_sends},
    {"refused-calls", refused_calls},
    {"behind-long-message", behind_long_message},
    {"truncated-after-free", truncated_after_free},
    {"freed-beside-device-requests", freed_beside_device_requests},
    {"unreceived", unreceived},
    {0},
};
