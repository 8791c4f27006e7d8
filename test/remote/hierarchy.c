/*
 * hierarchy SCENE...: large collectives across nodes. Each scene first makes enough calls on a fresh communicator for
 * the ranks to have voted for a hierarchy, and for the next vote to come only after four more.
 */
#include <pthread.h>

#include "coll/calls.h"
#include "support/device.h"
#include "support/mpi_test.h"
#include "support/scenes.h"

#define WORLD MPI_COMM_WORLD

enum { MIB = 1 << 20, WORDS = MIB / sizeof(int) + 5003, WARM_UPS = 4 };

static int rank, size, words = WORDS;

static MPI_Comm duplicate(MPI_Comm parent)
{
    MPI_Comm comm;
    OK(MPI_Comm_dup(parent, &comm));
    OK(MPI_Comm_set_errhandler(comm, MPI_ERRORS_RETURN));
    return comm;
}

struct trial {
    enum collective collective;
    enum form form;
    bool in_place, gapped;
    enum device_kind kind;
    unsigned seed;
};

static bool is_reduction(enum collective c)
{
    return c >= REDUCE && c <= REDUCE_SCATTER_BLOCK;
}

/* A reduction's type with gaps is a pair, and a move's leaves a word out after each. */
static MPI_Datatype type_of(const struct trial *trial)
{
    static MPI_Datatype spaced;
    static bool made;
    if (!made) {
        OK(MPI_Type_create_resized(MPI_INT, 0, 2 * sizeof(int), &spaced));
        OK(MPI_Type_commit(&spaced));
        made = true;
    }
    return !trial->gapped ? MPI_INT : is_reduction(trial->collective) ? MPI_SHORT_INT : spaced;
}

/* In a v or w form the blocks differ in size, one is empty, and they lie backwards. Gives the bytes that they span. */
static size_t describe(const struct trial *trial, MPI_Comm comm, struct arguments *a)
{
    enum collective c = trial->collective;
    bool whole = c == BCAST || c == REDUCE || c == ALLREDUCE, by_rank = c == ALLGATHERV || c == REDUCE_SCATTER;
    int peers = c >= NEIGHBOR_ALLGATHER ? 2 : size, count = whole ? words : words / (peers - 1) + 100, next = 0;
    int extent = trial->gapped ? 8 : 4;
    *a = (struct arguments){.collective = c, .form = trial->form, .comm = comm, .root = (int)(trial->seed % size)};
    a->op = trial->gapped ? MPI_MAXLOC : MPI_BXOR;
    a->send = (struct half){.count = count, .type = type_of(trial)};
    for (int i = peers; i-- > 0;) {
        int pair = by_rank ? i : i + rank, own = c >= NEIGHBOR_ALLGATHER ? count : pair == 1 ? 0 : count - 7 * pair;
        a->send.types[i] = a->send.type;
        a->send.narrow.counts[i] = own;
        a->send.narrow.displacements[i] = next;
        a->send.wide.offsets[i] = a->send.narrow.offsets[i] = next * extent;
        next += count;
    }
    if (by_rank)
        a->send.count = a->send.narrow.counts[rank];
    a->recv = a->send;
    return (size_t)(whole ? count : next) * (size_t)extent;
}

/* Gives the receive buffer afterwards, on the host. */
static char *run(const struct trial *trial, MPI_Comm comm, size_t *bytes)
{
    struct arguments a;
    MPI_Request request = MPI_REQUEST_NULL;
    *bytes = describe(trial, comm, &a);
    char *send = device_alloc(trial->kind, *bytes), *recv = device_alloc(trial->kind, *bytes);
    device_fill(send, *bytes, 64 * trial->seed + (unsigned)rank);
    device_fill(recv, *bytes, 64 * trial->seed + 32 + (unsigned)rank);
    a.send.buffer = trial->in_place && (a.collective != REDUCE || rank == a.root) ? MPI_IN_PLACE : send;
    a.recv.buffer = recv;
    OK(call_collective(&a, &request));
    OK(MPI_Wait(&request, MPI_STATUS_IGNORE));
    EXPECT_PATTERN(send, *bytes, 64 * trial->seed + (unsigned)rank);
    char *result = device_read(recv, *bytes);
    if (trial->in_place && (a.collective == REDUCE_SCATTER || a.collective == REDUCE_SCATTER_BLOCK))
        *bytes = (size_t)a.recv.count * (trial->gapped ? 8 : 4);
    /* MPIs copy a pair's padding about. */
    for (size_t at = 2; trial->gapped && is_reduction(a.collective) && at < *bytes; at += 8)
        result[at] = result[at + 1] = 0;
    device_free(trial->kind, send);
    device_free(trial->kind, recv);
    return result;
}

