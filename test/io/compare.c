/* Every file access gives the same buffer, file, status and error class on device memory as on host memory. */
#include <fcntl.h>
#include <mpi.h>

#include "io/forms.h"
#include "support/device.h"

enum { BYTES = 1024, MARGIN = 256, FILE_BYTES = 4096, SHORT_FILE = 72 };

struct shape {
    const char *name;
    int count;
    bool interleaved; /* the ranks' elements alternate in the file */
    MPI_Datatype type;
    MPI_Datatype etype; /* of the view */
    const char *representation;
};

struct outcome {
    int class, count;
    MPI_Count bytes;
    MPI_Offset position;
    char buffer[BYTES];
    char file[FILE_BYTES];
};

static int rank, ranks;
static const char *const path = "compare.data";

static MPI_Datatype committed(MPI_Datatype type)
{
    OK(MPI_Type_commit(&type));
    return type;
}

static bool converted(const struct shape *shape)
{
    return strcmp(shape->representation, "native") != 0;
}

static void reset_file(size_t length)
{
    OK(MPI_Barrier(MPI_COMM_WORLD));
    if (rank == 0) {
        char contents[FILE_BYTES];
        pattern_write(contents, 0, length, 99);
        int descriptor = open(path, O_WRONLY);
        EXPECT_EQ(write(descriptor, contents, length), length);
        OK(ftruncate(descriptor, (off_t)length));
        OK(close(descriptor));
    }
    OK(MPI_Barrier(MPI_COMM_WORLD));
}

static void read_file(char *contents)
{
    OK(MPI_Barrier(MPI_COMM_WORLD));
    int descriptor = open(path, O_RDONLY);
    EXPECT(read(descriptor, contents, FILE_BYTES) >= 0);
    OK(close(descriptor));
}

static void run(struct access access, char *buffer, size_t file_length, struct outcome *outcome)
{
    bool in_turn = access.form == SHARED || access.form == I_SHARED;
    MPI_Status status;
    memset(outcome, 0, sizeof *outcome);
    memset(&status, 0, sizeof status);
    access.buffer = buffer + MARGIN;
    device_fill(buffer, BYTES, (unsigned)rank);
    OK(MPI_File_seek(access.file, access.offset, MPI_SEEK_SET));
    if (in_turn || access.form == ORDERED || access.form == SPLIT_ORDERED)
        OK(MPI_File_seek_shared(access.file, 0, MPI_SEEK_SET));
    reset_file(file_length);

    for (int turn = 0; turn < (in_turn ? ranks : 1); turn++) {
        if (!in_turn || turn == rank)
            outcome->class = error_class(access_run(&access, &status));
        if (in_turn)
            OK(MPI_Barrier(MPI_COMM_WORLD));
    }
    device_copy(outcome->buffer, buffer, BYTES);
    OK(MPI_Get_count(&status, access.type, &outcome->count));
    OK(MPI_Get_elements_x(&status, MPI_BYTE, &outcome->bytes));
    OK(MPI_File_get_position(access.file, &outcome->position));
    read_file(outcome->file);
}

/* Past the end of the file, an MPI that reads through a buffer of its own passes on whatever that held. */
static void forget_past_the_end(const struct shape *shape, struct outcome *outcome)
{
    char packed[BYTES];
    int size = 0, position = 0;
    OK(MPI_Pack(outcome->buffer + MARGIN, shape->count, shape->type, packed, BYTES, &size, MPI_COMM_SELF));
    int read = shape->interleaved ? ((SHORT_FILE / 4 - rank + ranks - 1) / ranks - 1) * 4 : SHORT_FILE - rank * size;
    for (int i = read > 0 ? read : 0; i < size; i++)
        packed[i] = 0;
    OK(MPI_Unpack(packed, BYTES, &position, outcome->buffer + MARGIN, shape->count, shape->type, MPI_COMM_SELF));
}

static void compare(const struct shape *shape, struct access access, char *device, size_t file_length)
{
    static char host[BYTES];
    static struct outcome wanted, found;
    run(access, host, file_length, &wanted);
    run(access, device, file_length, &found);
    if (file_length == SHORT_FILE && (shape->type != MPI_INT || converted(shape))) {
        forget_past_the_end(shape, &wanted);
        forget_past_the_end(shape, &found);
    }
    if (memcmp(&found, &wanted, sizeof found) == 0)
        return;
    fprintf(stderr, "%s, form %d, write %d, large %d, a file of %zu bytes\n", shape->name, access.form, access.write,
            access.large, file_length);
    EXPECT_EQ(found.class, wanted.class);
    EXPECT_EQ(found.bytes, wanted.bytes);
    EXPECT_EQ(found.count, wanted.count);
    EXPECT_EQ(found.position, wanted.position);
    OK(memcmp(found.buffer, wanted.buffer, BYTES));
    OK(memcmp(found.file, wanted.file, FILE_BYTES));
}

