/*
 * fragments partitioned|wide: a struct of an int and a double goes from device to host memory. If its packed bytes were
 * sent, MPICH would cut them inside a number, and report a truncation or lose data.
 */
#include <stddef.h>

#include "support/device.h"
#include "support/mpi_test.h"

#define WORLD MPI_COMM_WORLD

enum { PARTITIONS = 4, EACH = 1500, COUNT = PARTITIONS * EACH };

struct particle {
    int id;
    double mass;
};

static struct particle particles[COUNT];
static MPI_Datatype type;
static int rank;

static void make_particles(int round)
{
    for (int i = 0; i < COUNT; i++)
        particles[i] = (struct particle){round + i, round - i / 4.0};
}

static void expect_particles(int round)
{
    for (int i = 0; i < COUNT; i++)
        EXPECT(particles[i].id == round + i && particles[i].mass == round - i / 4.0);
}

#if MPI_VERSION >= 4
static int note_end(MPI_Datatype ended, int key, void *flag, void *state)
{
    (void)ended, (void)key, (void)state;
    *(bool *)flag = true;
    return MPI_SUCCESS;
}

/* Not every build of MPICH cuts partitions up. Each keeps a datatype that it has been given alive, which shows that it
 * was. */
static void partitioned(void)
{
    static bool type_ended;
    int key;
    OK(MPI_Type_create_keyval(MPI_TYPE_NULL_COPY_FN, note_end, &key, NULL));
    OK(MPI_Type_set_attr(type, key, &type_ended));
    OK(MPI_Type_free_keyval(&key));
    struct particle *device = device_alloc(KIND_DEVICE, sizeof particles);
    MPI_Request request;
    OK(rank == 0 ? MPI_Psend_init(device, PARTITIONS, EACH, type, 1, 0, WORLD, MPI_INFO_NULL, &request)
                 : MPI_Precv_init(particles, PARTITIONS, EACH, type, 0, 0, WORLD, MPI_INFO_NULL, &request));
    OK(MPI_Type_free(&type));
    EXPECT(!type_ended);
    for (int round = 1; round <= 2; round++) {
        make_particles(rank == 0 ? round : 0);
        OK(MPI_Start(&request));
        for (int partition = PARTITIONS - 1; rank == 0 && partition >= 0; partition--) {
            device_copy(device + partition * EACH, particles + partition * EACH, EACH * sizeof *device);
            OK(MPI_Pready(partition, request));
        }
        OK(MPI_Wait(&request, MPI_STATUS_IGNORE));
        expect_particles(round);
    }
    OK(MPI_Request_free(&request));
    device_free(KIND_DEVICE, device);
}
#else
static void partitioned(void)
{
    EXPECT(!"this MPI has partitioned transfers");
}
#endif

/* Half of the particles are on the heap, and half on the device, terabytes away. */
static void wide(void)
{
    enum { HALF = COUNT / 2 };
    struct particle *device = device_alloc(KIND_DEVICE, HALF * sizeof *device);
    MPI_Aint places[2];
    MPI_Datatype halves;
    OK(MPI_Get_address(particles, &places[0]));
    OK(MPI_Get_address(device, &places[1]));
    EXPECT(llabs(places[1] - places[0]) > 16LL << 30);
    OK(MPI_Type_create_hindexed_block(2, HALF, places, type, &halves));
    OK(MPI_Type_commit(&halves));
    for (int round = 1; round <= 2; round++) {
        make_particles(rank == 0 ? round : 0);
        device_copy(device, particles + HALF, HALF * sizeof *device);
        if (round == 1)
            OK(rank == 0 ? MPI_Send(MPI_BOTTOM, 1, halves, 1, 0, WORLD)
                         : MPI_Recv(particles, COUNT, type, 0, 0, WORLD, MPI_STATUS_IGNORE));
        else
            OK(rank == 0 ? MPI_Bcast(MPI_BOTTOM, 1, halves, 0, WORLD) : MPI_Bcast(particles, COUNT, type, 0, WORLD));
        expect_particles(round);
    }
    OK(MPI_Type_free(&halves));
    OK(MPI_Type_free(&type));
    device_free(KIND_DEVICE, device);
}

int main(int argc, char **argv)
{
    EXPECT_EQ(argc, 2);
    EXPECT_ONE_OF(argv[1], "partitioned|wide");
    OK(MPI_Init(NULL, NULL));
    rank = rank_in(WORLD);
    device_start(rank);
    OK(MPI_Type_create_struct(2, (int[]){1, 1}, (MPI_Aint[]){0, offsetof(struct particle, mass)},
                              (MPI_Datatype[]){MPI_INT, MPI_DOUBLE}, &type));
    OK(MPI_Type_commit(&type));
    if (strcmp(argv[1], "wide") == 0)
        wide();
    else
        partitioned();
    OK(MPI_Finalize());
}