static MPI_Comm warmed_up(MPI_Comm parent, enum collective collective)
{
    MPI_Comm comm = duplicate(parent);
    struct arguments a;
    size_t bytes = describe(&(struct trial){collective, .form = BLOCKING}, comm, &a);
    a.send.buffer = device_alloc(KIND_DEVICE, bytes);
    a.recv.buffer = device_alloc(KIND_DEVICE, bytes);
    for (int call = 0; call < WARM_UPS; call++) {
        OK(call_collective(&a, NULL));
        OK(MPI_Barrier(comm));
    }
    device_free(KIND_DEVICE, a.send.buffer);
    device_free(KIND_DEVICE, a.recv.buffer);
    return comm;
}

/* The parent sees only host memory, so its collectives are the MPI's own. */
static void compare_on(MPI_Comm parent, enum collective collective)
{
    static const enum device_kind kinds[] = {KIND_DEVICE, KIND_POOL, KIND_DEVICE, KIND_PAGEABLE, KIND_MANAGED};
    MPI_Comm comm = warmed_up(parent, collective);
    for (unsigned variant = 0; variant < 4; variant++) {
        struct trial trial = {
            collective,  BLOCKING,      variant / 2 && collective != BCAST && collective < NEIGHBOR_ALLGATHER,
            variant % 2, KIND_PAGEABLE, variant + collective};
        size_t bytes;
        bool in_place = trial.in_place;
        /* MPICH 4.0 crashes in a reduction in place on any root but 0. */
        trial.seed *= in_place && collective == REDUCE ? (unsigned)size : 1;
        char *wanted = run(&trial, parent, &bytes);
        trial.form = (variant + variant / 2 + collective) % 2 && (ON_OPEN_MPI || !in_place) ? NONBLOCKING : BLOCKING;
        /* Intel MPI hangs by itself in a large MPI_Iallgatherv that has an empty block. */
        trial.form = ON_INTEL_MPI && collective == ALLGATHERV ? BLOCKING : trial.form;
        trial.kind = variant ? kinds[(variant + collective + (unsigned)rank) % LENGTH(kinds)] : KIND_DEVICE;
        char *found = run(&trial, comm, &bytes);
        if (memcmp(found, wanted, bytes) != 0) {
            fprintf(stderr, "rank %d: collective %d, variant %u\n", rank, collective, variant);
            expect_fail(__FILE__, __LINE__, "the receive buffers agree");
        }
        free(found);
        free(wanted);
    }
    OK(MPI_Comm_free(&comm));
}

static void reductions(void)
{
    for (enum collective collective = REDUCE; collective <= REDUCE_SCATTER_BLOCK; collective++)
        compare_on(WORLD, collective);
}

static void moves(void)
{
    compare_on(WORLD, BCAST);
    for (enum collective collective = ALLGATHER; collective <= ALLTOALLW; collective++)
        compare_on(WORLD, collective);
}

/* No rank knows that all blocks are small, so these are hierarchical too. */
static void small_blocks(void)
{
    words = 50;
    compare_on(WORLD, ALLTOALLV);
    compare_on(WORLD, ALLTOALLW);
    words = WORDS;
}

enum { BLOCK = 100, BLOCKS = PEERS_MAX * BLOCK };

static void swap_blocks(MPI_Comm comm, const void *send, char *recv)
{
    int counts[PEERS_MAX], displacements[PEERS_MAX];
    for (int i = 0; i < size; i++)
        displacements[i] = i * (counts[i] = BLOCK);
    OK(MPI_Alltoallv(send, counts, displacements, MPI_BYTE, recv, counts, displacements, MPI_BYTE, comm));
}

/* All ranks have sent the same pattern. */
static void expect_swapped(char *recv, unsigned seed)
{
    size_t first = BLOCK * (size_t)rank;
    for (ptrdiff_t i = 0; i < size; i++)
        EXPECT_PATTERN_BETWEEN(recv + BLOCK * (i - rank), first, first + BLOCK, seed);
}

