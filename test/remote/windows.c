/* windows SCENE...: large separate windows, of which little changes. Each rank writes to the next. */
#include "rma/ring.h"
#include "support/flag.h"
#include "support/mpi_test.h"
#include "support/scenes.h"

enum { KIB = 1 << 10, BYTES = 8 * KIB * KIB + 1001, PIECE = 70 * KIB, EPOCHS = 24 };

/* What this rank's window should hold. */
static char *expected;

/* This one takes the C library's place for the shim too, and so tells how much of a window that has compared. */
static atomic_size_t compared;

int memcmp(const void *one, const void *other, size_t bytes)
{
    const unsigned char *a = one, *b = other;
    size_t at = 0;
    for (uint64_t words[2]; bytes - at >= sizeof *words; at += sizeof *words) {
        memcpy(&words[0], a + at, sizeof *words);
        memcpy(&words[1], b + at, sizeof *words);
        if (words[0] != words[1])
            break;
    }
    while (at < bytes && a[at] == b[at])
        at++;
    compared += bytes >= 4 * KIB ? at : 0;
    return at < bytes ? a[at] - b[at] : 0;
}

static struct ring open_large(enum device_kind kind)
{
    expected = realloc(expected, BYTES);
    pattern_write(expected, 0, BYTES, (unsigned)rank);
    return ring_open(kind, BYTES);
}

static void close_large(struct ring *ring)
{
    char *found = device_read(ring->memory, BYTES);
    OK(memcmp(found, expected, BYTES));
    free(found);
    OK(MPI_Win_free(&ring->win));
    device_free(ring->kind, ring->memory);
    EXPECT_EQ(handled, 0);
}

static void expect_at(const struct ring *ring, size_t offset, size_t bytes)
{
    char *found = device_read(ring->memory + offset, bytes);
    OK(memcmp(found, expected + offset, bytes));
    free(found);
}

/* Puts go to the first half. Their places recur, so that a mark has to be set again. */
static size_t put_at(int epoch)
{
    return (size_t)(epoch % 7) * 500009;
}

/* Stores go to the second, up to the last byte. */
static size_t stored_at(int epoch)
{
    return BYTES - 1 - (size_t)(epoch % 5) * 700001;
}

static void put(const struct ring *ring, int epoch)
{
    static char data[PIECE];
    pattern_write(data, 0, PIECE, (unsigned)(100 + 8 * epoch + rank));
    OK(MPI_Put(data, PIECE, MPI_BYTE, right, (MPI_Aint)put_at(epoch), PIECE, MPI_BYTE, ring->win));
}

static void expect_put(const struct ring *ring, int epoch)
{
    pattern_write(expected + put_at(epoch), 0, PIECE, (unsigned)(100 + 8 * epoch + left));
    expect_at(ring, put_at(epoch), PIECE);
}

/* One byte, which comes back to an earlier value every other time. */
static char stored(int epoch, int by)
{
    return (char)(epoch / 5 % 2 + 2 * by);
}

static void store(const struct ring *ring, int epoch)
{
    expected[stored_at(epoch)] = stored(epoch, rank);
    device_copy(ring->memory + stored_at(epoch), expected + stored_at(epoch), 1);
}

static void get(const struct ring *ring, int epoch, char *byte)
{
    OK(MPI_Get(byte, 1, MPI_BYTE, right, (MPI_Aint)stored_at(epoch), 1, MPI_BYTE, ring->win));
}

static void fence_epochs(enum device_kind kind)
{
    struct ring ring = open_large(kind);
    for (int epoch = 0; epoch < EPOCHS; epoch++) {
        char byte = -1;
        store(&ring, epoch);
        OK(MPI_Win_fence(epoch % 3 ? 0 : MPI_MODE_NOPRECEDE, ring.win));
        put(&ring, epoch);
        get(&ring, epoch, &byte);
        OK(MPI_Win_fence(0, ring.win));
        expect_put(&ring, epoch);
        EXPECT_EQ(byte, stored(epoch, right));
    }
    close_large(&ring);
}

static void fences(void)
{
    fence_epochs(KIND_DEVICE);
    fence_epochs(rank % 2 ? KIND_POOL : KIND_VMM_SEAM);
}

/* It must come first: the last rank has yet to use CUDA. */
static void host_origin(void)
{
    fence_epochs(rank == ranks - 1 ? KIND_PAGEABLE : KIND_DEVICE);
}

