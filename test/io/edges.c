/* What the comparison with host memory cannot show: bytes that are left alone, ordering, large reads and failures. */
#include <mpi.h>

#include "io/forms.h"
#include "support/device.h"

static int rank, ranks, handled;

static void count_error(MPI_File *file, int *code, ...)
{
    (void)file;
    (void)code;
    handled++;
}

static MPI_File open_file(MPI_Comm comm, int mode)
{
    char name[32];
    MPI_File file;
    MPI_Errhandler handler;
    snprintf(name, sizeof name, "edges.%d", comm == MPI_COMM_SELF ? rank : -1);
    OK(MPI_File_open(comm, name, mode | MPI_MODE_CREATE | MPI_MODE_DELETE_ON_CLOSE, MPI_INFO_NULL, &file));
    OK(MPI_File_create_errhandler(count_error, &handler));
    OK(MPI_File_set_errhandler(file, handler));
    OK(MPI_Errhandler_free(&handler));
    return file;
}

/* A file of `length` bytes of pattern 1, written while the default stream is still producing them. */
static MPI_File file_of(size_t length)
{
    MPI_File file = open_file(MPI_COMM_SELF, MPI_MODE_RDWR);
    void *device = device_alloc(KIND_DEVICE, length);
    void *source = device_fill_late(device, length, 1, NULL);
    OK(MPI_File_write_at(file, 0, device, (int)length, MPI_BYTE, MPI_STATUS_IGNORE));
    device_free(KIND_PINNED, source);
    device_free(KIND_DEVICE, device);
    return file;
}

static void short_read_does_not_rewrite_the_rest(void)
{
    enum { LENGTH = 1000, ROOM = 50000 };
    MPI_File file = file_of(LENGTH);
    char *device = device_alloc(KIND_DEVICE, ROOM);
    device_fill(device, ROOM, 2);
    OK(MPI_File_read_at_all_begin(file, 0, device, ROOM, MPI_BYTE));
    device_fill(device, ROOM, 3);
    OK(MPI_File_read_at_all_end(file, device, MPI_STATUS_IGNORE));
    EXPECT_PATTERN(device, LENGTH - 4, 1);
    EXPECT_PATTERN_BETWEEN(device, LENGTH, ROOM, 3);
    OK(MPI_File_close(&file));
    device_free(KIND_DEVICE, device);
}

static void large_reads(void)
{
    enum { LENGTH = (9 << 20) + 5, ROOM = 20 << 20 };
    MPI_File file = file_of(LENGTH);
    char *device = device_alloc(KIND_DEVICE, ROOM);
    MPI_Status status;
    int count = 0;
    device_fill(device, ROOM, 2);
    OK(MPI_File_read_at(file, 0, device, ROOM, MPI_BYTE, &status));
    OK(MPI_Get_count(&status, MPI_BYTE, &count));
    EXPECT_EQ(count, LENGTH);
    EXPECT_PATTERN(device, LENGTH, 1);
    EXPECT_PATTERN_BETWEEN(device, LENGTH, ROOM, 2);
    OK(MPI_File_close(&file));
    device_free(KIND_DEVICE, device);
}

static void interleaved_reads_with_a_freed_type(void)
{
    enum { HALF = 400 };
    MPI_File file = file_of(2 * HALF);
    char *device = device_alloc(KIND_DEVICE, 2 * HALF);
    MPI_Datatype alternate;
    MPI_Request requests[2];
    OK(MPI_Type_vector(HALF, 1, 2, MPI_BYTE, &alternate));
    OK(MPI_Type_commit(&alternate));
    for (int i = 0; i < 2; i++)
        OK(MPI_File_iread_at(file, i * HALF, device + i, 1, alternate, &requests[i]));
    OK(MPI_Type_free(&alternate));
    OK(MPI_Wait(&requests[1], MPI_STATUS_IGNORE));
    for (int done = 0; !done;)
        OK(MPI_Test(&requests[0], &done, MPI_STATUS_IGNORE));

    char wanted[2 * HALF], *found = device_read(device, 2 * HALF);
    pattern_write(wanted, 0, sizeof wanted, 1);
    for (int i = 0; i < 2 * HALF; i++)
        EXPECT_EQ(found[i], wanted[i % 2 * HALF + i / 2]);
    free(found);
    OK(MPI_File_close(&file));
    device_free(KIND_DEVICE, device);
}

/* A checkpoint's header on the host and its array on the device, in one datatype. */
static void host_and_device_from_the_bottom(void)
{
    enum { HEADER = 16, ARRAY = 800 };
    char *header = device_alloc(KIND_PINNED, HEADER);
    MPI_File file = file_of(HEADER + ARRAY);
    char *device = device_alloc(KIND_DEVICE, HEADER + ARRAY), found[HEADER + ARRAY];
    MPI_Aint addresses[2];
    MPI_Datatype both;
    OK(MPI_Get_address(header, &addresses[0]));
    OK(MPI_Get_address(device + HEADER, &addresses[1]));
    OK(MPI_Type_create_struct(2, (int[]){HEADER / 4, ARRAY / 8}, addresses, (MPI_Datatype[]){MPI_INT, MPI_DOUBLE},
                              &both));
    OK(MPI_Type_commit(&both));
    OK(MPI_File_read_at(file, 0, MPI_BOTTOM, 1, both, MPI_STATUS_IGNORE));
    EXPECT_PATTERN(header, HEADER, 1);
    EXPECT_PATTERN_BETWEEN(device, HEADER, HEADER + ARRAY, 1);
    OK(MPI_File_write_at(file, sizeof found, MPI_BOTTOM, 1, both, MPI_STATUS_IGNORE));
    OK(MPI_File_read_at(file, sizeof found, found, sizeof found, MPI_BYTE, MPI_STATUS_IGNORE));
    EXPECT_PATTERN(found, sizeof found, 1);
    OK(MPI_Type_free(&both));
    device_free(KIND_PINNED, header);
    OK(MPI_File_close(&file));
    device_free(KIND_DEVICE, device);
}