static char *blocks_of(unsigned seed)
{
    char *blocks = device_alloc(KIND_DEVICE, BLOCKS);
    device_fill(blocks, BLOCKS, seed);
    return blocks;
}

/* Blocks that touch take one copy each way, apart from where the order wraps round. Three ranks share a node. */
static void few_copies(void)
{
    MPI_Comm comm = warmed_up(WORLD, ALLTOALLV);
    char *send = blocks_of(1), *recv = blocks_of(0);
    long long copies = simcuda_count(SIMCUDA_COPIES);
    swap_blocks(comm, send, recv);
    EXPECT(rank < size - 1 || simcuda_count(SIMCUDA_COPIES) - copies <= 3);
    expect_swapped(recv, 1);
    OK(MPI_Comm_free(&comm));
}

static void swap_behind_work(MPI_Comm comm, CUstream stream, unsigned seed, bool in_place)
{
    char *source = blocks_of(seed), *send = blocks_of(0), *recv = in_place ? send : blocks_of(0);
    device_delay(stream, rank % 2 ? 30 : 1);
    OK(cuMemcpyAsync(as_address(send), as_address(source), BLOCKS, stream));
    swap_blocks(comm, in_place ? MPI_IN_PLACE : send, recv);
    expect_swapped(recv, seed);
}

static void small_ordering(void)
{
    MPI_Comm comm = warmed_up(WORLD, ALLTOALLV);
    for (unsigned round = 0; round < 4; round++)
        swap_behind_work(comm, round % 2 ? CU_STREAM_LEGACY : CU_STREAM_PER_THREAD, round + 1, round / 2);
    OK(MPI_Comm_free(&comm));
}

/* The receive buffer's context is not the thread's, and its work writes the send buffer. */
static void small_two_contexts(void)
{
    MPI_Comm comm = warmed_up(WORLD, ALLTOALLV);
    CUcontext own;
    char *send = blocks_of(1);
    OK(cuCtxGetCurrent(&own));
    device_start(rank + 1);
    char *recv = blocks_of(0);
    device_fill_late(send, BLOCKS, 2, CU_STREAM_LEGACY);
    OK(cuCtxSetCurrent(own));
    swap_blocks(comm, send, recv);
    expect_swapped(recv, 2);
    OK(MPI_Comm_free(&comm));
}

/* Rank 0's GPU work ends only when its MPI has taken a message, so the collective has to drive that. */
static void small_drives_mpi(void)
{
    MPI_Comm comm = warmed_up(WORLD, ALLTOALLV);
    char *send = blocks_of(1), *recv = blocks_of(0);
    MPI_Request request = MPI_REQUEST_NULL;
    struct gate gate;
    if (rank == 0) {
        gate_close(&gate, CU_STREAM_LEGACY);
        OK(MPI_Irecv((void *)&gate.open, 1, MPI_C_BOOL, 2, 0, WORLD, &request));
    }
    OK(MPI_Barrier(WORLD));
    if (rank == 2) {
        usleep(200000);
        OK(MPI_Ssend(&(bool){true}, 1, MPI_C_BOOL, 0, 0, WORLD));
    }
    swap_blocks(comm, send, recv);
    expect_swapped(recv, 1);
    OK(MPI_Wait(&request, MPI_STATUS_IGNORE));
    OK(MPI_Comm_free(&comm));
}

static void *wait_for_word(void *comm)
{
    device_start(rank);
    OK(MPI_Recv(device_alloc(KIND_DEVICE, 1), 1, MPI_BYTE, rank ^ 1, 0, *(MPI_Comm *)comm, MPI_STATUS_IGNORE));
    return NULL;
}

/* Another thread takes the collective's steps too, and has another default stream. */
static void small_beside_thread(void)
{
    MPI_Comm comm = duplicate(WORLD);
    pthread_t thread;
    OK(pthread_create(&thread, NULL, wait_for_word, &comm));
    for (int round = 0; round < 4; round++)
        small_ordering();
    OK(MPI_Send("", 1, MPI_BYTE, rank ^ 1, 0, comm));
    OK(pthread_join(thread, NULL));
    OK(MPI_Comm_free(&comm));
}

