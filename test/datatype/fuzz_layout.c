/* A fuzzer's entry: the input chooses a datatype, memory kinds and ranges of packed bytes, which are moved both ways.
 */
#include "datatype/fuzz_layout.h"
#include "datatype/same.h"
#include "mpi/datatype/buffer.h"
#include "real.h"
#include "support/mpi_type_sample.h"

enum { RANGES = 3, MARGIN = 16 };

struct real real;

static void check_range(struct choices *choices, const struct type_sample *sample, struct buffer *buffer,
                        struct twin block, bool whole)
{
    static const enum device_kind kinds[] = {KIND_PAGEABLE, KIND_PINNED, KIND_DEVICE};
    int grain = 1 << choose(choices, 0, 4), grains = (int)sample->bytes / grain;
    int first = choose(choices, 0, grains);
    size_t offset = whole ? 0 : (size_t)(first * grain);
    size_t length = whole ? sample->bytes : (size_t)(choose(choices, 0, grains - first) * grain);
    size_t margin = MARGIN + (size_t)(one_in(choices, 6) ? choose(choices, 1, 8) : 0);
    enum device_kind kind = kinds[choose(choices, 0, buffer->cuda ? 2 : 1)];
    enum packed_place place = kind == KIND_DEVICE ? PACKED_ON_DEVICE : PACKED_ON_HOST;
    struct twin packed = twin_make(kind, length + 2 * margin, (unsigned)first);

    if (!sample->overlaps) {
        OK(buffer_unpack(buffer, offset, length, packed.data + margin, place));
        OK(buffer_finish(buffer));
        type_sample_unpack(sample, block.expected, offset, length, packed.expected + margin);
        EXPECT_TWIN(block);
        memset(packed.expected, 0, packed.bytes);
        device_copy(packed.data, packed.expected, packed.bytes);
    }
    OK(buffer_pack(buffer, offset, length, packed.data + margin, place));
    OK(buffer_finish(buffer));
    type_sample_pack(sample, block.expected, offset, length, packed.expected + margin);
    EXPECT_TWIN(packed);
    twin_free(packed);
}

int LLVMFuzzerInitialize(int *argc, char ***argv)
{
    OK(MPI_Init(argc, argv));
    device_start(0);
    real = (struct real){
        .Type_free = PMPI_Type_free, .Comm_split = PMPI_Comm_split, .Comm_free = PMPI_Comm_free, .Send = PMPI_Send};
    buffer_start();
    return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct choices choices = {.bytes = data, .left = size};
    for (size_t i = 0; i < size; i++)
        choices.seed = choices.seed * 257 + data[i];
    struct type_sample sample = type_sample_random(&choices);
    enum device_kind kind = one_in(&choices, 2) ? KIND_DEVICE : (enum device_kind)choose(&choices, 0, KIND_COUNT - 1);
    struct twin block = twin_make(kind, sample.span, 1U << 30);

    struct buffer buffer;
    bool on_device = kind >= KIND_DEVICE && sample.bytes > 0;
    EXPECT_EQ(buffer_on_device(block.data + sample.origin, sample.count, sample.type), on_device);
    OK(buffer_open(block.data + sample.origin, sample.count, sample.type, &buffer));
    EXPECT_EQ(buffer.bytes, sample.bytes);
    EXPECT_EQ(buffer.place, on_device ? BUFFER_DEVICE : BUFFER_HOST);
    for (size_t i = 0; buffer.contiguous && i < sample.bytes; i++)
        EXPECT(buffer.contiguous + i == block.data + sample.places[i]);

    random_type_free(&sample.type);
    for (int i = 0; i < RANGES; i++)
        check_range(&choices, &sample, &buffer, block, i == 0);
    buffer_close(&buffer);
    twin_free(block);
    free(sample.places);
    return 0;
}