static void errors_of_the_mpi_are_the_same(void)
{
    MPI_File file = open_file(MPI_COMM_SELF, MPI_MODE_WRONLY);
    char host[64], *device = device_alloc(KIND_DEVICE, sizeof host);
    device_fill(device, sizeof host, 2);
    for (enum form form = PLAIN; form <= AT; form++) {
        struct access access = {form, false, false, file, 0, host, sizeof host, MPI_BYTE};
        handled = 0;
        int wanted = error_class(access_run(&access, MPI_STATUS_IGNORE)), calls = handled;
        EXPECT(wanted != MPI_SUCCESS || calls > 0); /* after a handler, MPICH 5 returns success */
        access.buffer = device;
        EXPECT_EQ(error_class(access_run(&access, MPI_STATUS_IGNORE)), wanted);
        EXPECT_EQ(handled, 2 * calls);
        EXPECT_PATTERN(device, sizeof host, 2);
    }
    OK(MPI_File_close(&file));
    device_free(KIND_DEVICE, device);
}

/* Rank 0 runs past its allocation: in three collectives, and once alone. */
static void bad_buffer_leaves_nobody_waiting(void)
{
    enum { BYTES = 256 };
    MPI_File file = open_file(MPI_COMM_WORLD, MPI_MODE_RDWR);
    char *device = device_alloc(KIND_DEVICE, BYTES);
    const enum form forms[] = {AT_ALL, I_AT_ALL, SPLIT_AT_ALL, AT};
    for (unsigned i = 0; i < LENGTH(forms); i++) {
        struct access access = {forms[i], true, false, file, rank * BYTES, device, rank ? BYTES : 8 << 20, MPI_BYTE};
        MPI_Request request = MPI_REQUEST_NULL;
        handled = 0;
        device_fill(device, BYTES, i);
        EXPECT_EQ(error_class(access_start(&access, MPI_STATUS_IGNORE, &request)), rank ? MPI_SUCCESS : MPI_ERR_BUFFER);
        EXPECT_EQ(handled, rank == 0);
        OK(access_finish(&access, MPI_STATUS_IGNORE, &request));
        OK(MPI_Barrier(MPI_COMM_WORLD));
        if (rank > 0) {
            char found[BYTES];
            OK(MPI_File_read_at(file, access.offset, found, BYTES, MPI_BYTE, MPI_STATUS_IGNORE));
            EXPECT_PATTERN(found, BYTES, i);
        }
        OK(MPI_Barrier(MPI_COMM_WORLD));
    }
    OK(MPI_File_close(&file));
    device_free(KIND_DEVICE, device);
}

/* Rank 0's message comes only after the collective write, which needs rank 0 to keep it moving. */
static void write_moves_beside_a_receive(enum device_kind kind, bool blocking)
{
    enum { LENGTH_EACH = 1 << 16 };
    MPI_Info info;
    MPI_File file;
    MPI_Request requests[2];
    MPI_Status statuses[2];
    int *word = device_alloc(KIND_DEVICE, sizeof *word);
    char *data = device_alloc(kind, LENGTH_EACH);
    device_fill(data, LENGTH_EACH, 1);
    OK(MPI_Info_create(&info));
    OK(MPI_Info_set(info, "romio_cb_write", "enable"));
    OK(MPI_File_open(MPI_COMM_WORLD, "beside", MPI_MODE_WRONLY | MPI_MODE_CREATE | MPI_MODE_DELETE_ON_CLOSE, info,
                     &file));
    OK(MPI_Info_free(&info));
    OK(MPI_File_iwrite_at_all(file, (MPI_Offset)rank * LENGTH_EACH, data, LENGTH_EACH, MPI_BYTE, &requests[1]));
    if (rank == 0) {
        OK(MPI_Irecv(word, 1, MPI_INT, 1, 0, MPI_COMM_WORLD, &requests[0]));
        for (int done = blocking; !done;)
            OK(MPI_Testall(2, requests, &done, statuses));
        OK(MPI_Waitall(2, requests, statuses));
        EXPECT_PATTERN(word, sizeof *word, 1);
    } else {
        OK(MPI_Wait(&requests[1], MPI_STATUS_IGNORE));
        OK(MPI_Send(data, 1, MPI_INT, rank == 1 ? 0 : MPI_PROC_NULL, 0, MPI_COMM_WORLD));
    }
    OK(MPI_File_close(&file));
    device_free(kind, data);
    device_free(KIND_DEVICE, word);
}

int main(int argc, char **argv)
{
    OK(MPI_Init(&argc, &argv));
    OK(MPI_Comm_rank(MPI_COMM_WORLD, &rank));
    OK(MPI_Comm_size(MPI_COMM_WORLD, &ranks));
    device_start(rank);
    if (library_reads_short(SPLIT_AT_ALL, false))
        short_read_does_not_rewrite_the_rest();
    large_reads();
    interleaved_reads_with_a_freed_type();
    host_and_device_from_the_bottom();
    errors_of_the_mpi_are_the_same();
    bad_buffer_leaves_nobody_waiting();
    for (int blocking = 0; blocking <= 1; blocking++) {
        write_moves_beside_a_receive(KIND_PAGEABLE, blocking);
        write_moves_beside_a_receive(KIND_DEVICE, blocking);
    }
    return MPI_Finalize();
}
