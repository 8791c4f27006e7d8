/* Datatypes that lie in several places, or reach where they should not. */
#include "datatype/cases.h"

enum { FIELDS_MAX = 8 };

static MPI_Datatype struct_over(const struct twin *fields, int count, MPI_Datatype field, bool on_twins,
                                const void *origin)
{
    MPI_Datatype type, types[FIELDS_MAX];
    MPI_Aint offsets[FIELDS_MAX];
    int lengths[FIELDS_MAX];
    for (int i = 0; i < count; i++) {
        offsets[i] = (MPI_Aint)(as_address(on_twins ? fields[i].expected : fields[i].data) - as_address(origin));
        lengths[i] = 1;
        types[i] = field;
    }
    OK(MPI_Type_create_struct(count, lengths, offsets, types, &type));
    return committed(type);
}

/* Receives a short message into the fields, and sends them all. */
static void check_fields(struct twin *fields, int count, MPI_Datatype type, void *origin, MPI_Datatype field)
{
    MPI_Datatype twins = struct_over(fields, count, field, true, MPI_BOTTOM);
    struct twin packed = twin_make(KIND_PAGEABLE, (size_t)type_facts(type).size, 99);
    OK(unpack_by_message(origin, 1, type, packed.data, packed.bytes - 8));
    OK(unpack_by_message(MPI_BOTTOM, 1, twins, packed.data, packed.bytes - 8));
    for (int i = 0; i < count; i++)
        EXPECT_TWIN(fields[i]);
    OK(pack_by_message(origin, 1, type, packed.data, packed.bytes));
    OK(pack_by_message(MPI_BOTTOM, 1, twins, packed.expected, packed.bytes));
    EXPECT_TWIN(packed);
    twin_free(packed);
    OK(MPI_Type_free(&twins));
    OK(MPI_Type_free(&type));
}

/* Each field in memory of its own, addressed from MPI_BOTTOM and from the first, with every kind of subtype. */
static void check_kinds(const enum device_kind *kinds, int count, int other_device_field)
{
    enum { FLOATS = 1024, SPACING = 8 };
    MPI_Datatype subtypes[] = {vector_of(1, FLOATS * SPACING, 1, MPI_FLOAT), vector_of(FLOATS, 1, SPACING, MPI_FLOAT),
                               scattered_floats(FLOATS, SPACING, 1)};
    for (size_t s = 0; s < LENGTH(subtypes); s++) {
        struct twin fields[FIELDS_MAX];
        for (int i = 0; i < count; i++) {
            device_start(i == other_device_field);
            fields[i] = twin_make(kinds[i], sizeof(float[FLOATS][SPACING]), (unsigned)i);
        }
        device_start(0);
        void *origin = s == 1 ? fields[0].data : MPI_BOTTOM;
        check_fields(fields, count, struct_over(fields, count, subtypes[s], false, origin), origin, subtypes[s]);
        for (int i = 0; i < count; i++)
            twin_free(fields[i]);
        OK(MPI_Type_free(&subtypes[s]));
    }
}

static void host_and_device(void)
{
    check_kinds((enum device_kind[]){KIND_PAGEABLE, KIND_DEVICE}, 2, -1);
    check_kinds((enum device_kind[]){KIND_DEVICE, KIND_PINNED, KIND_MANAGED, KIND_PAGEABLE, KIND_POOL, KIND_VMM}, 6,
                -1);
}

static void several_allocations(void)
{
    check_kinds((enum device_kind[]){KIND_DEVICE, KIND_DEVICE, KIND_DEVICE, KIND_DEVICE, KIND_DEVICE}, 5, -1);
}

static void several_devices(void)
{
    check_kinds((enum device_kind[]){KIND_DEVICE, KIND_DEVICE, KIND_DEVICE}, 3, 1);
}