/* Against the standard, MPIs let a block be shorter than its room. Open MPI 4 lets it be empty. */
static void short_blocks(void)
{
    char version[MPI_MAX_LIBRARY_VERSION_STRING];
    OK(MPI_Get_library_version(version, &(int){0}));
    MPI_Comm comm = warmed_up(WORLD, ALLTOALLV);
    char *send = device_alloc(KIND_DEVICE, MIB), *recv = device_alloc(KIND_DEVICE, (size_t)size * MIB);
    int counts[PEERS_MAX], rooms[PEERS_MAX], starts[PEERS_MAX] = {0}, displacements[PEERS_MAX];
    device_fill(send, MIB, (unsigned)rank);
    for (int bytes = strstr(version, "Open MPI v4.") ? 0 : 5; bytes <= 5; bytes += 5) {
        for (int i = 0; i < size; i++) {
            counts[i] = rank == 0 && i > 0 ? bytes : MIB;
            displacements[i] = i * (rooms[i] = MIB);
        }
        device_fill(recv, MIB, 99);
        OK(MPI_Alltoallv(send, counts, starts, MPI_BYTE, recv, rooms, displacements, MPI_BYTE, comm));
        EXPECT_PATTERN_BETWEEN(recv, rank ? (size_t)bytes : MIB, MIB, 99);
        for (int i = 0; i < size; i++)
            EXPECT_PATTERN(recv + displacements[i], i == 0 && rank > 0 ? (size_t)bytes : MIB, (unsigned)i);
    }
    OK(MPI_Comm_free(&comm));
}

static void neighbors(void)
{
    MPI_Comm line;
    OK(MPI_Cart_create(WORLD, 1, &size, &(int){0}, 0, &line));
    compare_on(line, NEIGHBOR_ALLGATHER);
    compare_on(line, NEIGHBOR_ALLTOALLV);
    OK(MPI_Comm_free(&line));
}

/* The ranks of a node are not next to each other. */
static void interleaved(void)
{
    MPI_Comm comm;
    int world_rank = rank;
    OK(MPI_Comm_split(WORLD, 0, rank % 2 * size - rank, &comm));
    rank = rank_in(comm);
    compare_on(comm, ALLREDUCE);
    compare_on(comm, ALLGATHERV);
    compare_on(comm, BCAST);
    rank = world_rank;
    OK(MPI_Comm_free(&comm));
}

static unsigned *numbers(size_t count, unsigned salt)
{
    unsigned *host = malloc(count * sizeof *host), *device = device_alloc(KIND_DEVICE, count * sizeof *host);
    for (size_t i = 0; i < count; i++)
        host[i] = (unsigned)i * salt + (unsigned)rank;
    device_copy(device, host, count * sizeof *host);
    free(host);
    return device;
}

static void expect_sums(unsigned *device, size_t count, unsigned salt)
{
    unsigned *host = device_read(device, count * sizeof *host), ranks = (unsigned)size;
    for (size_t i = 0; i < count; i++)
        if (host[i] != ranks * (unsigned)i * salt + ranks * (ranks - 1) / 2)
            EXPECT_EQ(i, count);
    free(host);
    device_free(KIND_DEVICE, device);
}

static void chunks(void)
{
    enum { COUNT = 9 * MIB + 11 };
    MPI_Comm comm = warmed_up(WORLD, ALLREDUCE);
    unsigned *data = numbers(COUNT, 3);
    OK(MPI_Allreduce(MPI_IN_PLACE, data, COUNT, MPI_UNSIGNED, MPI_SUM, comm));
    expect_sums(data, COUNT, 3);
    OK(MPI_Comm_free(&comm));
}

static void sum_twice(MPI_Comm comm)
{
    for (unsigned call = 1; call <= 2; call++) {
        unsigned *data = numbers(WORDS, call);
        OK(MPI_Allreduce(MPI_IN_PLACE, data, WORDS, MPI_UNSIGNED, MPI_SUM, comm));
        expect_sums(data, WORDS, call);
    }
}

/* One rank has begun to make a communicator before the first vote, and the others begin after it. */
static void pending_constructor(void)
{
    MPI_Comm comm = duplicate(WORLD), other;
    MPI_Request request;
    if (rank > 0)
        sum_twice(comm);
    OK(MPI_Comm_idup(WORLD, &other, &request));
    if (rank == 0)
        sum_twice(comm);
    OK(MPI_Wait(&request, MPI_STATUS_IGNORE));
    OK(MPI_Comm_free(&other));
    OK(MPI_Comm_free(&comm));
}

