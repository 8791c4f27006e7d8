#include "cuda/cases.h"

static void every_kind(void)
{
    for (enum device_kind kind = 0; kind < KIND_COUNT; kind++) {
        fprintf(stderr, "  %s\n", device_kind_name(kind));
        exchange_kinds(kind, KIND_DEVICE);
        if (kind != KIND_DEVICE)
            exchange_kinds(KIND_DEVICE, kind);
    }
}

static void plain_device(void)
{
    exchange_kinds(KIND_DEVICE, KIND_DEVICE);
}

static void column_of(enum device_kind kind)
{
    enum { ROWS = 1000, PITCH = 512, WIDTH = 4, EXTENT = ROWS * PITCH };
    MPI_Datatype column;
    OK(MPI_Type_vector(ROWS, WIDTH, PITCH, MPI_BYTE, &column));
    OK(MPI_Type_commit(&column));
    char *grid = device_alloc(kind, EXTENT), *expected = device_alloc(KIND_PAGEABLE, EXTENT);
    next_round();
    device_fill(grid, EXTENT, own_seed());
    pattern_write(expected, 0, EXTENT, own_seed());
    for (size_t row = 0; row < ROWS; row++)
        pattern_write(expected + row * PITCH + WIDTH, row * PITCH, WIDTH, peer_seed());

    int peer = 1 - rank_in(MPI_COMM_WORLD);
    OK(MPI_Sendrecv(grid, 1, column, peer, 0, grid + WIDTH, 1, column, peer, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE));
    char *found = device_read(grid, EXTENT);
    OK(memcmp(found, expected, EXTENT));
    free(found);
    free(expected);
    device_free(kind, grid);
    OK(MPI_Type_free(&column));
}

static void columns(void)
{
    for (enum device_kind kind = KIND_DEVICE; kind < KIND_COUNT; kind++)
        column_of(kind);
}

const struct named_case kind_cases[] = {{"kinds", every_kind}, {"plain", plain_device}, {"columns", columns}, {0}};
