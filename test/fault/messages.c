/*
 * Point-to-point scenes. Each message is followed by a marker of one byte on the same tag, and the receiver reads on
 * until it has that. So a message that was never sent, or never taken, holds nobody up, and one that comes twice, late,
 * or with another's data is noticed.
 */
#include "base/clock.h"
#include "fault/scene.h"

enum form {
    BLOCKING,
    NONBLOCKING,
    BUFFERED,
    PERSISTENT,
    PROBED,
    MATCHED,
    BEHIND_OTHERS,
    LATE,
    EARLY,
    IN_A_RUN,
    BEHIND_WORK,
    BEHIND_WRITE,
    EXCHANGE
};
enum { TAG, IDLE_TAG, SENT_TAG, IDLERS = 2 };

#define LATENESS (20 * MILLISECOND)

static bool try_persistent(MPI_Request *request, MPI_Status *status)
{
    bool done = TRY(MPI_Start(request)) && TRY(MPI_Wait(request, status));
    OK(MPI_Request_free(request));
    return done;
}

static bool try_buffered(const struct stage *s)
{
    static char room[2 * KIB * KIB];
    static bool attached;
    if (!attached)
        OK(MPI_Buffer_attach(room, sizeof room));
    attached = true;
    return TRY(MPI_Bsend(s->out, 1, s->type, s->peer, TAG, s->comm));
}

/* A buffer that work has written is not sent ahead again at once, so each message is from a new place. */
static bool try_behind_work(const struct stage *s, bool writes)
{
    char *from = s->out + s->seed % (s->span / sizeof(int)) * sizeof(int), *data = device_alloc(KIND_PINNED, s->span);
    device_copy(data, s->out, s->span);
    if (!writes)
        device_copy(from, data, s->span);
    device_delay(NULL, 2);
    if (writes)
        OK(cuMemcpyAsync(as_address(from), as_address(data), s->span, NULL));
    bool sent = TRY(MPI_Send(from, 1, s->type, s->peer, TAG, s->comm));
    device_free(KIND_PINNED, data);
    return sent;
}

static bool try_send(const struct stage *s)
{
    MPI_Request request;
    switch (s->scene->variant) {
    case NONBLOCKING:
        return TRY(MPI_Isend(s->out, 1, s->type, s->peer, TAG, s->comm, &request)) &&
               TRY(MPI_Wait(&request, MPI_STATUS_IGNORE));
    case BUFFERED:
        return try_buffered(s);
    case PERSISTENT:
        return TRY(MPI_Send_init(s->out, 1, s->type, s->peer, TAG, s->comm, &request)) &&
               try_persistent(&request, MPI_STATUS_IGNORE);
    case IN_A_RUN: /* the first send launches the waiter */
        OK(MPI_Send(s->out, 1, MPI_BYTE, s->peer, IDLE_TAG, s->comm));
        return TRY(MPI_Send(s->out, 1, s->type, s->peer, TAG, s->comm));
    case BEHIND_WORK:
    case BEHIND_WRITE:
        return try_behind_work(s, s->scene->variant == BEHIND_WRITE);
    case EARLY: /* the receiver is */
        device_sleep(as_pointer(1));
        __attribute__((fallthrough));
    default:
        return TRY(MPI_Send(s->out, 1, s->type, s->peer, TAG, s->comm));
    }
}

static bool try_matched_receive(const struct stage *s, MPI_Status *status)
{
    MPI_Message message;
    if (!TRY(MPI_Mprobe(s->peer, TAG, s->comm, &message, status)))
        return false;
    bool done = TRY(MPI_Mrecv(s->in, 1, s->type, &message, status));
    if (message != MPI_MESSAGE_NULL)
        OK(MPI_Mrecv(s->in, 1, s->type, &message, status));
    return done;
}

/* With other receives posted, the shim has to work out which of them a token is for. */
static bool try_receive_behind_others(const struct stage *s, MPI_Status *status)
{
    MPI_Request idlers[IDLERS];
    for (int i = 0; i < IDLERS; i++)
        OK(MPI_Irecv(NULL, 0, MPI_BYTE, i ? s->peer : MPI_ANY_SOURCE, IDLE_TAG, s->comm, &idlers[i]));
    bool done = TRY(MPI_Recv(s->in, 1, s->type, MPI_ANY_SOURCE, TAG, s->comm, status));
    for (int i = 0; i < IDLERS; i++)
        OK(MPI_Cancel(&idlers[i]));
    OK(MPI_Waitall(IDLERS, idlers, MPI_STATUSES_IGNORE));
    return done;
}

/* Makes the sender spill. One that cannot is rescued by a pull in the end. */
static void dawdle(const struct stage *s)
{
    int sent = 0;
    for (uint64_t end = clock_now() + LATENESS; !sent && clock_now() < end;)
        OK(MPI_Iprobe(s->peer, SENT_TAG, s->comm, &sent, MPI_STATUS_IGNORE));
}

