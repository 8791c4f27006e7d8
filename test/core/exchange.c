#include "core/exchange.h"

#include "core/hold.h"

/* A datatype with gaps has one run in each cell. */
enum { CELL = 64, RUN = 16 };

const struct sample samples[SAMPLES] = {
    [SMALL] = {"small", KIND_DEVICE, KIND_DEVICE, CONTIGUOUS, 1000},
    [LARGE] = {"large", KIND_DEVICE, KIND_DEVICE, CONTIGUOUS, 3 * MIB + 64},
    [STRIDES] = {"strided", KIND_DEVICE, KIND_DEVICE, STRIDED, 256 * KIB},
    [SCATTERED] = {"irregular", KIND_DEVICE, KIND_DEVICE, IRREGULAR, 256 * KIB},
    [POOL] = {"pool", KIND_POOL, KIND_POOL, CONTIGUOUS, 300 * KIB},
    [MANAGED] = {"managed", KIND_MANAGED, KIND_MANAGED, CONTIGUOUS, 300 * KIB},
    [TO_HOST] = {"host receive buffer", KIND_DEVICE, KIND_PAGEABLE, CONTIGUOUS, 3 * MIB + 64},
};

void copy_aside(void *to, const void *from, size_t bytes)
{
    static CUstream stream;
    if (!device_owns(to) && !device_owns(from)) {
        memcpy(to, from, bytes);
        return;
    }
    if (!stream)
        OK(cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING));
    OK(cuMemcpyAsync(as_address(to), as_address(from), bytes, stream));
    OK(cuStreamSynchronize(stream));
}

static size_t run_start(enum layout layout, size_t cell)
{
    return cell * CELL + (layout == IRREGULAR ? (cell * 2654435761U >> 13) % 12 * 4 : 0);
}

static MPI_Datatype type_with_gaps(const struct sample *sample)
{
    int cells = (int)(sample->extent / CELL), *starts = device_alloc(KIND_PAGEABLE, cells * sizeof(int));
    MPI_Datatype type;
    for (int cell = 0; cell < cells; cell++)
        starts[cell] = (int)run_start(sample->layout, cell);
    if (sample->layout == STRIDED)
        OK(MPI_Type_vector(cells, RUN, CELL, MPI_BYTE, &type));
    else
        OK(MPI_Type_create_indexed_block(cells, RUN, starts, MPI_BYTE, &type));
    OK(MPI_Type_commit(&type));
    free(starts);
    return type;
}

struct exchange exchange_open(const struct sample *sample)
{
    bool gaps = sample->layout != CONTIGUOUS;
    struct exchange exchange = {.sample = sample,
                                .rank = rank_in(WORLD),
                                .peer = 1 - rank_in(WORLD),
                                .out = device_alloc(sample->from, sample->extent),
                                .in = device_alloc(sample->to, sample->extent),
                                .count = gaps ? 1 : (int)sample->extent,
                                .type = gaps ? type_with_gaps(sample) : MPI_BYTE,
                                .pattern = device_alloc(KIND_PINNED, sample->extent),
                                .readback = device_alloc(KIND_PINNED, sample->extent)};
    EXPECT_EQ(size_of(WORLD), 2);
    exchange_fill(&exchange);
    return exchange;
}

void exchange_close(struct exchange *exchange)
{
    OK(MPI_Barrier(WORLD));
    if (exchange->type != MPI_BYTE)
        OK(MPI_Type_free(&exchange->type));
    if (exchange->out)
        device_free(exchange->sample->from, exchange->out);
    device_free(exchange->sample->to, exchange->in);
    device_free(KIND_PINNED, exchange->pattern);
    device_free(KIND_PINNED, exchange->readback);
}

static unsigned seed_of(const struct exchange *exchange, int rank)
{
    return 2 * exchange->round + (unsigned)rank;
}

/* Both ranks renew equally often, so they agree on rounds that no other message has had. */
void exchange_renew(struct exchange *exchange)
{
    static unsigned rounds;
    exchange->round = ++rounds;
    pattern_write(exchange->pattern, 0, exchange->sample->extent, seed_of(exchange, exchange->rank));
}

void exchange_fill(struct exchange *exchange)
{
    exchange_renew(exchange);
    copy_aside(exchange->out, exchange->pattern, exchange->sample->extent);
    copy_aside(exchange->in, exchange->pattern, exchange->sample->extent);
}

void exchange_queue_fill(const struct exchange *exchange, CUstream stream)
{
    char *buffers[] = {exchange->out, exchange->in};
    for (size_t i = 0; i < LENGTH(buffers); i++) {
        if (device_owns(buffers[i]))
            OK(cuMemcpyHtoDAsync(as_address(buffers[i]), exchange->pattern, exchange->sample->extent, stream));
        else
            memcpy(buffers[i], exchange->pattern, exchange->sample->extent);
    }
}

static bool has_runs(const struct exchange *exchange)
{
    for (size_t start = 0; start < exchange->sample->extent; start += CELL) {
        char wanted[CELL];
        size_t run = run_start(exchange->sample->layout, start / CELL);
        memcpy(wanted, exchange->pattern + start, CELL);
        pattern_write(wanted + (run - start), run, RUN, seed_of(exchange, exchange->peer));
        if (memcmp(exchange->readback + start, wanted, CELL) != 0)
            return false;
    }
    return true;
}

void exchange_check(const struct exchange *exchange)
{
    size_t extent = exchange->sample->extent;
    copy_aside(exchange->readback, exchange->in, extent);
    bool right = exchange->sample->layout == CONTIGUOUS
                     ? device_mismatch(exchange->readback, 0, extent, seed_of(exchange, exchange->peer)) == extent
                     : has_runs(exchange);
    if (!right)
        give_up("the receive buffer holds the wrong data");
}

MPI_Request exchange_receive(const struct exchange *exchange, int tag)
{
    MPI_Request request;
    OK(MPI_Irecv(exchange->in, exchange->count, exchange->type, exchange->peer, tag, WORLD, &request));
    return request;
}

MPI_Request exchange_send(const struct exchange *exchange, int tag)
{
    MPI_Request request;
    OK(MPI_Isend(exchange->out, exchange->count, exchange->type, exchange->peer, tag, WORLD, &request));
    return request;
}

void exchange_swap(const struct exchange *exchange)
{
    OK(MPI_Sendrecv(exchange->out, exchange->count, exchange->type, exchange->peer, 0, exchange->in, exchange->count,
                    exchange->type, exchange->peer, 0, WORLD, MPI_STATUS_IGNORE));
    exchange_check(exchange);
}

void exchange_warm_up(struct exchange *exchange)
{
    for (int round = 0; round < 2; round++) {
        exchange_fill(exchange);
        exchange_swap(exchange);
        OK(MPI_Barrier(WORLD));
    }
}