/* Gives the bytes that have been compared since the first epoch. */
static size_t lock_epochs(enum device_kind kind)
{
    struct ring ring = open_large(kind);
    for (int epoch = 0; epoch < EPOCHS / 2; epoch++) {
        compared = epoch == 1 ? 0 : compared;
        char byte = -1;
        bool all = epoch % 2;
        OK(all ? MPI_Win_lock_all(0, ring.win) : MPI_Win_lock(MPI_LOCK_SHARED, rank, 0, ring.win));
        store(&ring, epoch);
        OK(all ? MPI_Win_sync(ring.win) : MPI_Win_unlock(rank, ring.win));
        OK(MPI_Barrier(MPI_COMM_WORLD));
        if (!all)
            OK(MPI_Win_lock(MPI_LOCK_EXCLUSIVE, right, 0, ring.win));
        put(&ring, epoch);
        get(&ring, epoch, &byte);
        OK(all ? MPI_Win_flush(right, ring.win) : MPI_Win_unlock(right, ring.win));
        OK(MPI_Barrier(MPI_COMM_WORLD));
        OK(all ? MPI_Win_sync(ring.win) : MPI_Win_lock(MPI_LOCK_SHARED, rank, 0, ring.win));
        expect_put(&ring, epoch);
        EXPECT_EQ(byte, stored(epoch, right));
        OK(all ? MPI_Win_unlock_all(ring.win) : MPI_Win_unlock(rank, ring.win));
        OK(MPI_Barrier(MPI_COMM_WORLD));
    }
    size_t bytes = compared;
    close_large(&ring);
    return bytes;
}

/* Host memory has no footprint, so its peers compare everything. */
static void locks(void)
{
    EXPECT(lock_epochs(KIND_DEVICE) < EPOCHS / 2 * (size_t)BYTES / 2);
    lock_epochs(rank == 1 ? KIND_PINNED : KIND_DEVICE);
}

/*
 * Accumulates are ordered, so reading one back proves that it has landed, without a flush. MPICH 3 completes the
 * request too early if the operand that it ignores is empty.
 */
static void read_back(void)
{
    struct ring ring = open_large(KIND_DEVICE);
    char byte = 7, found = 0;
    MPI_Request request;
    OK(MPI_Win_lock_all(0, ring.win));
    OK(MPI_Accumulate(&byte, 1, MPI_BYTE, right, PIECE, 1, MPI_BYTE, MPI_REPLACE, ring.win));
    OK(MPI_Rget_accumulate(&byte, 1, MPI_BYTE, &found, 1, MPI_BYTE, right, PIECE, 1, MPI_BYTE, MPI_NO_OP, ring.win,
                           &request));
    OK(MPI_Wait(&request, MPI_STATUS_IGNORE));
    OK(MPI_Barrier(MPI_COMM_WORLD));
    OK(MPI_Win_sync(ring.win));
    expected[PIECE] = found;
    expect_at(&ring, PIECE, 1);
    OK(MPI_Win_unlock_all(ring.win));
    close_large(&ring);
}

/* Rank 2 is outside the MPI while rank 0 writes to rank 1, and starts a write to it. */
static void bystander(void)
{
    struct ring ring = open_large(KIND_DEVICE);
    char byte = 7, found;
    MPI_Request request;
    OK(MPI_Win_lock_all(0, ring.win));
    for (int target = 0; target < ranks; target++) {
        OK(MPI_Get(&found, 1, MPI_BYTE, target, 0, 1, MPI_BYTE, ring.win));
        OK(MPI_Win_flush(target, ring.win));
    }
    OK(MPI_Barrier(MPI_COMM_WORLD));
    if (rank == 0) {
        flag_await("away");
        OK(MPI_Put(&byte, 1, MPI_BYTE, 1, 0, 1, MPI_BYTE, ring.win));
        OK(MPI_Win_flush(1, ring.win));
        OK(MPI_Rput(&byte, 1, MPI_BYTE, 2, 0, 1, MPI_BYTE, ring.win, &request));
        flag_raise("written");
        OK(MPI_Wait(&request, MPI_STATUS_IGNORE));
    } else if (rank == 2) {
        flag_raise("away");
        flag_await("written");
    }
    OK(MPI_Barrier(MPI_COMM_WORLD));
    OK(MPI_Win_unlock_all(ring.win));
    OK(MPI_Win_fence(0, ring.win));
    if (rank > 0)
        expected[0] = byte;
    close_large(&ring);
}

