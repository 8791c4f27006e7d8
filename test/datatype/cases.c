/* cases kernels|copies [NAME]: the first argument says whether the driver is expected to load kernels. */
#include "datatype/cases.h"

bool with_kernels;

MPI_Datatype committed(MPI_Datatype type)
{
    OK(MPI_Type_commit(&type));
    return type;
}

MPI_Datatype vector_of(int count, int length, int stride, MPI_Datatype element)
{
    MPI_Datatype type;
    OK(MPI_Type_vector(count, length, stride, element, &type));
    return committed(type);
}

MPI_Datatype scattered_floats(int count, int spacing, unsigned seed)
{
    MPI_Datatype type;
    struct choices choices = {.seed = seed};
    int *offsets = device_alloc(KIND_PAGEABLE, (size_t)count * sizeof *offsets);
    for (int i = 0; i < count; i++)
        offsets[i] = i * spacing + choose(&choices, 0, spacing - 1);
    OK(MPI_Type_create_indexed_block(count, 1, offsets, MPI_FLOAT, &type));
    free(offsets);
    return committed(type);
}

int pack_by_message(const void *buffer, int count, MPI_Datatype type, void *packed, size_t bytes)
{
    return MPI_Sendrecv(buffer, count, type, 0, 0, packed, (int)bytes, MPI_PACKED, 0, 0, WORLD, MPI_STATUS_IGNORE);
}

int unpack_by_message(void *buffer, int count, MPI_Datatype type, const void *packed, size_t bytes)
{
    return MPI_Sendrecv(packed, (int)bytes, MPI_PACKED, 0, 0, buffer, count, type, 0, 0, WORLD, MPI_STATUS_IGNORE);
}

long long driver_moves(void)
{
    return device_simulated() ? simcuda_calls("cuMemcpy*") + simcuda_calls("cuLaunchKernel") : 0;
}

struct moves round_trip(MPI_Datatype type, int count)
{
    struct type_facts facts = type_facts(type);
    size_t bytes = (size_t)(facts.size * count), span = (size_t)(facts.true_extent + (count - 1) * facts.extent);
    struct twin block = twin_make(KIND_DEVICE, span, 1), packed = twin_make(KIND_PAGEABLE, bytes, 2);
    char *buffer = block.data - facts.true_lower, *twin = block.expected - facts.true_lower;

    struct moves moves = {.unpack = -driver_moves()};
    OK(unpack_by_message(buffer, count, type, packed.data, bytes));
    moves.unpack += driver_moves();
    OK(unpack_by_message(twin, count, type, packed.data, bytes));
    EXPECT_TWIN(block);

    memset(packed.data, 0, bytes);
    moves.pack = -driver_moves();
    OK(pack_by_message(buffer, count, type, packed.data, bytes));
    moves.pack += driver_moves();
    EXPECT_TWIN(packed);
    twin_free(block);
    twin_free(packed);
    return moves;
}

int main(int argc, char **argv)
{
    const struct test_case *const tables[] = {cost_cases, place_cases, lifetime_cases};
    int provided = 0, run = 0;
    EXPECT(argc > 1);
    EXPECT_ONE_OF(argv[1], "kernels|copies");
    with_kernels = strcmp(argv[1], "kernels") == 0;
    setvbuf(stdout, NULL, _IOLBF, 0);
    OK(MPI_Init_thread(&argc, &argv, MPI_THREAD_MULTIPLE, &provided));
    EXPECT_EQ(provided, MPI_THREAD_MULTIPLE);
    OK(MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN));
    device_start(0);
    for (size_t i = 0; i < LENGTH(tables); i++) {
        for (const struct test_case *test = tables[i]; test->name; test++) {
            if (argc > 2 && strcmp(argv[2], test->name) != 0)
                continue;
            puts(test->name);
            test->run();
            run++;
        }
    }
    EXPECT(run > 0);
    return MPI_Finalize();
}