static void device_between_heap_and_stack(void)
{
    char on_stack[64] = {0}, its_twin[64] = {0};
    MPI_Datatype field = vector_of(4, 2, 4, MPI_FLOAT);
    struct twin fields[] = {
        twin_make(KIND_PAGEABLE, 64, 1), twin_make(KIND_DEVICE, 64, 2), {KIND_PAGEABLE, 64, on_stack, its_twin}};
    check_fields(fields, 3, struct_over(fields, 3, field, false, MPI_BOTTOM), MPI_BOTTOM, field);
    twin_free(fields[0]);
    twin_free(fields[1]);
    OK(MPI_Type_free(&field));
}

/* The distance from a host array to a device array, as a stride and as an extent. */
static void stride_from_host_to_device(void)
{
    MPI_Datatype field = vector_of(4, 2, 4, MPI_FLOAT), stretched, type;
    struct twin fields[] = {twin_make(KIND_PAGEABLE, 64, 1), twin_make(KIND_DEVICE, 64, 2)};
    MPI_Aint distance = (MPI_Aint)(as_address(fields[1].data) - as_address(fields[0].data));
    OK(MPI_Type_create_hvector(2, 1, distance, field, &type));
    check_fields(fields, 2, committed(type), fields[0].data, field);
    OK(MPI_Type_create_resized(field, 0, distance, &stretched));
    OK(MPI_Type_contiguous(2, stretched, &type));
    check_fields(fields, 2, committed(type), fields[0].data, field);
    twin_free(fields[0]);
    twin_free(fields[1]);
    OK(MPI_Type_free(&stretched));
    OK(MPI_Type_free(&field));
}

static void stride_over_an_unmapped_range(void)
{
    enum { PIECE = 2 << 20, PIECES = 3 };
    char *base = as_pointer(device_alloc_vmm(PIECE, PIECES)), packed[8];
    base -= as_address(base) % PIECE;
    device_copy(base, "head", 4);
    device_copy(base + 2 * PIECE, "tail", 4);
    OK(cuMemUnmap(as_address(base + PIECE), PIECE));
    MPI_Datatype type = vector_of(2, 4, 2 * PIECE, MPI_CHAR);
    OK(pack_by_message(base, 1, type, packed, sizeof packed));
    EXPECT(memcmp(packed, "headtail", sizeof packed) == 0);
    OK(MPI_Type_free(&type));
}

