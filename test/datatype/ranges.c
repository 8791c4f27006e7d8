/* ranges FIRST COUNT: the layout fuzzer's entry on seeded inputs. The last line of a failed run names the seed. */
#include "datatype/fuzz_layout.h"
#include "datatype/same.h"
#include "mpi/datatype/buffer.h"
#include "support/mpi_random_type.h"

/* A billion times the same 800 bytes, which would not fit in memory if flattened. The range lies far past 4 GiB. */
static void range_of_an_endless_type(enum device_kind kind)
{
    enum { REPEATS = 1000000000, BLOCKS = 200, SIZE = BLOCKS * sizeof(int), SKIPPED = 12, TAKEN = 100 * SIZE };
    MPI_Datatype reversed, type;
    OK(MPI_Type_vector(BLOCKS, 1, -2, MPI_INT, &reversed));
    OK(MPI_Type_create_hvector(REPEATS, 1, 0, reversed, &type));
    OK(MPI_Type_commit(&type));
    struct twin block = twin_make(kind, 2 * SIZE, 1), packed = twin_make(KIND_PINNED, TAKEN, 2);
    for (size_t i = 0; i < TAKEN; i++) {
        size_t at = (i + SKIPPED) % SIZE;
        packed.expected[i] = block.expected[2 * SIZE - 8 - at / 4 * 8 + at % 4];
    }

    struct buffer buffer;
    OK(buffer_open(block.data + 2 * SIZE - 8, 1, type, &buffer));
    EXPECT_EQ(buffer.bytes, (size_t)REPEATS * SIZE);
    OK(buffer_pack(&buffer, (size_t)(REPEATS - 200) * SIZE + SKIPPED, TAKEN, packed.data, PACKED_ON_HOST));
    OK(buffer_finish(&buffer));
    EXPECT_TWIN(packed);
    buffer_close(&buffer);
    twin_free(block);
    twin_free(packed);
    OK(MPI_Type_free(&reversed));
    OK(MPI_Type_free(&type));
}

int main(int argc, char **argv)
{
    EXPECT_EQ(argc, 3);
    setvbuf(stdout, NULL, _IOLBF, 0);
    LLVMFuzzerInitialize(&argc, &argv);
    range_of_an_endless_type(KIND_PAGEABLE);
    range_of_an_endless_type(KIND_DEVICE);
    uint64_t first = strtoull(argv[1], NULL, 10), count = strtoull(argv[2], NULL, 10);
    for (uint64_t seed = first; seed < first + count; seed++) {
        uint8_t input[32];
        struct choices choices = {.seed = seed << 32};
        for (size_t i = 0; i < sizeof input; i++)
            input[i] = (uint8_t)choose(&choices, 0, UINT8_MAX);
        printf("seed %llu\n", (unsigned long long)seed);
        LLVMFuzzerTestOneInput(input, sizeof input);
    }
    return MPI_Finalize();
}