/* The ranks have different numbers of hierarchies already, and in the end one has more than it has tags for. */
static void many_communicators(void)
{
    enum { COUNT = 66 };
    MPI_Comm comms[COUNT];
    for (int i = 0; i < COUNT; i++) {
        OK(MPI_Comm_split(WORLD, i % 8 || rank != 1 ? 0 : MPI_UNDEFINED, 0, &comms[i]));
        if (i % 8 == 7 || i == COUNT - 1)
            sum_twice(comms[i]);
        else if (comms[i] != MPI_COMM_NULL)
            free(run(&(struct trial){ALLREDUCE, .kind = KIND_DEVICE}, comms[i], &(size_t){0}));
    }
    for (int i = 0; i < COUNT; i++)
        OK(comms[i] == MPI_COMM_NULL ? MPI_SUCCESS : MPI_Comm_free(&comms[i]));
}

/* Each rank in turn completes three calls while the others are in one that the shim never sees. */
static void elsewhere(void)
{
    enum { CALLS = 3 };
    for (int waiter = 0; waiter < size; waiter += size - 1) {
        MPI_Comm comm = warmed_up(WORLD, ALLREDUCE);
        MPI_Request requests[CALLS];
        unsigned *data[CALLS];
        for (unsigned i = 0; i < CALLS; i++)
            data[i] = numbers(WORDS, i + 1);
        for (unsigned i = 0; i < CALLS; i++)
            OK(MPI_Iallreduce(MPI_IN_PLACE, data[i], WORDS, MPI_UNSIGNED, MPI_SUM, comm, &requests[i]));
        OK(MPI_Comm_free(&comm));
        for (int i = CALLS; rank == waiter && i-- > 0;)
            OK(MPI_Wait(&requests[i], MPI_STATUS_IGNORE));
        meet_unseen();
        OK(MPI_Waitall(CALLS, requests, MPI_STATUSES_IGNORE));
        for (unsigned i = 0; i < CALLS; i++)
            expect_sums(data[i], WORDS, i + 1);
    }
}

/* It resets the device between two calls that the shim never sees, and can serve as an attribute's delete function. */
static int reset_unseen(MPI_Comm comm, int key, void *value, void *state)
{
    (void)comm, (void)key, (void)value, (void)state;
    MPI_Comm made[2];
    MPI_Group group;
    OK(MPI_Comm_group(WORLD, &group));
    OK(MPI_Comm_create_group(WORLD, group, 0, &made[0]));
    OK(cuDevicePrimaryCtxReset(0));
    OK(MPI_Comm_create_group(WORLD, group, 0, &made[1]));
    for (size_t i = 0; i < LENGTH(made); i++)
        OK(MPI_Comm_free(&made[i]));
    return MPI_Group_free(&group);
}

/* A reset under a pending call must be an error, and no crash. */
static void reset_under_call(bool in_wrapped_call)
{
    MPI_Comm comm = warmed_up(WORLD, ALLREDUCE), holder = duplicate(MPI_COMM_SELF);
    unsigned *data = numbers(WORDS, 1);
    MPI_Request request;
    int key;
    OK(MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, in_wrapped_call ? reset_unseen : MPI_COMM_NULL_DELETE_FN, &key,
                              NULL));
    OK(MPI_Comm_set_attr(holder, key, NULL));
    device_delay(CU_STREAM_LEGACY, 1000);
    OK(MPI_Iallreduce(MPI_IN_PLACE, data, WORDS, MPI_UNSIGNED, MPI_SUM, comm, &request));
    OK(MPI_Comm_free(&holder));
    if (!in_wrapped_call)
        reset_unseen(WORLD, key, NULL, NULL);
    EXPECT(MPI_Wait(&request, MPI_STATUS_IGNORE) != MPI_SUCCESS);
    EXPECT_EQ(simcuda_count(SIMCUDA_STALE_HANDLES), 0);
    OK(MPI_Comm_free_keyval(&key));
    OK(MPI_Comm_free(&comm));
}

static void reset(void)
{
    reset_under_call(false);
}

static void reset_within(void)
{
    reset_under_call(true);
}