/* An array that has grown in place: a second reservation was asked for at the end of the first. */
static void adjoining_reservations(void)
{
    enum { PIECE = 2 << 20, HALF = 4096 };
    CUmemAllocationProp properties = {.type = CU_MEM_ALLOCATION_TYPE_PINNED,
                                      .location = {CU_MEM_LOCATION_TYPE_DEVICE, 0}};
    CUmemAccessDesc access = {properties.location, CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
    CUdeviceptr room = 0, pieces[2] = {0};
    OK(cuMemAddressReserve(&room, 2 * PIECE, 0, 0, 0));
    OK(cuMemAddressFree(room, 2 * PIECE));
    for (size_t i = 0; i < 2; i++)
        OK(cuMemAddressReserve(&pieces[i], PIECE, 0, room + i * PIECE, 0));
    EXPECT_EQ(pieces[1], pieces[0] + PIECE);
    for (size_t i = 0; i < 2; i++) {
        CUmemGenericAllocationHandle handle = 0;
        OK(cuMemCreate(&handle, PIECE, &properties, 0));
        OK(cuMemMap(pieces[i], PIECE, 0, handle, 0));
        OK(cuMemRelease(handle));
        OK(cuMemSetAccess(pieces[i], PIECE, &access, 1));
    }

    char *seam = as_pointer(pieces[1]), sent[2 * HALF], found[2 * HALF];
    MPI_Datatype column = vector_of(2 * HALF / 4, 4, 8, MPI_BYTE);
    pattern_write(sent, 0, sizeof sent, 1);
    OK(unpack_by_message(seam - HALF, 2 * HALF, MPI_BYTE, sent, sizeof sent));
    EXPECT_SAME(seam - HALF, sent, HALF);
    EXPECT_SAME(seam, sent + HALF, HALF);
    OK(unpack_by_message(seam - 2 * HALF, 1, column, sent, sizeof sent));
    EXPECT_SAME(seam, sent + HALF, 4);
    OK(pack_by_message(seam - 2 * HALF, 1, column, found, sizeof found));
    EXPECT(memcmp(found, sent, sizeof sent) == 0);
    OK(MPI_Type_free(&column));
    device_free(KIND_VMM, seam);
    device_free(KIND_VMM, as_pointer(pieces[0]));
}

static void overruns_are_refused(void)
{
    struct twin block = twin_make(KIND_DEVICE, 4096, 1), neighbour = twin_make(KIND_DEVICE, 4096, 2);
    MPI_Datatype types[] = {vector_of(1, 1025, 1, MPI_FLOAT), vector_of(513, 1, 2, MPI_FLOAT),
                            vector_of(2, 1, -1, MPI_FLOAT), scattered_floats(100, 1 << 22, 1)};
    for (size_t i = 0; i < LENGTH(types); i++) {
        MPI_Request request;
        char *origin = block.data - (i == 3 ? type_facts(types[i]).true_lower : 0);
        EXPECT_CLASS(MPI_Isend(origin, 1, types[i], 0, 0, WORLD, &request), MPI_ERR_BUFFER);
        EXPECT_CLASS(MPI_Bcast(origin, 1, types[i], 0, WORLD), MPI_ERR_BUFFER);
        OK(MPI_Type_free(&types[i]));
    }
    twin_free(block);
    twin_free(neighbour);
}

static void empty_members_are_never_looked_at(void)
{
    MPI_Datatype empty = vector_of(0, 1, 1, MPI_INT), type;
    OK(MPI_Type_create_struct(4, (int[]){1, 2, 0, 2}, (MPI_Aint[]){4, 0, 1 << 30, 16},
                              (MPI_Datatype[]){empty, MPI_INT, MPI_INT, MPI_INT}, &type));
    round_trip(type = committed(type), 1);
    OK(MPI_Type_free(&type));
    OK(MPI_Type_free(&empty));
}

static void offsets_beyond_4_gib(void)
{
    enum { BLOCKS = 5, STRIDE = 5 << 26 };
    size_t span = (size_t)(BLOCKS - 1) * STRIDE * sizeof(int) + sizeof(int);
    int *block = device_alloc(KIND_DEVICE, span), sent[BLOCKS] = {1, 2, 3, 4, 5}, found[BLOCKS] = {0};
    MPI_Datatype type = vector_of(BLOCKS, 1, STRIDE, MPI_INT);
    OK(unpack_by_message(block, 1, type, sent, sizeof sent));
    for (size_t i = 0; i < BLOCKS; i++)
        EXPECT_SAME(block + i * STRIDE, (char *)&sent[i], sizeof(int));
    OK(pack_by_message(block, 1, type, found, sizeof found));
    EXPECT(memcmp(found, sent, sizeof sent) == 0);
    OK(MPI_Type_free(&type));
    device_free(KIND_DEVICE, block);
}

const struct test_case place_cases[] = {
    {"host-and-device", host_and_device},
    {"several-allocations", several_allocations},
    {"several-devices", several_devices},
    {"device-between-heap-and-stack", device_between_heap_and_stack},
    {"stride-from-host-to-device", stride_from_host_to_device},
    {"stride-over-an-unmapped-range", stride_over_an_unmapped_range},
    {"adjoining-reservations", adjoining_reservations},
    {"overruns-are-refused", overruns_are_refused},
    {"empty-members-are-never-looked-at", empty_members_are_never_looked_at},
    {"offsets-beyond-4-gib", offsets_beyond_4_gib},
    {0},
};
