/* Default-stream work that is queued after a transfer has started does not delay it. */
#include "core/overlap.h"

/* The data is checked while the stream is still held, so it is visible to another. */
static void finish_beside_work(const struct exchange *exchange, int round, int count, MPI_Request *requests)
{
    trying("%s, round %d, MPI_%s", exchange->sample->name, round, form_name(round % FORMS));
    hold(default_stream(round));
    meet();
    finish(round % FORMS, count, requests);
    exchange_check(exchange);
    release();
}

static void play_samples(int rounds, void (*round)(struct exchange *exchange, int number))
{
    for (int i = 0; i < SAMPLES; i++)
        play(&samples[i], rounds, round);
}

static void message_round(struct exchange *exchange, int round)
{
    MPI_Request requests[2];
    exchange_fill(exchange);
    requests[0] = exchange_receive(exchange, 0);
    requests[1] = exchange_send(exchange, 0);
    finish_beside_work(exchange, round, 2, requests);
}

static void messages(void)
{
    for (int i = 0; i < SAMPLES; i++)
        play(&samples[i], i == SMALL ? 2 * FORMS : samples[i].extent < MIB ? FORMS : TEST + 1, message_round);
}

static void persistent_round(struct exchange *exchange, int round)
{
    MPI_Request requests[2];
    OK(MPI_Recv_init(exchange->in, exchange->count, exchange->type, exchange->peer, 0, WORLD, &requests[0]));
    OK(MPI_Send_init(exchange->out, exchange->count, exchange->type, exchange->peer, 0, WORLD, &requests[1]));
    for (int start = 0; start < 2; start++) {
        exchange_fill(exchange);
        OK(MPI_Startall(2, requests));
        finish_beside_work(exchange, 4 * round + start, 2, requests);
        OK(MPI_Barrier(WORLD));
    }
    OK(MPI_Request_free(&requests[0]));
    OK(MPI_Request_free(&requests[1]));
}

static void persistent(void)
{
    play_samples(2, persistent_round);
}

static void matched_round(struct exchange *exchange, int round)
{
    MPI_Request requests[2];
    MPI_Message message;
    exchange_fill(exchange);
    requests[1] = exchange_send(exchange, 0);
    OK(MPI_Mprobe(exchange->peer, 0, WORLD, &message, MPI_STATUS_IGNORE));
    OK(MPI_Imrecv(exchange->in, exchange->count, exchange->type, &message, &requests[0]));
    OK(MPI_Barrier(WORLD));
    finish_beside_work(exchange, 5 * round, 2, requests);
}

static void matched(void)
{
    play_samples(2, matched_round);
}

/* A collective in which each rank sends to the other alone, or two broadcasts that do the same. */
static void collective_round(struct exchange *exchange, int round)
{
    MPI_Request requests[2];
    int counts[2] = {0}, starts[2] = {0}, count = 1 + round % 2;
    counts[exchange->peer] = exchange->count;
    exchange_fill(exchange);
    if (count == 1)
        OK(MPI_Ialltoallv(exchange->out, counts, starts, exchange->type, exchange->in, counts, starts, exchange->type,
                          WORLD, requests));
    for (int root = 0; root < 2 && count == 2; root++)
        OK(MPI_Ibcast(root == exchange->rank ? exchange->out : exchange->in, exchange->count, exchange->type, root,
                      WORLD, &requests[root]));
    finish_beside_work(exchange, 7 * round, count, requests);
}

/* Each rank gives the root its data, and the root gives zeros. */
static void reduction_round(struct exchange *exchange, int round)
{
    MPI_Request requests[2];
    exchange_fill(exchange);
    memset(exchange->readback, 0, exchange->sample->extent);
    copy_aside(exchange->in, exchange->readback, exchange->sample->extent);
    for (int root = 0; root < 2; root++) {
        bool own = root == exchange->rank;
        OK(MPI_Ireduce(own ? exchange->readback : exchange->out, own ? exchange->in : NULL, exchange->count, MPI_BYTE,
                       MPI_BOR, root, WORLD, &requests[root]));
    }
    finish_beside_work(exchange, 5 * round, 2, requests);
}

static void collectives(void)
{
    play_samples(2, collective_round);
    play(&samples[SMALL], 2, reduction_round);
    play(&samples[LARGE], 2, reduction_round);
}

#if MPI_VERSION >= 4
static void partitioned_round(struct exchange *exchange, int round)
{
    enum { PARTS = 4 };
    MPI_Request requests[2];
    int part = exchange->count / PARTS;
    exchange_fill(exchange);
    OK(MPI_Precv_init(exchange->in, PARTS, part, MPI_BYTE, exchange->peer, 0, WORLD, MPI_INFO_NULL, &requests[0]));
    OK(MPI_Psend_init(exchange->out, PARTS, part, MPI_BYTE, exchange->peer, 0, WORLD, MPI_INFO_NULL, &requests[1]));
    OK(MPI_Startall(2, requests));
    OK(MPI_Pready_range(0, PARTS - 1, requests[1]));
    hold(default_stream(round));
    for (int arrived = 0; round > 0 && !arrived;)
        OK(MPI_Parrived(requests[0], 1, &arrived));
    finish(WAITALL, 2, requests);
    exchange_check(exchange);
    release();
    OK(MPI_Request_free(&requests[0]));
    OK(MPI_Request_free(&requests[1]));
}

static void partitioned(void)
{
    play(&samples[SMALL], 3, partitioned_round);
    play(&samples[LARGE], 3, partitioned_round);
}
#endif

const struct named_case later_work_cases[] = {
    {"later-messages", messages},
    {"later-persistent", persistent},
    {"later-matched", matched},
    {"later-collectives", collectives},
#if MPI_VERSION >= 4
    {"later-partitioned", partitioned},
#endif
    {0},
};