/* The window takes the last communicator that MPICH has, so there is none for marks. */
static void last_communicator(void)
{
    static MPI_Comm comms[2048];
    size_t count = 0;
    OK(MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN));
    while (count < LENGTH(comms) && MPI_Comm_dup(MPI_COMM_SELF, &comms[count]) == MPI_SUCCESS)
        count++;
    OK(MPI_Comm_free(&comms[--count]));
    fence_epochs(KIND_DEVICE);
    while (count > 0)
        OK(MPI_Comm_free(&comms[--count]));
}

/* A copy from a hole in virtual memory fails, but a kernel that reads it would ruin the context. */
static void hole(void)
{
    enum { HALF = 4 * KIB * KIB };
    struct ring ring = ring_open(KIND_VMM_SEAM, 2 * HALF);
    CUdeviceptr start;
    size_t bytes;
    OK(MPI_Win_fence(0, ring.win));
    OK(cuCtxSynchronize());
    OK(cuMemGetAddressRange(&start, &bytes, as_address(ring.memory + HALF)));
    OK(cuMemUnmap(start, bytes));
    EXPECT(MPI_Win_fence(0, ring.win) != MPI_SUCCESS);
    OK(cuCtxSynchronize());
    MPI_Win_free(&ring.win);
    handled = 0;
}

static void posts(void)
{
    struct ring ring = open_large(KIND_DEVICE);
    MPI_Group world, origins, targets;
    OK(MPI_Comm_group(MPI_COMM_WORLD, &world));
    OK(MPI_Group_incl(world, 1, &left, &origins));
    OK(MPI_Group_incl(world, 1, &right, &targets));
    for (int epoch = 0; epoch < EPOCHS / 4; epoch++) {
        char byte = -1;
        store(&ring, epoch);
        compared = 0;
        OK(MPI_Win_post(origins, 0, ring.win));
        OK(MPI_Win_start(targets, 0, ring.win));
        put(&ring, epoch);
        get(&ring, epoch, &byte);
        OK(MPI_Win_complete(ring.win));
        OK(MPI_Win_wait(ring.win));
        EXPECT(compared < BYTES / 2 || getenv("GPUFERRY_ALL_RANKS")); /* which one test sets to no */
        expect_put(&ring, epoch);
        EXPECT_EQ(byte, stored(epoch, right));
    }
    for (MPI_Group *group = (MPI_Group[]){world, origins, targets, MPI_GROUP_NULL}; *group != MPI_GROUP_NULL; group++)
        OK(MPI_Group_free(group));
    close_large(&ring);
}

static void begin_epoch(MPI_Win win, bool locking)
{
    OK(locking ? MPI_Win_lock_all(0, win) : MPI_Win_fence(0, win));
}

static void end_epoch(MPI_Win win, bool locking)
{
    OK(locking ? MPI_Win_flush_all(win) : MPI_Win_fence(0, win));
    if (!locking)
        return;
    OK(MPI_Barrier(MPI_COMM_WORLD));
    OK(MPI_Win_sync(win));
    OK(MPI_Win_unlock_all(win));
}

/*
 * Each kind of write, far from the others. The window's unit is `unit`, and the datatype starts below its offset. Odd
 * ranks expose `less`.
 */
static void write_kinds(bool locking, int unit, int targets_unit, size_t less)
{
    enum { APART = 960 * KIB };
    struct ring ring = {.kind = KIND_DEVICE, .memory = device_alloc(KIND_DEVICE, BYTES)};
    int ones[] = {1, 1}, zero = 0, old[2];
    MPI_Aint size = BYTES - (rank % 2 ? (MPI_Aint)less : 0);
    MPI_Datatype straddling;
    expected = memset(realloc(expected, BYTES), 0, BYTES);
    device_copy(ring.memory, expected, BYTES);
    OK(MPI_Win_create(ring.memory, size, unit, MPI_INFO_NULL, MPI_COMM_WORLD, &ring.win));
    EXPECT_EQ(*(MPI_Aint *)ring_attribute(ring.win, MPI_WIN_SIZE), size);
    OK(MPI_Type_create_hindexed_block(2, 1, (MPI_Aint[]){-APART, APART}, MPI_INT, &straddling));
    OK(MPI_Type_commit(&straddling));
    begin_epoch(ring.win, locking);
    OK(MPI_Accumulate(ones, 2, MPI_INT, right, APART / targets_unit, 1, straddling, MPI_SUM, ring.win));
    OK(MPI_Fetch_and_op(ones, &old[0], MPI_INT, right, 4 * APART / targets_unit, MPI_SUM, ring.win));
    OK(MPI_Compare_and_swap(ones, &zero, &old[1], MPI_INT, right, 5 * APART / targets_unit, ring.win));
    OK(MPI_Put(ones, 1, MPI_INT, rank, 6 * APART / unit, 1, MPI_INT, ring.win));
    end_epoch(ring.win, locking);
    for (const int *at = (int[]){0, 2, 4, 5, 6, -1}; *at >= 0; at++)
        memcpy(expected + (size_t)*at * APART, ones, sizeof *ones);
    OK(MPI_Type_free(&straddling));
    close_large(&ring);
}