static bool try_receive(const struct stage *s, MPI_Status *status)
{
    MPI_Request request;
    switch (s->scene->variant) {
    case NONBLOCKING:
        return TRY(MPI_Irecv(s->in, 1, s->type, s->peer, TAG, s->comm, &request)) && TRY(MPI_Wait(&request, status));
    case PERSISTENT:
        return TRY(MPI_Recv_init(s->in, 1, s->type, s->peer, TAG, s->comm, &request)) &&
               try_persistent(&request, status);
    case MATCHED:
        return try_matched_receive(s, status);
    case BEHIND_OTHERS:
        return try_receive_behind_others(s, status);
    case PROBED:
        if (!TRY(MPI_Probe(s->peer, TAG, s->comm, status)))
            return false;
        EXPECT(count_of(status, MPI_BYTE) == 1 || count_of(status, MPI_BYTE) == s->scene->bytes);
        break;
    case IN_A_RUN:
        OK(MPI_Recv(&(char){0}, 1, MPI_BYTE, s->peer, IDLE_TAG, s->comm, status));
        break;
    case LATE:
        dawdle(s);
        break;
    default:
        break;
    }
    return TRY(MPI_Recv(s->in, 1, s->type, s->peer, TAG, s->comm, status));
}

/* Checks what came, if `received`, and reads on to the marker. Returns whether the message came. */
static bool drain(const struct stage *s, bool received, MPI_Status *status)
{
    for (bool arrived = false;; received = true) {
        if (received && count_of(status, MPI_BYTE) == 1)
            return arrived;
        if (received) {
            EXPECT(!arrived && count_of(status, MPI_BYTE) == s->scene->bytes);
            EXPECT(stage_holds(s, s->seed + (unsigned)s->peer));
            arrived = true;
        }
        if (s->scene->bytes)
            OK(MPI_Recv(s->in, 1, s->type, s->peer, TAG, s->comm, status));
        else
            OK(MPI_Recv(s->in, 1, MPI_BYTE, s->peer, TAG, s->comm, status));
    }
}

static void send_marker(const struct stage *s)
{
    OK(MPI_Send("", 1, MPI_BYTE, s->peer, TAG, s->comm));
}

static void one_way(const struct stage *s)
{
    MPI_Status status;
    bool arrived = true;
    stage_fill(s, s->seed + (unsigned)s->rank);
    if (s->rank == 0) {
        try_send(s);
        device_fill(s->out, s->span, 0);
        send_marker(s);
        OK(MPI_Send("", 1, MPI_BYTE, s->peer, SENT_TAG, s->comm));
    } else {
        bool received = s->scene->bytes ? try_receive(s, &status)
                                        : TRY(MPI_Recv(s->in, 1, MPI_BYTE, s->peer, TAG, s->comm, &status));
        arrived = drain(s, received, &status);
        OK(MPI_Recv(&(char){0}, 1, MPI_BYTE, s->peer, SENT_TAG, s->comm, &status));
    }
    EXPECT(scene_any_failed() || arrived);
}

static void both_ways(const struct stage *s)
{
    MPI_Status status;
    stage_fill(s, s->seed + (unsigned)s->rank);
    bool received =
        TRY(MPI_Sendrecv(s->out, 1, s->type, s->peer, TAG, s->in, 1, s->type, s->peer, TAG, s->comm, &status));
    send_marker(s);
    bool arrived = drain(s, received, &status);
    EXPECT(scene_any_failed() || arrived);
}

static void to_self(const struct stage *both)
{
    struct stage s = *both;
    MPI_Request marker;
    MPI_Status status;
    s.peer = s.rank;
    stage_fill(&s, s.seed + (unsigned)s.rank);
    bool received = TRY(MPI_Sendrecv(s.out, 1, s.type, s.rank, TAG, s.in, 1, s.type, s.rank, TAG, s.comm, &status));
    OK(MPI_Isend("", 1, MPI_BYTE, s.rank, TAG, s.comm, &marker));
    if (!received) /* the fault may have left a message whose data could not be read */
        received = scene_judge(MPI_Recv(s.in, 1, s.type, s.rank, TAG, s.comm, &status));
    bool arrived = drain(&s, received, &status);
    OK(MPI_Wait(&marker, MPI_STATUS_IGNORE));
    EXPECT(scene_any_failed() || arrived);
}

/*
 * Under MPS, device memory is pulled at any size, and pool memory goes through a slot or from 128 KiB the arena. A pull
 * of up to 256 KiB does not wait for its receive, so that is the size that gets spilled.
 */
