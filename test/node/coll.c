/* Collectives large enough for the GPU route, each compared with the same call on host memory. */
#include <complex.h>
#include <stdbool.h>
#include <stdint.h>

#include "support/device.h"
#include "support/mpi_test.h"

enum call { BCAST, ALLGATHER, ALLTOALL, REDUCE, ALLREDUCE, REDUCE_SCATTER, REDUCE_SCATTER_BLOCK, CALLS };

struct trial {
    enum call call;
    MPI_Datatype type;
    MPI_Op op;
    bool in_place;
    enum device_kind kind;
    size_t misalignment;
};

static MPI_Comm comm;
static int rank, size;
static size_t least_bytes;

/* Rank 0 gets none; but in place MPICH 4.0 aborts unless the shares are even. */
static int share_of(const struct trial *trial, int of_rank, int block)
{
    int first = trial->in_place ? block : 0;
    return of_rank == 0 ? first : of_rank == size - 1 ? 2 * block - first : block;
}

static void invoke(const struct trial *trial, const void *send, void *recv, int block)
{
    /* MPICH 4.0 crashes in a large MPI_Reduce in place at any root but 0. */
    int root = trial->in_place ? 0 : size - 1, counts[size];
    for (int i = 0; i < size; i++)
        counts[i] = share_of(trial, i, block);
    if (trial->in_place && (trial->call != REDUCE || rank == root))
        send = MPI_IN_PLACE;
    switch (trial->call) {
    case BCAST:
        OK(MPI_Bcast(recv, block * size, trial->type, root, comm));
        break;
    case ALLGATHER:
        OK(MPI_Allgather(send, block, trial->type, recv, block, trial->type, comm));
        break;
    case ALLTOALL:
        OK(MPI_Alltoall(send, block, trial->type, recv, block, trial->type, comm));
        break;
    case REDUCE:
        OK(MPI_Reduce(send, rank == root ? recv : NULL, block * size, trial->type, trial->op, root, comm));
        break;
    case ALLREDUCE:
        OK(MPI_Allreduce(send, recv, block * size, trial->type, trial->op, comm));
        break;
    case REDUCE_SCATTER:
        OK(MPI_Reduce_scatter(send, recv, counts, trial->type, trial->op, comm));
        break;
    default:
        OK(MPI_Reduce_scatter_block(send, recv, block, trial->type, trial->op, comm));
    }
}

/* Values from -1 to 3, so that every order of arithmetic gives the same bits. Padding keeps the pattern. */
static void fill(char *data, size_t bytes, MPI_Datatype type, size_t extent, unsigned seed)
{
    pattern_write(data, 0, bytes, seed);
    bool is_unsigned = type == MPI_UINT8_T || type == MPI_UINT16_T || type == MPI_UNSIGNED_LONG;
    for (char *at = data; at + extent <= data + bytes; at += extent) {
        int random = (unsigned char)at[0], location = random / 5 % 7 - 3;
        int64_t value = random % 5 - !is_unsigned;
        double real = value ? (double)value : 2;
        if (type == MPI_FLOAT || type == MPI_FLOAT_INT)
            memcpy(at, &(float){(float)real}, sizeof(float));
        else if (type == MPI_DOUBLE || type == MPI_DOUBLE_INT)
            memcpy(at, &real, sizeof real);
        else if (type == MPI_C_FLOAT_COMPLEX || type == MPI_COMPLEX8)
            memcpy(at, (float[]){(float)real, 0.25f}, sizeof(float complex));
        else if (type == MPI_C_DOUBLE_COMPLEX || type == MPI_COMPLEX16)
            memcpy(at, (double[]){real, 0.25}, sizeof(double complex));
        else if (type == MPI_C_BOOL)
            *at = (char)(value > 0);
        else if (type == MPI_SHORT_INT)
            memcpy(at, &value, sizeof(short));
        else if (type != MPI_BYTE)
            memcpy(at, &value, extent < sizeof value ? extent : sizeof value);
        if (type == MPI_FLOAT_INT || type == MPI_DOUBLE_INT || type == MPI_2INT || type == MPI_SHORT_INT)
            memcpy(at + extent / 2, &location, sizeof location);
    }
}

