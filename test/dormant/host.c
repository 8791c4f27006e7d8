/* What host requests do on the bare MPI, they do under the shim. */
#include <pthread.h>
#include <setjmp.h>
#include <sys/mman.h>

#include "dormant/cases.h"

static MPI_Request kept;
static MPI_Win window;
static int cleanups;

static int run_cleanup(MPI_Comm comm, int key, void *cleanup, void *state)
{
    (void)comm, (void)key, (void)state;
    cleanups++;
    ((void (*)(void))cleanup)();
    return MPI_SUCCESS;
}

/* A library's state hangs on the communicator, and is cleaned up when that is freed. */
static MPI_Comm with_cleanup(void (*cleanup)(void))
{
    MPI_Comm comm;
    int key;
    cleanups = 0;
    OK(MPI_Comm_dup(WORLD, &comm));
    OK(MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, run_cleanup, &key, NULL));
    OK(MPI_Comm_set_attr(comm, key, (void *)cleanup));
    OK(MPI_Comm_free_keyval(&key));
    return comm;
}

static void free_kept(void)
{
    OK(MPI_Request_free(&kept));
}

static void cancel_kept(void)
{
    OK(MPI_Cancel(&kept));
    OK(MPI_Wait(&kept, NO_STATUS));
}

static void free_window(void)
{
    OK(MPI_Win_free(&window));
}

/* Open MPI runs destructors at the free. MPICH waits until no request is left, and so would never run these. */
static void destructors(void)
{
    int word = 0;
    for (int persistent = 0; persistent < 2; persistent++) {
        MPI_Comm comm = with_cleanup(persistent ? free_kept : cancel_kept);
        OK((persistent ? MPI_Recv_init : MPI_Irecv)(&word, 1, MPI_INT, peer, 0, comm, &kept));
        OK(MPI_Comm_free(&comm));
        EXPECT_EQ(cleanups, 1);
    }

    void *base;
    MPI_Comm comm = with_cleanup(free_window);
    OK(MPI_Win_allocate(8, 1, MPI_INFO_NULL, WORLD, &base, &window));
    OK(rank ? MPI_Isend(&rank, 1, MPI_INT, 0, 0, comm, &kept) : MPI_Irecv(&word, 1, MPI_INT, 1, 0, comm, &kept));
    OK(MPI_Comm_free(&comm));
    OK(MPI_Barrier(WORLD));
    OK(MPI_Wait(&kept, NO_STATUS));
    EXPECT(cleanups == 1 && word == !rank);
}

static void start_after_free(void)
{
    MPI_Comm comm;
    MPI_Request requests[3];
    int in = -1, out;
    OK(MPI_Comm_dup(WORLD, &comm));
    OK(MPI_Recv_init(&in, 1, MPI_INT, peer, 0, comm, &requests[0]));
    OK(MPI_Send_init(&out, 1, MPI_INT, peer, 0, comm, &requests[1]));
    OK(MPI_Comm_free(&comm));
    for (out = 0; out < 3; out++) {
        OK(MPI_Startall(2, requests));
        OK(MPI_Waitall(2, requests, MPI_STATUSES_IGNORE));
        EXPECT_EQ(in, out);
    }
    OK(MPI_Request_free(&requests[0]));
    OK(MPI_Request_free(&requests[1]));
}

static void disconnect(void)
{
    static int word;
    MPI_Comm comm;
    OK(MPI_Comm_dup(WORLD, &comm));
    if (rank == 0) {
        OK(MPI_Irecv(&word, 1, MPI_INT, 1, 0, comm, &kept));
        OK(MPI_Request_free(&kept));
    } else {
        usleep(50000);
        OK(MPI_Ssend(&rank, 1, MPI_INT, 0, 0, comm));
    }
    OK(MPI_Comm_disconnect(&comm));
    OK(MPI_Barrier(WORLD));
    EXPECT_EQ(word, !rank);
}