static void operations(void)
{
    for (int locking = 0; locking < 2; locking++) {
        write_kinds(locking, 8, 8, 0);
        write_kinds(locking, 12, 12, 400003);
        write_kinds(locking, 1, 1, BYTES / 4);
        write_kinds(locking, 32, 32, 0);
        write_kinds(locking, rank % 2 ? 4 : 16, right % 2 ? 4 : 16, 0);
    }
}

/* An origin writes the same stretches at every target, with requests. Rank 0 exposes nothing. */
static void every_target(void)
{
    enum { FAR = 3 * KIB * KIB };
    struct ring ring = {.kind = KIND_DEVICE, .memory = device_alloc(KIND_DEVICE, BYTES)};
    const char one = 1;
    char old;
    expected = memset(realloc(expected, BYTES), 0, BYTES);
    device_copy(ring.memory, expected, BYTES);
    OK(MPI_Win_create(ring.memory, rank ? BYTES : 0, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &ring.win));
    begin_epoch(ring.win, true);
    for (int target = 1; rank == 0 && target < ranks; target++) {
        MPI_Request requests[3];
        OK(MPI_Rput(&one, 1, MPI_BYTE, target, 0, 1, MPI_BYTE, ring.win, &requests[0]));
        OK(MPI_Raccumulate(&one, 1, MPI_BYTE, target, FAR, 1, MPI_BYTE, MPI_BOR, ring.win, &requests[1]));
        OK(MPI_Rget_accumulate(&one, 1, MPI_BYTE, &old, 1, MPI_BYTE, target, 2 * (MPI_Aint)FAR, 1, MPI_BYTE,
                               MPI_REPLACE, ring.win, &requests[2]));
        OK(MPI_Waitall(LENGTH(requests), requests, MPI_STATUSES_IGNORE));
    }
    end_epoch(ring.win, true);
    for (size_t at = 0; rank > 0 && at < BYTES; at += FAR)
        expected[at] = one;
    close_large(&ring);
}

/* The true extents of these types reach past the end of the window on one MPI or another, and their data does not. */
static void empty_members(void)
{
    struct ring ring = open_large(KIND_DEVICE);
    MPI_Datatype empty, types[2];
    const char byte = 7;
    OK(MPI_Type_contiguous(0, MPI_BYTE, &empty));
    OK(MPI_Type_create_struct(1, (int[]){1}, (MPI_Aint[]){0}, &empty, &types[0]));
    OK(MPI_Type_create_struct(2, (int[]){1, 1}, (MPI_Aint[]){0, 64}, (MPI_Datatype[]){MPI_BYTE, empty}, &types[1]));
    begin_epoch(ring.win, true);
    for (int bytes = 0; bytes < 2; bytes++) {
        OK(MPI_Type_commit(&types[bytes]));
        OK(MPI_Put(&byte, bytes, MPI_BYTE, right, BYTES - 1, 1, types[bytes], ring.win));
        OK(MPI_Type_free(&types[bytes]));
    }
    end_epoch(ring.win, true);
    OK(MPI_Type_free(&empty));
    expected[BYTES - 1] = byte;
    close_large(&ring);
}

/* One write covers more stretches than one operation can tell of. None may reach the footprint. */
static void long_write(void)
{
    enum { LONG = 40 * KIB * KIB };
    struct ring ring = ring_open(KIND_DEVICE, LONG);
    char *data = device_alloc(KIND_PAGEABLE, LONG);
    pattern_write(data, 0, LONG, 50);
    begin_epoch(ring.win, true);
    EXPECT_CLASS(MPI_Put(data, 2, MPI_BYTE, right, LONG - 1, 2, MPI_BYTE, ring.win), MPI_ERR_RMA_RANGE);
    EXPECT_EQ(handled, 1);
    handled = 0;
    OK(MPI_Put(data + 1, LONG - 1, MPI_BYTE, right, 1, LONG - 1, MPI_BYTE, ring.win));
    end_epoch(ring.win, true);
    EXPECT_PATTERN_BETWEEN(ring.memory, 1, LONG, 50);
    OK(MPI_Win_free(&ring.win));
    device_free(KIND_DEVICE, ring.memory);
    free(data);
}

