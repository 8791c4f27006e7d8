/* Packed sends that outgrow the shim's device memory, each followed by new allocations where that may have been. */
#include "support/device.h"
#include "support/mpi_test.h"

enum { MIB = 1 << 20, ROW = 64 << 10, FRESH = 8 * MIB };

static int rank;

static void send_or_receive(void *data, int count, MPI_Datatype type)
{
    OK(rank == 0 ? MPI_Send(data, count, type, 1, 0, MPI_COMM_WORLD)
                 : MPI_Recv(data, count, type, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE));
}

/* Every other row of `array`. */
static void move_rows(char *array, int bytes)
{
    MPI_Datatype rows;
    OK(MPI_Type_vector(bytes / ROW, ROW, 2 * ROW, MPI_BYTE, &rows));
    OK(MPI_Type_commit(&rows));
    device_fill(array, 2 * (size_t)bytes, rank == 0 ? bytes : 0);
    send_or_receive(array, 1, rows);
    for (size_t first = 0; first < 2 * (size_t)bytes; first += 2 * ROW)
        EXPECT_PATTERN_BETWEEN(array, first, first + ROW, bytes);
    OK(MPI_Type_free(&rows));
}

static void *move_fresh(void)
{
    static unsigned seed;
    void *data = device_alloc(KIND_DEVICE, FRESH);
    seed++;
    device_fill(data, FRESH, rank == 0 ? seed : 0);
    send_or_receive(data, FRESH, MPI_BYTE);
    EXPECT_PATTERN(data, FRESH, seed);
    return data;
}

int main(void)
{
    OK(MPI_Init(NULL, NULL));
    EXPECT_EQ(size_of(MPI_COMM_WORLD), 2);
    rank = rank_in(MPI_COMM_WORLD);
    device_start(rank);
    char *array = device_alloc(KIND_DEVICE, 48 * MIB);

    /* The MPI sees the application's own frees. */
    device_free(KIND_DEVICE, move_fresh());
    device_free(KIND_DEVICE, move_fresh());

    /* What stays allocated keeps the larger scratch from taking the address of the smaller. */
    for (int bytes = 12 * MIB; bytes <= 24 * MIB; bytes *= 2) {
        move_rows(array, bytes);
        for (int i = 0; i < 3; i++)
            move_fresh();
    }
    return MPI_Finalize();
}