/* Open MPI's returns at the failure. What else is pending completes only after that has been reported. */
static void waitall_error(void)
{
    int words[4] = {0}, other = 0;
    for (int round = 0; round < 4; round++) {
        bool other_is_send = round % 2;
        MPI_Request requests[2];
        MPI_Status statuses[2];
        if (rank == 1) {
            usleep(round < 2 ? 1000 : 300000);
            OK(MPI_Send(words, 4, MPI_INT, 0, 0, WORLD));
            OK(MPI_Recv(words, 1, MPI_INT, 0, 2, WORLD, NO_STATUS));
            OK(other_is_send ? MPI_Recv(words, 1, MPI_INT, 0, 1, WORLD, NO_STATUS)
                             : MPI_Send(words, 1, MPI_INT, 0, 1, WORLD));
            continue;
        }
        OK(MPI_Irecv(words, 1, MPI_INT, 1, 0, WORLD, &requests[0]));
        OK(other_is_send ? MPI_Issend(&other, 1, MPI_INT, 1, 1, WORLD, &requests[1])
                         : MPI_Irecv(&other, 1, MPI_INT, 1, 1, WORLD, &requests[1]));
        EXPECT_CLASS(MPI_Waitall(2, requests, statuses), MPI_ERR_IN_STATUS);
        EXPECT_CLASS(statuses[0].MPI_ERROR, MPI_ERR_TRUNCATE);
        EXPECT_EQ(statuses[1].MPI_ERROR, MPI_ERR_PENDING);
        OK(MPI_Send(words, 1, MPI_INT, 1, 2, WORLD));
        OK(MPI_Wait(&requests[1], NO_STATUS));
    }
}

/* MPICH gets several collective writes right only if every rank finishes them in order. For any number of ranks. */
static void write_together(enum device_kind kind)
{
    enum { WRITES = 4, BYTES = 100000 };
    MPI_File file;
    MPI_Info info;
    MPI_Request requests[WRITES + 1];
    char *data = device_alloc(kind, (size_t)WRITES * BYTES);
    int size = size_of(WORLD), word = 0;
    OK(MPI_Info_create(&info));
    OK(MPI_Info_set(info, "romio_cb_write", "enable"));
    OK(MPI_File_open(WORLD, "together.data", MPI_MODE_CREATE | MPI_MODE_RDWR | MPI_MODE_DELETE_ON_CLOSE, info, &file));
    OK(MPI_Info_free(&info));
    for (unsigned round = 0; round < 4; round++) {
        for (size_t i = 0; i < WRITES; i++) {
            device_fill(data + i * BYTES, BYTES, round + 10 * (unsigned)i + 100 * (unsigned)rank);
            OK(MPI_File_iwrite_at_all(file, ((MPI_Offset)i * size + rank) * BYTES, data + i * BYTES, BYTES, MPI_BYTE,
                                      &requests[i]));
        }
        /* The message is sent before the writes are waited for, or only after. */
        requests[WRITES] = MPI_REQUEST_NULL;
        if (rank == 0)
            OK(MPI_Irecv(&word, 1, MPI_INT, 1, 0, WORLD, &requests[WRITES]));
        if (rank == 1 && round % 2 == 0 && usleep(20000) == 0)
            OK(MPI_Send(&word, 1, MPI_INT, 0, 0, WORLD));
        OK(MPI_Waitall(WRITES + 1, requests, MPI_STATUSES_IGNORE));
        if (rank == 1 && round % 2)
            OK(MPI_Send(&word, 1, MPI_INT, 0, 0, WORLD));
        OK(MPI_File_sync(file));
        OK(MPI_Barrier(WORLD));
        OK(MPI_File_sync(file));
        for (unsigned i = 0; i < WRITES; i++) {
            OK(MPI_File_read_at(file, ((MPI_Offset)i * size + rank) * BYTES, data, BYTES, MPI_BYTE, NO_STATUS));
            EXPECT_PATTERN(data, BYTES, round + 10 * i + 100 * (unsigned)rank);
        }
        OK(MPI_Barrier(WORLD));
    }
    OK(MPI_File_close(&file));
    device_free(kind, data);
}

static void host_writes(void)
{
    write_together(KIND_PAGEABLE);
}

static void device_writes(void)
{
    write_together(KIND_DEVICE);
}