/* A reduction may scribble on the padding of its result, and one in place on all that is past its share. */
static void expect_same(const struct trial *trial, const char *actual, const char *expected, size_t bytes, int block)
{
    MPI_Aint bound, extent;
    int type_size;
    OK(MPI_Type_get_extent(trial->type, &bound, &extent));
    OK(MPI_Type_size(trial->type, &type_size));
    if (trial->in_place && trial->call >= REDUCE_SCATTER)
        bytes = (size_t)extent * (trial->call == REDUCE_SCATTER_BLOCK ? block : share_of(trial, rank, block));
    if (trial->call < REDUCE || extent == type_size) {
        EXPECT(memcmp(actual, expected, bytes) == 0);
        return;
    }
    for (size_t at = 0; at + extent <= bytes; at += extent) {
        EXPECT(memcmp(actual + at, expected + at, type_size - sizeof(int)) == 0);
        EXPECT(memcmp(actual + at + extent / 2, expected + at + extent / 2, sizeof(int)) == 0);
    }
}

static void compare(struct trial trial)
{
    static unsigned seed;
    MPI_Aint bound, extent;
    int type_size;
    OK(MPI_Type_get_extent(trial.type, &bound, &extent));
    OK(MPI_Type_size(trial.type, &type_size));
    int block = (int)(least_bytes / type_size / size + 3);
    size_t bytes = (size_t)block * size * extent + 64;

    char *host[2], *device[2];
    for (int i = 0; i < 2; i++) {
        host[i] = malloc(bytes);
        fill(host[i], bytes, trial.type, extent, ++seed * 64 + rank);
        device[i] = (char *)device_alloc(trial.kind, bytes + trial.misalignment) + trial.misalignment;
        device_copy(device[i], host[i], bytes);
    }
    invoke(&trial, host[0], host[1], block);
    invoke(&trial, device[0], device[1], block);
    for (int i = 0; i < 2; i++) {
        char *result = device_read(device[i], bytes);
        expect_same(&trial, result, host[i], bytes, block);
        free(result);
        free(host[i]);
        device_free(trial.kind, device[i] - trial.misalignment);
    }
}

static void every_call(void)
{
    MPI_Datatype strided;
    OK(MPI_Type_vector(3, 40, 50, MPI_BYTE, &strided));
    OK(MPI_Type_commit(&strided));
    for (enum call call = 0; call < CALLS; call++) {
        for (int in_place = 0; in_place < 2; in_place++) {
            compare((struct trial){call, MPI_DOUBLE, MPI_SUM, in_place, KIND_DEVICE, 0});
            compare((struct trial){call, call < REDUCE ? strided : MPI_DOUBLE, MPI_MAX, in_place,
                                   rank == 0 ? KIND_POOL : KIND_DEVICE, 0});
        }
        compare((struct trial){call, MPI_DOUBLE, MPI_SUM, false, rank == 1 ? KIND_PAGEABLE : KIND_DEVICE, 0});
    }
    OK(MPI_Type_free(&strided));
}