const struct scene message_scenes[] = {
    {"first-buffers", one_way, BLOCKING, 8 * KIB, {KIND_DEVICE, KIND_DEVICE}, DENSE, NEW_BUFFERS},
    {"empty", one_way, BLOCKING, 0, {KIND_DEVICE, KIND_DEVICE}, DENSE, 0},
    {"slot", one_way, BLOCKING, 1001, {KIND_POOL, KIND_POOL}, DENSE, 0},
    {"pipeline", one_way, BUFFERED, 384 * KIB, {KIND_POOL, KIND_DEVICE}, DENSE, 0},
    {"arena", one_way, NONBLOCKING, 384 * KIB, {KIND_POOL, KIND_DEVICE}, DENSE, 0},
    {"arena-irregular", one_way, BLOCKING, 128 * KIB, {KIND_DEVICE, KIND_DEVICE}, IRREGULAR, 0},
    {"spill-from-arena", one_way, LATE, 256 * KIB, {KIND_POOL, KIND_DEVICE}, DENSE, 0},
    {"pull", one_way, NONBLOCKING, 257 * KIB, {KIND_DEVICE, KIND_DEVICE}, DENSE, 0},
    {"pull-by-waiter", one_way, EARLY, 1 * KIB, {KIND_DEVICE, KIND_DEVICE}, DENSE, 0},
    {"pull-to-host", one_way, BLOCKING, 257 * KIB, {KIND_DEVICE, KIND_PAGEABLE}, DENSE, 0},
    {"from-host", one_way, NONBLOCKING, 8 * KIB, {KIND_PAGEABLE, KIND_DEVICE}, DENSE, 0},
    {"managed", one_way, BLOCKING, 8 * KIB, {KIND_MANAGED, KIND_VMM_SEAM}, DENSE, 0},
    {"spill", one_way, LATE, 256 * KIB, {KIND_DEVICE, KIND_DEVICE}, DENSE, 0},
    {"spill-to-file", one_way, LATE, 256 * KIB, {KIND_DEVICE, KIND_DEVICE}, DENSE, NO_SLOTS},
    {"strided", one_way, NONBLOCKING, 1 * KIB, {KIND_DEVICE, KIND_DEVICE}, STRIDED, NEW_BUFFERS},
    {"irregular", one_way, BLOCKING, 8 * KIB, {KIND_DEVICE, KIND_DEVICE}, IRREGULAR, NEW_BUFFERS},
    {"irregular-to-host", one_way, NONBLOCKING, 8 * KIB, {KIND_DEVICE, KIND_PAGEABLE}, IRREGULAR, NEW_BUFFERS},
    {"persistent", one_way, PERSISTENT, 1 * KIB, {KIND_POOL, KIND_DEVICE}, STRIDED, NEW_BUFFERS},
    {"probe", one_way, PROBED, 1 * KIB, {KIND_POOL, KIND_DEVICE}, DENSE, 0},
    {"matched-probe", one_way, MATCHED, 1 * KIB, {KIND_POOL, KIND_DEVICE}, DENSE, 0},
    {"wildcard", one_way, BEHIND_OTHERS, 1 * KIB, {KIND_POOL, KIND_DEVICE}, DENSE, 0},
    {"exchange", both_ways, EXCHANGE, 8 * KIB, {KIND_DEVICE, KIND_DEVICE}, DENSE, 0},
    {"self", to_self, EXCHANGE, 8 * KIB, {KIND_DEVICE, KIND_POOL}, DENSE, 0},
    {"self-arena", to_self, EXCHANGE, 128 * KIB, {KIND_DEVICE, KIND_DEVICE}, STRIDED, 0},
    {"far", one_way, NONBLOCKING, 4096 * KIB, {KIND_DEVICE, KIND_DEVICE}, DENSE, 0},
    {"far-to-host", one_way, MATCHED, 4096 * KIB, {KIND_POOL, KIND_PAGEABLE}, DENSE, 0},
    {"far-exchange", both_ways, EXCHANGE, 4096 * KIB, {KIND_DEVICE, KIND_DEVICE}, DENSE, 0},
    {"far-ahead", one_way, BEHIND_WORK, 512 * KIB, {KIND_DEVICE, KIND_DEVICE}, DENSE, 0},
    {"far-ahead-stale", one_way, BEHIND_WRITE, 512 * KIB, {KIND_DEVICE, KIND_DEVICE}, DENSE, 0},
    {"far-run", one_way, IN_A_RUN, 1 * KIB, {KIND_DEVICE, KIND_DEVICE}, DENSE, 0},
    {"far-run-of-pool", one_way, IN_A_RUN, 1 * KIB, {KIND_POOL, KIND_POOL}, DENSE, 0},
    {"far-small-exchange", both_ways, EXCHANGE, 1 * KIB, {KIND_DEVICE, KIND_DEVICE}, DENSE, 0},
    {"reset-send", one_way, BLOCKING, 8 * KIB, {KIND_DEVICE, KIND_DEVICE}, IRREGULAR, NEW_BUFFERS | NEW_CONTEXT},
    {0},
};
