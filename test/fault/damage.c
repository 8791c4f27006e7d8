/*
 * damage envelope|length|next|cycle|inbox
 *
 * Rank 1 writes wild values into the records that rank 0 sends it. Each receive must fail, and leave its buffer alone.
 * Damage to a record that has been collected costs that message only, so all such cases come first. The argument names
 * the last, which strikes before collection, when the receiver can no longer tell which message the record was for.
 */
#include <fcntl.h>
#include <glob.h>
#include <sys/mman.h>

#include "node/shared.h"
#include "support/device.h"
#include "support/mpi_test.h"

#define WORLD MPI_COMM_WORLD
#define WILD UINT64_C(0xa5a5a5a5a5a50000)

enum { SMALL = 1 << 10, LARGE = 4 << 20 };

static int rank;
static char *data;
static struct area *own_area, *peer_area;

static void map_shared_file(void)
{
    glob_t links;
    struct directory *directory = NULL;
    OK(glob("/proc/self/fd/*", 0, NULL, &links));
    for (size_t i = 0; i < links.gl_pathc && !directory; i++) {
        char target[128] = "";
        if (readlink(links.gl_pathv[i], target, sizeof target - 1) > 0 && strstr(target, "/memfd:gpuferry-"))
            directory = mmap(NULL, sizeof *directory + 2 * sizeof(struct area), PROT_READ | PROT_WRITE, MAP_SHARED,
                             open(links.gl_pathv[i], O_RDWR), 0);
    }
    globfree(&links);
    EXPECT(directory && directory != MAP_FAILED);
    /* mmap aligns less strictly than the types ask. */
    int seat = ((const int *)(const void *)directory)[0] != rank + 1;
    own_area = (struct area *)((char *)directory + sizeof *directory + (size_t)seat * sizeof(struct area));
    peer_area = (struct area *)((char *)directory + sizeof *directory + (size_t)!seat * sizeof(struct area));
}

static bool is(const char *a, const char *b)
{
    return strcmp(a, b) == 0;
}

static void strike(const char *field, bool collected)
{
    uint32_t *inbox = (uint32_t *)((char *)own_area + offsetof(struct area, inbox)), reference = *inbox;
    struct record *record = (struct record *)((char *)peer_area + offsetof(struct area, records));
    EXPECT(reference);
    record += (reference & RECORDS_MAX) - 1;
    if (collected)
        OK(MPI_Probe(0, 0, WORLD, MPI_STATUS_IGNORE));

    if (is(field, "state") || is(field, "spill"))
        record->state = is(field, "spill") ? RECORD_SPILLED : (uint32_t)WILD;
    if (is(field, "place") || is(field, "spill"))
        record->place = WILD;
    else if (is(field, "length"))
        record->length = collected ? WILD : SMALL + 1;
    else if (is(field, "offset"))
        record->offset = WILD;
    else if (is(field, "grant"))
        record->grant = (uint32_t)WILD;
    else if (is(field, "envelope"))
        record->envelope.tag++;
    else if (is(field, "next") || is(field, "cycle"))
        record->next = is(field, "cycle") ? reference : (uint32_t)WILD + 1;
    else if (is(field, "inbox"))
        *inbox = (uint32_t)WILD + 1;
}

/* The sender waits in a barrier meanwhile, so it does not spill. Its own wait must end too, one way or the other. */
static void transfer(int bytes, const char *field, bool collected)
{
    MPI_Request request;
    device_fill(data, LARGE, (unsigned)rank);
    if (rank == 0)
        OK(MPI_Isend(data, bytes, MPI_BYTE, 1, 0, WORLD, &request));
    OK(MPI_Barrier(WORLD));
    if (rank == 1) {
        if (field)
            strike(field, collected);
        EXPECT_CLASS(MPI_Recv(data, bytes, MPI_BYTE, 0, 0, WORLD, MPI_STATUS_IGNORE),
                     field ? MPI_ERR_OTHER : MPI_SUCCESS);
        EXPECT_PATTERN(data, (size_t)bytes, field != NULL);
    }
    OK(MPI_Barrier(WORLD));
    if (rank == 0 && MPI_Wait(&request, MPI_STATUS_IGNORE) != MPI_SUCCESS)
        EXPECT(field && is(field, "state"));
    OK(MPI_Barrier(WORLD));
}

int main(int argc, char **argv)
{
    static const struct {
        int bytes;
        const char *field;
    } cases[] = {{SMALL, "state"},  {SMALL, "place"}, {SMALL, "length"}, {SMALL, "spill"},
                 {LARGE, "offset"}, {LARGE, "grant"}, {LARGE, "state"}};
    EXPECT_EQ(argc, 2);
    EXPECT_ONE_OF(argv[1], "envelope|length|next|cycle|inbox");
    OK(MPI_Init(&argc, &argv));
    OK(MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN));
    rank = rank_in(WORLD);
    device_start(0);
    data = device_alloc(KIND_DEVICE, LARGE);
    map_shared_file();

    transfer(SMALL, NULL, false);
    transfer(LARGE, NULL, false);
    for (size_t i = 0; i < LENGTH(cases); i++) {
        transfer(cases[i].bytes, cases[i].field, true);
        transfer(cases[i].bytes, NULL, false);
    }
    transfer(SMALL, argv[1], false);
    return MPI_Finalize();
}