static void every_operator(void)
{
    const struct {
        MPI_Datatype type;
        MPI_Op ops[10];
        int count;
    } table[] = {
        {MPI_INT, {MPI_MAX, MPI_MIN, MPI_SUM, MPI_PROD, MPI_LAND, MPI_LOR, MPI_LXOR, MPI_BAND, MPI_BOR, MPI_BXOR}, 10},
        {MPI_INT8_T, {MPI_MIN, MPI_PROD}, 2},
        {MPI_UINT8_T, {MPI_SUM}, 1},
        {MPI_SHORT, {MPI_MAX}, 1},
        {MPI_UINT16_T, {MPI_MIN}, 1},
        {MPI_LONG, {MPI_MIN, MPI_PROD}, 2},
        {MPI_UNSIGNED_LONG, {MPI_SUM}, 1},
        {MPI_FLOAT, {MPI_MAX, MPI_MIN, MPI_SUM, MPI_PROD}, 4},
        {MPI_DOUBLE, {MPI_MIN, MPI_PROD}, 2},
        {MPI_C_FLOAT_COMPLEX, {MPI_SUM, MPI_PROD}, 2},
        {MPI_C_DOUBLE_COMPLEX, {MPI_SUM, MPI_PROD}, 2},
        {MPI_COMPLEX8, {MPI_SUM}, 1},
        {MPI_COMPLEX16, {MPI_PROD}, 1},
        {MPI_INTEGER1, {MPI_MIN}, 1},
        {MPI_INTEGER2, {MPI_SUM}, 1},
        {MPI_C_BOOL, {MPI_LXOR}, 1},
        {MPI_BYTE, {MPI_BXOR}, 1},
        {MPI_FLOAT_INT, {MPI_MAXLOC, MPI_MINLOC}, 2},
        {MPI_DOUBLE_INT, {MPI_MAXLOC}, 1},
        {MPI_2INT, {MPI_MINLOC}, 1},
        {MPI_SHORT_INT, {MPI_MAXLOC}, 1},
    };
    for (size_t i = 0; i < LENGTH(table); i++)
        for (int op = 0; op < table[i].count; op++)
            compare((struct trial){ALLREDUCE, table[i].type, table[i].ops[op], false, KIND_DEVICE, 0});
    compare((struct trial){ALLREDUCE, MPI_FLOAT, MPI_SUM, true, KIND_DEVICE, 1});
}

static float term(int of_rank, int index)
{
    return 1.0f / (float)(1 + index % 1009 + 37 * of_rank) * (of_rank % 2 ? -1000.0f : 1.0f);
}

/* Sums that depend on their order come out in rank order, right after a late write on the default stream. */
static void same_bits_everywhere(void)
{
    int count = (int)(least_bytes / sizeof(float));
    float *terms = device_alloc(KIND_DEVICE, least_bytes);
    float *sums = device_alloc(KIND_DEVICE, least_bytes), *staged = device_alloc(KIND_PINNED, least_bytes);
    for (int i = 0; i < count; i++)
        staged[i] = term(rank, i);
    device_delay(NULL, 20);
    OK(cuMemcpyHtoDAsync((CUdeviceptr)terms, staged, least_bytes, NULL));
    OK(MPI_Allreduce(terms, sums, count, MPI_FLOAT, MPI_SUM, comm));
    float *host = device_read(sums, least_bytes);
    for (int i = 0; i < count; i++) {
        float sum = term(0, i);
        for (int other = 1; other < size; other++)
            sum += term(other, i);
        EXPECT(host[i] == sum);
    }
    free(host);
    device_free(KIND_PINNED, staged);
    device_free(KIND_DEVICE, sums);
    device_free(KIND_DEVICE, terms);
}

int main(int argc, char **argv)
{
    EXPECT(argc >= 3);
    least_bytes = strtoul(argv[1], NULL, 10) << 10;
    OK(MPI_Init(NULL, NULL));
    OK(MPI_Comm_split(MPI_COMM_WORLD, 0, -rank_in(MPI_COMM_WORLD), &comm));
    rank = rank_in(comm);
    size = size_of(comm);
    device_start(rank);
    for (int i = 2; i < argc; i++) {
        EXPECT_ONE_OF(argv[i], "calls|operators|bits");
        if (strcmp(argv[i], "calls") == 0)
            every_call();
        else if (strcmp(argv[i], "operators") == 0)
            every_operator();
        else
            same_bits_everywhere();
    }
    OK(MPI_Comm_free(&comm));
    OK(MPI_Finalize());
}