/* More than MPICH would hold if each took two of its requests. */
static void many_receives(void)
{
    enum { COUNT = 150000 };
    static MPI_Request requests[COUNT];
    static int words[COUNT];
    for (int i = 0; rank == 0 && i < COUNT; i++)
        OK(MPI_Irecv(&words[i], 1, MPI_INT, 1, 0, WORLD, &requests[i]));
    OK(MPI_Barrier(WORLD));
    for (int i = 0; rank == 1 && i < COUNT; i++)
        OK(MPI_Send(&i, 1, MPI_INT, 0, 0, WORLD));
    OK(MPI_Waitall(rank ? 0 : COUNT, requests, MPI_STATUSES_IGNORE));
    for (int i = 0; rank == 0 && i < COUNT; i++)
        EXPECT_EQ(words[i], i);
}

/*
 * Prints the KiB that the rank has resident or locked, to be compared with those of a run without the shim. mlockall
 * does not tell when it leaves a mapping unfilled, so one that is locked and can be accessed counts in full.
 */
static void print_memory(void)
{
    char *line = NULL;
    size_t room = 0;
    long size = 0, resident = 0, total = 0;
    FILE *file = fopen("/proc/self/smaps", "r");
    EXPECT(file);
    while (getline(&line, &room, file) > 0) {
        const char *value = line + strcspn(line, " ");
        if (strncmp(line, "Size:", 5) == 0)
            size = strtol(value, NULL, 10);
        else if (strncmp(line, "Rss:", 4) == 0)
            resident = strtol(value, NULL, 10);
        else if (strncmp(line, "VmFlags:", 8) == 0)
            total += strstr(value, " lo ") && (strstr(value, " rd ") || strstr(value, " wr ")) ? size : resident;
    }
    free(line);
    fclose(file);
    EXPECT(total > 0);
    if (rank == 0)
        printf("%ld\n", total);
}

static void replace_large(void)
{
    enum { BYTES = 64 << 20 };
    char *data = calloc(BYTES, 1);
    for (int bytes = BYTES; bytes > BYTES / 4; bytes = bytes / 4 * 3)
        OK(MPI_Sendrecv_replace(data, bytes, MPI_BYTE, peer, 0, peer, 0, WORLD, NO_STATUS));
    free(data);
}

/* Without the privilege the call fails, and the size of the address space then shows what it would have locked. */
static void lock_memory(void)
{
    if (mlockall(MCL_CURRENT | MCL_FUTURE) == 0)
        return;
    long pages = 0;
    FILE *file = fopen("/proc/self/statm", "r");
    EXPECT(file && fscanf(file, "%ld", &pages) == 1);
    fclose(file);
    if (rank == 0)
        printf("%ld\n", pages * (sysconf(_SC_PAGESIZE) >> 10));
}

static jmp_buf escape;

static void jump_out(MPI_Comm *comm, int *code, ...)
{
    (void)comm;
    longjmp(escape, class_of(*code));
}

static void *swap_word(void *unused)
{
    int word = rank;
    OK(MPI_Sendrecv_replace(&word, 1, MPI_INT, peer, 9, peer, 9, WORLD, NO_STATUS));
    EXPECT_EQ(word, peer);
    return unused;
}

/* The handler leaves a refused receive, a truncated one and a wait for one. Another thread then needs the engine. */
static void handler_jumps(void)
{
    static int words[4];
    static volatile int round;
    MPI_Errhandler handler;
    pthread_t thread;
    OK(MPI_Comm_create_errhandler(jump_out, &handler));
    OK(MPI_Comm_set_errhandler(WORLD, handler));
    for (round = 0; round < 3; round++) {
        if (round > 0)
            OK(MPI_Send(words, 4, MPI_INT, peer, 0, WORLD));
        if (setjmp(escape) == 0) {
            if (round == 1)
                MPI_Recv(words, 1, MPI_INT, peer, 0, WORLD, NO_STATUS);
            else if (MPI_Irecv(words, round ? 1 : -1, MPI_INT, peer, 0, WORLD, &kept) == MPI_SUCCESS)
                MPI_Wait(&kept, NO_STATUS);
            expect_fail(__FILE__, __LINE__, "the handler did not run");
        }
        if (getenv("THREADS")) {
            OK(pthread_create(&thread, NULL, swap_word, NULL));
            OK(pthread_join(thread, NULL));
        }
        swap_word(NULL);
    }
    OK(MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN));
    OK(MPI_Errhandler_free(&handler));

    /* A freed receive is delivered only if calls still end as they should. */
    words[0] = -1;
    OK(MPI_Irecv(words, 1, MPI_INT, peer, 0, WORLD, &kept));
    OK(MPI_Request_free(&kept));
    OK(MPI_Ssend(&rank, 1, MPI_INT, peer, 0, WORLD));
    OK(MPI_Barrier(WORLD));
    EXPECT_EQ(words[0], peer);
}