/* Gives the bytes that the simulated driver has copied in it. */
static long long fence_counted(const struct ring *ring)
{
    long long before = device_simulated() ? simcuda_count(SIMCUDA_COPIED_BYTES) : 0;
    OK(MPI_Win_fence(0, ring->win));
    return device_simulated() ? simcuda_count(SIMCUDA_COPIED_BYTES) - before : 0;
}

/* With nothing changed, only the last granule is downloaded, which is not whole. */
static void cost(void)
{
    struct ring ring = open_large(KIND_DEVICE);
    long long copied = 0;
    for (int epoch = 0; epoch < 3; epoch++) {
        OK(cuCtxSynchronize());
        device_sleep(as_pointer(1));
        copied = fence_counted(&ring);
        put(&ring, epoch);
        copied += fence_counted(&ring);
        expect_put(&ring, epoch);
    }
    EXPECT(copied < 4 * PIECE);
    close_large(&ring);
}

/*
 * A long update leaves a third of its bytes as they were. Afterwards the digests must be those of the new data, or
 * everything would be downloaded, and no longer those of the old, or a store that brings that back would be missed.
 */
static void update_densely(size_t first, size_t bytes, const char *failure)
{
    struct ring ring = open_large(KIND_DEVICE);
    char *data = device_alloc(KIND_PAGEABLE, bytes);
    pattern_write(data, first, bytes, (unsigned)right);
    for (size_t i = 0; i < bytes; i++) {
        data[i] = (char)(data[i] + i * i / 7 % 3);
        expected[first + i] = (char)(expected[first + i] + i * i / 7 % 3);
    }
    for (int round = 0; round < 2; round++) /* the first loads a kernel */
        OK(MPI_Win_fence(0, ring.win));
    OK(MPI_Put(data, (int)bytes, MPI_BYTE, right, (MPI_Aint)first, (int)bytes, MPI_BYTE, ring.win));
    if (failure)
        simcuda_fail(failure);
    OK(MPI_Win_fence(0, ring.win));
    if (failure)
        simcuda_fail("");
    expect_at(&ring, 0, BYTES);
    EXPECT(fence_counted(&ring) < PIECE);

    pattern_write(expected, 0, BYTES, (unsigned)rank);
    device_copy(ring.memory, expected, BYTES);
    OK(MPI_Win_fence(0, ring.win));
    OK(MPI_Get(data, (int)bytes, MPI_BYTE, rank, (MPI_Aint)first, (int)bytes, MPI_BYTE, ring.win));
    OK(MPI_Win_fence(0, ring.win));
    OK(memcmp(data, expected + first, bytes));
    free(data);
    close_large(&ring);
}

static void dense(void)
{
    enum { MIB = KIB * KIB };
    update_densely(0, MIB, NULL);
    update_densely(MIB + 3, (size_t)2 * MIB + PIECE, NULL);
    update_densely(BYTES - MIB, MIB, NULL);
}

/* The launches of the second fence are one that compares, four that update, and one that digests. */
static void dense_failures(void)
{
    static const char *const rules[] = {"cuLaunchKernel:3", "cuLaunchKernel:6", "cuLaunchKernel:2+"};
    for (size_t i = 0; i < LENGTH(rules); i++)
        update_densely(0, (size_t)KIB * KIB, rules[i]);
}

/* It must come last. */
static void never_freed(void)
{
    struct ring ring = open_large(KIND_DEVICE);
    OK(MPI_Win_fence(0, ring.win));
    put(&ring, 1);
    OK(MPI_Win_fence(MPI_MODE_NOSUCCEED, ring.win));
    expect_put(&ring, 1);
}

int main(int argc, char **argv)
{
    static const struct scene scenes[] = {{"fences", fences},
                                          {"host-origin", host_origin},
                                          {"locks", locks},
                                          {"read-back", read_back},
                                          {"bystander", bystander},
                                          {"last-communicator", last_communicator},
                                          {"hole", hole},
                                          {"posts", posts},
                                          {"operations", operations},
                                          {"long-write", long_write},
                                          {"every-target", every_target},
                                          {"empty-members", empty_members},
                                          {"cost", cost},
                                          {"dense", dense},
                                          {"dense-failures", dense_failures},
                                          {"never-freed", never_freed}};
    EXPECT(argc > 1);
    ring_join(MPI_THREAD_SINGLE);
    if (rank < ranks - 1 || strcmp(argv[1], "host-origin") != 0)
        device_start(rank);
    scenes_play(scenes, LENGTH(scenes), argv + 1);
    free(expected);
    OK(MPI_Finalize());
}