/*
 * Rank 0's Tests have steps to take for a call that rank 2 has yet to join, and for a send to its neighbour. They must
 * not wait for the work ahead of a receive that it has freed.
 */
static void tests_behind_work(void)
{
    enum { TAG = 1, GO, ROUNDS = 200 };
    MPI_Comm comm = warmed_up(WORLD, ALLREDUCE);
    unsigned *data = numbers(WORDS, 1), *other = numbers(WORDS + 1, 2);
    MPI_Request sum, freed, sends[2];
    if (rank == 2) {
        OK(MPI_Recv(NULL, 0, MPI_BYTE, 0, GO, WORLD, MPI_STATUS_IGNORE));
        OK(MPI_Ssend(&rank, 1, MPI_INT, 0, TAG, WORLD));
        OK(MPI_Recv(NULL, 0, MPI_BYTE, 0, GO, WORLD, MPI_STATUS_IGNORE));
    }
    OK(MPI_Iallreduce(MPI_IN_PLACE, data, WORDS, MPI_UNSIGNED, MPI_SUM, comm, &sum));
    if (rank == 1)
        OK(MPI_Recv(other, WORDS, MPI_UNSIGNED, 0, TAG, WORLD, MPI_STATUS_IGNORE));
    if (rank == 0) {
        struct gate gate;
        int done = 0;
        for (int round = 0; round < ROUNDS; round++, usleep(1000))
            OK(MPI_Test(&sum, &done, MPI_STATUS_IGNORE));
        gate_close(&gate, CU_STREAM_LEGACY);
        OK(MPI_Irecv(other + WORDS, 1, MPI_INT, 2, TAG, WORLD, &freed));
        OK(MPI_Request_free(&freed));
        OK(MPI_Isend(other, WORDS, MPI_UNSIGNED, 1, TAG, WORLD, &sends[0]));
        OK(MPI_Isend(NULL, 0, MPI_BYTE, 2, GO, WORLD, &sends[1]));
        for (int round = 0; round < ROUNDS; round++, usleep(1000))
            OK(MPI_Test(&sum, &done, MPI_STATUS_IGNORE));
        EXPECT(!done);
        gate_open(&gate);
        OK(MPI_Send(NULL, 0, MPI_BYTE, 2, GO, WORLD));
        OK(MPI_Waitall(2, sends, MPI_STATUSES_IGNORE));
    }
    OK(MPI_Wait(&sum, MPI_STATUS_IGNORE));
    expect_sums(data, WORDS, 1);
    OK(MPI_Comm_free(&comm));
}

/* The input comes from earlier default-stream work, and later work there is held until the call is complete. */
static void ordering(void)
{
    MPI_Comm comm = warmed_up(WORLD, ALLREDUCE);
    unsigned *source = numbers(WORDS, 5), *input = numbers(WORDS, 0), *output = numbers(WORDS, 0);
    MPI_Request request;
    struct gate gate;
    device_delay(CU_STREAM_LEGACY, 50);
    OK(cuMemcpyAsync(as_address(input), as_address(source), WORDS * sizeof *input, CU_STREAM_LEGACY));
    OK(MPI_Iallreduce(input, output, WORDS, MPI_UNSIGNED, MPI_SUM, comm, &request));
    gate_close(&gate, CU_STREAM_LEGACY);
    OK(MPI_Wait(&request, MPI_STATUS_IGNORE));
    gate_open(&gate);
    OK(cuCtxSynchronize());
    expect_sums(output, WORDS, 5);
    OK(MPI_Comm_free(&comm));
}

/* Sums that depend on their order are the same on every rank, and in each call. */
static void same_bits(void)
{
    MPI_Comm comm = warmed_up(WORLD, ALLREDUCE);
    float *host = malloc(WORDS * sizeof *host), *first = malloc(WORDS * sizeof *host);
    for (enum device_kind kind = KIND_PINNED; kind <= KIND_POOL; kind++) {
        enum device_kind own = rank % 2 ? kind : KIND_DEVICE;
        float *data = device_alloc(own, WORDS * sizeof *host);
        for (int i = 0; i < WORDS; i++)
            host[i] = 1.0F / (float)(1 + (i * 7 + rank * 13) % 1000);
        device_copy(data, host, WORDS * sizeof *host);
        OK(MPI_Allreduce(MPI_IN_PLACE, data, WORDS, MPI_FLOAT, MPI_SUM, comm));
        device_copy(host, data, WORDS * sizeof *host);
        if (kind == KIND_PINNED) {
            memcpy(first, host, WORDS * sizeof *host);
            OK(MPI_Bcast(first, WORDS, MPI_FLOAT, 0, WORLD));
        }
        OK(memcmp((void *)first, (void *)host, WORDS * sizeof *host));
        device_free(own, data);
    }
    free(host);
    free(first);
    OK(MPI_Comm_free(&comm));
}