static int handler_calls, new_code;

static void note_error(MPI_Comm *comm, int *code, ...)
{
    int size = 0;
    OK(MPI_Comm_size(*comm, &size));
    handler_calls++;
    *code = new_code ? new_code : *code;
}

static void note_errors_on(MPI_Comm comm)
{
    MPI_Errhandler handler;
    OK(MPI_Comm_create_errhandler(note_error, &handler));
    OK(MPI_Comm_set_errhandler(comm, handler));
    OK(MPI_Errhandler_free(&handler));
}

static MPI_Comm noting_errors(void)
{
    MPI_Comm comm;
    OK(MPI_Comm_dup(WORLD, &comm));
    note_errors_on(comm);
    return comm;
}

static int fail_in_destructor(MPI_Comm comm, int keyval, void *value, void *state)
{
    (void)comm, (void)keyval, (void)state;
    int calls = handler_calls;
    EXPECT_EQ(MPI_Send(&calls, -1, MPI_INT, peer, 0, *(MPI_Comm *)value) == MPI_SUCCESS, HANDLER_CLEARS_CODE);
    EXPECT_EQ(handler_calls, calls + 1);
    return MPI_SUCCESS;
}

/* It runs before the failed call returns, inside MPI_Comm_free and inside MPI_Finalize too. */
static void handler_in_destructor(void)
{
    static MPI_Comm noting;
    MPI_Comm freed;
    int keyval;
    noting = noting_errors();
    OK(MPI_Comm_dup(WORLD, &freed));
    OK(MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, fail_in_destructor, &keyval, NULL));
    OK(MPI_Comm_set_attr(freed, keyval, &noting));
    OK(MPI_Comm_set_attr(MPI_COMM_SELF, keyval, &noting));
    OK(MPI_Comm_free_keyval(&keyval));
    OK(MPI_Comm_free(&freed));
    EXPECT_EQ(handler_calls, 1);
}

static void handler_changes_code(void)
{
    MPI_Comm comm = noting_errors();
    new_code = MPI_ERR_INTERN;
    int class = class_of(MPI_Send(&rank, -1, MPI_INT, peer, 0, comm));
    new_code = 0;
    if (rank == 0)
        printf("class %d\n", class);
    OK(MPI_Comm_free(&comm));
}

/* Two receives fail. Debian's MPICH tells the handler of MPI_COMM_WORLD, whatever their communicator. */
static void handler_in_waitall(void)
{
    MPI_Request requests[2];
    MPI_Status statuses[2];
    int words[2] = {0}, landed[2];
    note_errors_on(WORLD);
    for (int i = 0; i < 2; i++) {
        OK(MPI_Irecv(&landed[i], 1, MPI_INT, peer, i, WORLD, &requests[i]));
        OK(MPI_Send(words, 2, MPI_INT, peer, i, WORLD));
    }
    OK(MPI_Barrier(WORLD));
    new_code = MPI_ERR_INTERN;
    int rc = MPI_Waitall(2, requests, statuses);
    new_code = 0;
    EXPECT_EQ(handler_calls, 1);
    if (rank == 0)
        printf("class %d\n", class_of(rc));
    OK(MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN));
    MPI_Waitall(2, requests, statuses);
}