static void set_view(MPI_File file, const struct shape *shape)
{
    bool interleaved = shape->interleaved;
    int size = 0;
    MPI_Datatype tile;
    OK(MPI_Type_size(shape->etype, &size));
    OK(MPI_Type_create_resized(shape->etype, 0, (MPI_Aint)size * (interleaved ? ranks : 1), &tile));
    tile = committed(tile);
    OK(MPI_File_set_view(file, interleaved ? rank * size : 0, shape->etype, interleaved ? tile : shape->etype,
                         shape->representation, MPI_INFO_NULL));
    OK(MPI_Type_free(&tile));
}

static void compare_forms(MPI_File file, const struct shape *shape, char *device)
{
    int size = 0, element = 0;
    OK(MPI_Type_size(shape->type, &size));
    OK(MPI_Type_size(shape->etype, &element));
    set_view(file, shape);
    for (enum form form = 0; form < FORMS; form++) {
        /* The shared pointer needs the same view on every rank. */
        if (shape->interleaved && (form == SHARED || form == ORDERED || form == I_SHARED || form == SPLIT_ORDERED))
            continue;
        if (!library_has(form, converted(shape)))
            continue;
        MPI_Offset offset = shape->interleaved ? 1 : rank * shape->count * size / element;
        struct access access = {form, false, false, file, offset, NULL, shape->count, shape->type};
        if (library_reads_short(form, converted(shape)))
            compare(shape, access, device, SHORT_FILE);
        for (int variant = 0; variant < (MPI_VERSION >= 4 ? 4 : 2); variant++) {
            access.write = variant & 1;
            access.large = variant & 2;
            compare(shape, access, device, FILE_BYTES);
        }
    }
}

int main(int argc, char **argv)
{
    OK(MPI_Init(&argc, &argv));
    OK(MPI_Comm_rank(MPI_COMM_WORLD, &rank));
    OK(MPI_Comm_size(MPI_COMM_WORLD, &ranks));
    device_start(rank);

    MPI_Datatype strided, backwards, record;
    OK(MPI_Type_vector(5, 2, 3, MPI_INT, &strided));
    OK(MPI_Type_vector(6, 1, -2, MPI_DOUBLE, &backwards));
    OK(MPI_Type_create_struct(3, (int[]){1, 2, 2}, (MPI_Aint[]){0, 8, 28},
                              (MPI_Datatype[]){MPI_INT, MPI_DOUBLE, MPI_SHORT}, &record));
    const struct shape shapes[] = {
        {"ints", 25, false, MPI_INT, MPI_INT, "native"},
        {"strided ints, interleaved", 3, true, committed(strided), MPI_INT, "native"},
        {"doubles backwards", 2, false, committed(backwards), MPI_BYTE, "native"},
        {"records", 5, false, committed(record), MPI_BYTE, "native"},
        {"ints in external32", 25, false, MPI_INT, MPI_INT, "external32"},
        {"strided ints in external32", 3, false, strided, MPI_INT, "external32"},
        {"no data", 0, false, MPI_INT, MPI_INT, "native"},
    };

    MPI_File file;
    OK(MPI_File_open(MPI_COMM_WORLD, path, MPI_MODE_CREATE | MPI_MODE_RDWR | MPI_MODE_DELETE_ON_CLOSE, MPI_INFO_NULL,
                     &file));
    for (size_t i = 0; i < LENGTH(shapes); i++) {
        /* The second of three ranks stays on the host. */
        enum device_kind kind = ranks == 3 && rank == 1 ? KIND_PAGEABLE : KIND_DEVICE + i % (KIND_COUNT - KIND_DEVICE);
        char *device = device_alloc(kind, BYTES);
        compare_forms(file, &shapes[i], device);
        device_free(kind, device);
    }
    OK(MPI_File_close(&file));
    OK(MPI_Type_free(&strided));
    OK(MPI_Type_free(&backwards));
    OK(MPI_Type_free(&record));
    return MPI_Finalize();
}