/* It must come first. The last rank has host memory, and has yet to use CUDA. */
static void dormant(void)
{
    MPI_Comm comm = duplicate(WORLD);
    for (int call = 0; call < 5; call++)
        free(run(&(struct trial){ALLREDUCE, .kind = rank == size - 1 ? KIND_PAGEABLE : KIND_DEVICE}, comm,
                 &(size_t){0}));
    OK(MPI_Comm_free(&comm));
}

/* A constructor fails on one rank alone. That rank must still take part in the votes of later communicators. */
static void lost_count(void)
{
    MPI_Comm parent = duplicate(WORLD), child;
    if (rank == 0)
        EXPECT(MPI_Cart_create(parent, -1, &size, &size, 0, &child) != MPI_SUCCESS);
    OK(MPI_Comm_split(parent, 0, 0, &child));
    compare_on(child, ALLREDUCE);
    OK(MPI_Comm_free(&child));
    OK(MPI_Comm_free(&parent));
}

/* One rank's call is refused, and is made again. Then its downloads fail, which every rank has to learn. */
static void failure(void)
{
    MPI_Comm comm = warmed_up(WORLD, ALLREDUCE);
    unsigned *data = numbers(WORDS, 1);
    if (rank == 0)
        EXPECT_CLASS(MPI_Allreduce(data, NULL, WORDS, MPI_UNSIGNED, MPI_SUM, comm), MPI_ERR_BUFFER);
    simcuda_fail(rank == 0 ? "cuMemcpyDtoHAsync" : "");
    EXPECT(MPI_Allreduce(MPI_IN_PLACE, data, WORDS, MPI_UNSIGNED, MPI_SUM, comm) != MPI_SUCCESS);
    simcuda_fail("");
    device_free(KIND_DEVICE, data);
    data = numbers(WORDS, 2);
    OK(MPI_Allreduce(MPI_IN_PLACE, data, WORDS, MPI_UNSIGNED, MPI_SUM, comm));
    expect_sums(data, WORDS, 2);
    OK(MPI_Comm_free(&comm));
}

int main(int argc, char **argv)
{
    static const struct scene scenes[] = {{"reductions", reductions},
                                          {"small-blocks", small_blocks},
                                          {"few-copies", few_copies},
                                          {"small-ordering", small_ordering},
                                          {"small-beside-thread", small_beside_thread},
                                          {"small-two-contexts", small_two_contexts},
                                          {"small-drives-mpi", small_drives_mpi},
                                          {"moves", moves},
                                          {"neighbors", neighbors},
                                          {"interleaved", interleaved},
                                          {"chunks", chunks},
                                          {"elsewhere", elsewhere},
                                          {"tests-behind-work", tests_behind_work},
                                          {"reset", reset},
                                          {"reset-within", reset_within},
                                          {"ordering", ordering},
                                          {"same-bits", same_bits},
                                          {"dormant", dormant},
                                          {"failure", failure},
                                          {"lost-count", lost_count},
                                          {"short-blocks", short_blocks},
                                          {"pending-constructor", pending_constructor},
                                          {"many-communicators", many_communicators}};
    EXPECT(argc > 1);
    int level = strcmp(argv[1], "small-beside-thread") == 0 ? MPI_THREAD_MULTIPLE : MPI_THREAD_SINGLE;
    OK(MPI_Init_thread(&argc, &argv, level, &level));
    rank = rank_in(WORLD);
    size = size_of(WORLD);
    EXPECT(size <= PEERS_MAX);
    if (rank < size - 1 || strcmp(argv[1], "dormant") != 0)
        device_start(rank);
    scenes_play(scenes, LENGTH(scenes), argv + 1);
    OK(MPI_Finalize());
}