static int fail_twice_in_copy(MPI_Comm comm, int keyval, void *state, void *in, void *out, int *copied)
{
    (void)comm, (void)keyval, (void)state, (void)in, (void)out;
    int size;
    for (int i = 0; i < 2; i++)
        EXPECT_EQ(MPI_Type_size(MPI_DATATYPE_NULL, &size) == MPI_SUCCESS, HANDLER_CLEARS_CODE);
    *copied = 0;
    return MPI_SUCCESS;
}

static int fail_on_own_comm(MPI_Comm comm, int keyval, void *value, void *state)
{
    (void)keyval, (void)value, (void)state;
    int found;
    EXPECT_EQ(MPI_Comm_get_attr(comm, MPI_KEYVAL_INVALID, &value, &found) == MPI_SUCCESS, HANDLER_CLEARS_CODE);
    return MPI_SUCCESS;
}

/* The handler asks for the size of its communicator. */
static void handler_of_dying_comm(void)
{
    MPI_Comm comm = noting_errors();
    int keyval, calls = handler_calls;
    OK(MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, fail_on_own_comm, &keyval, NULL));
    OK(MPI_Comm_set_attr(comm, keyval, NULL));
    OK(MPI_Comm_free_keyval(&keyval));
    OK(MPI_Comm_free(&comm));
    EXPECT_EQ(handler_calls, calls + 1);
}

static void handler_twice(void)
{
    MPI_Comm copy;
    int keyval;
    note_errors_on(WORLD);
    OK(MPI_Comm_create_keyval(fail_twice_in_copy, MPI_COMM_NULL_DELETE_FN, &keyval, NULL));
    OK(MPI_Comm_set_attr(WORLD, keyval, NULL));
    OK(MPI_Comm_dup(WORLD, &copy));
    EXPECT_EQ(handler_calls, 2);
    OK(MPI_Comm_delete_attr(WORLD, keyval));
    OK(MPI_Comm_free_keyval(&keyval));
    OK(MPI_Comm_free(&copy));
}

/* MPICH tells of the truncation at once, and Open MPI only when the other receive has completed too. */
static void testall_error(void)
{
    MPI_Request requests[2];
    MPI_Status statuses[2];
    int words[2] = {0}, landed[2], done = 0, rc = MPI_SUCCESS;
    for (int i = 0; i < 2; i++)
        OK(MPI_Irecv(&landed[i], 1, MPI_INT, peer, i, WORLD, &requests[i]));
    OK(MPI_Send(words, 2, MPI_INT, peer, 0, WORLD));
    OK(MPI_Barrier(WORLD));
    for (int i = 0; i < 1000 && rc == MPI_SUCCESS; i++)
        rc = MPI_Testall(2, requests, &done, statuses);
    if (rank == 0 && rc != MPI_SUCCESS)
        printf("class %d, done %d, statuses %d and %d\n", class_of(rc), done, class_of(statuses[0].MPI_ERROR),
               class_of(statuses[1].MPI_ERROR));
    OK(MPI_Barrier(WORLD));
    OK(MPI_Send(words, 1, MPI_INT, peer, 1, WORLD));
    OK(MPI_Wait(&requests[1], NO_STATUS));
    /* From MPICH 4.2 on, a request that has been reported like that is still active. */
    int expected = requests[0] == MPI_REQUEST_NULL ? MPI_SUCCESS : MPI_ERR_TRUNCATE;
    EXPECT(rc != MPI_SUCCESS || expected == MPI_ERR_TRUNCATE);
    EXPECT_EQ(class_of(MPI_Wait(&requests[0], NO_STATUS)), expected);
}

const struct named_case host_cases[] = {
    {"destructors", destructors},
    {"start-after-free", start_after_free},
    {"disconnect", disconnect},
    {"waitall-error", waitall_error},
    {"host-writes", host_writes},
    {"device-writes", device_writes},
    {"many-receives", many_receives},
    {"print-memory", print_memory},
    {"replace", replace_large},
    {"lock-memory", lock_memory},
    {"handler-jumps", handler_jumps},
    {"handler-in-destructor", handler_in_destructor},
    {"handler-changes-code", handler_changes_code},
    {"handler-in-waitall", handler_in_waitall},
    {"handler-twice", handler_twice},
    {"handler-of-dying-comm", handler_of_dying_comm},
    {"testall-error", testall_error},
    {0},
};
