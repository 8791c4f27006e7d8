/*
 * load BLOCKS...: what large datatypes cost. Prints the time of a first and a later MPI_Pack from device memory and the
 * heap that the first left in use, and checks the bytes against the MPI's own.
 */
#include "base/clock.h"
#include "datatype/same.h"
#include "support/heap.h"
#include "support/mpi_random_type.h"

static MPI_Datatype list(int blocks, bool in_bytes)
{
    struct choices choices = {0};
    int *lengths = device_alloc(KIND_PAGEABLE, 2 * (size_t)blocks * sizeof(int)), *offsets = lengths + blocks;
    MPI_Aint *bytes = device_alloc(KIND_PAGEABLE, (size_t)blocks * sizeof *bytes);
    for (int i = 0; i < blocks; i++) {
        lengths[i] = choose(&choices, 1, 2);
        offsets[i] = 6 * i + choose(&choices, 0, 3);
        bytes[i] = offsets[i] * (MPI_Aint)sizeof(float);
    }
    MPI_Datatype type;
    OK(in_bytes ? MPI_Type_create_hindexed(blocks, lengths, bytes, MPI_FLOAT, &type)
                : MPI_Type_indexed(blocks, lengths, offsets, MPI_FLOAT, &type));
    free(lengths);
    free(bytes);
    return type;
}

/* Each level is the one before and a byte. */
static MPI_Datatype nest(int levels)
{
    MPI_Datatype type = MPI_CHAR;
    for (int i = 1; i <= levels; i++) {
        MPI_Datatype inner = type;
        OK(MPI_Type_create_struct(2, (int[]){1, 1}, (MPI_Aint[]){0, 3 * i + i % 2}, (MPI_Datatype[]){inner, MPI_CHAR},
                                  &type));
        random_type_free(&inner);
    }
    return type;
}

static double pack_ms(const void *buffer, MPI_Datatype type, struct twin packed, void *to)
{
    uint64_t start = clock_now();
    OK(MPI_Pack(buffer, 1, type, to, (int)packed.bytes, &(int){0}, MPI_COMM_WORLD));
    return (double)(clock_now() - start) / (double)MILLISECOND;
}

static void measure(const char *name, int scale, MPI_Datatype type)
{
    OK(MPI_Type_commit(&type));
    struct type_facts facts = type_facts(type);
    struct twin block = twin_make(KIND_DEVICE, (size_t)(facts.true_lower + facts.true_extent), 1);
    struct twin packed = twin_make(KIND_PINNED, (size_t)facts.size, 2);
    double heap = heap_mib(), first = pack_ms(block.data, type, packed, packed.data);
    heap = heap_mib() - heap;
    double later = pack_ms(block.data, type, packed, packed.data);
    double host = pack_ms(block.expected, type, packed, packed.expected);
    EXPECT_TWIN(packed);
    printf("%-9s %9d  first %8.2f ms  later %8.3f ms  heap %6.1f MiB  (the MPI on the host: %.3f ms)\n", name, scale,
           first, later, heap, host);
    twin_free(block);
    twin_free(packed);
    OK(MPI_Type_free(&type));
}

/* Each of these layouts takes a quarter of a MiB. */
static void check_layouts_are_freed(void)
{
    enum { BLOCKS = 10000, ROUNDS = 20 };
    struct twin block = twin_make(KIND_DEVICE, 24 * BLOCKS, 1), packed = twin_make(KIND_PINNED, 8 * BLOCKS, 2);
    double heap = 0;
    for (int round = 0; round < ROUNDS; round++) {
        MPI_Datatype type = list(BLOCKS, false);
        OK(MPI_Type_commit(&type));
        pack_ms(block.data, type, packed, packed.data);
        OK(MPI_Type_free(&type));
        heap = round == 0 ? heap_mib() : heap;
    }
    EXPECT(heap_mib() - heap < 1);
    twin_free(block);
    twin_free(packed);
}

int main(int argc, char **argv)
{
    EXPECT(argc > 1);
    OK(MPI_Init(&argc, &argv));
    device_start(0);
    check_layouts_are_freed();
    for (int i = 1; i < argc; i++) {
        int blocks = (int)strtol(argv[i], NULL, 10);
        MPI_Datatype vector;
        OK(MPI_Type_vector(blocks, 1, 3, MPI_FLOAT, &vector));
        measure("vector", blocks, vector);
        measure("indexed", blocks, list(blocks, false));
        measure("hindexed", blocks, list(blocks, true));
        measure("nested", blocks / 500, nest(blocks / 500));
    }
    return MPI_Finalize();
}
