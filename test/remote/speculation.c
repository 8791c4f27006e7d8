/*
 * speculation SCENE...: sends from rank 0 to rank 1, which are on a node each, behind default-stream work. That work
 * lasts until the receiver has looked for the message, so a message that it finds has gone ahead.
 */
#include "base/clock.h"
#include "support/device.h"
#include "support/flag.h"
#include "support/mpi_test.h"
#include "support/scenes.h"

enum { KIB = 1 << 10, MIB = 1 << 20, SMALL = 512 * KIB, LARGE = 5 * MIB + 1, LARGEST = 19 * MIB + 6, ROOM = 20 * MIB };
enum { TAG = 5, BACKGROUND = 999, TRIES_MAX = 60, LOOK_MILLISECONDS = 15 };

struct trial {
    int bytes;
    int first, changed;        /* the bytes that the work inverts */
    CUstream stream;           /* NULL for the legacy one */
    char *from, *to;           /* NULL for a new place in `out`, and for `in` */
    int missing;               /* from the receive's room */
    bool other_stream_busy;    /* until the send has returned */
    const char *failure;       /* a rule of the simulated driver's, from the moment that the work ends */
    const char *early_failure; /* one from the start of the send */
    long long copied, kernels; /* results of the send, on the simulated driver */
};

static int rank;
static char *out, *in, *image; /* the last is pinned, and has what the message must be */

/* A buffer whose data went twice is not sent ahead again at once. */
static char *new_place(void)
{
    static size_t places;
    return out + ++places % (MIB / 4) * 4;
}

static void prepare(const struct trial *trial, char *from, char *to)
{
    static unsigned seed;
    pattern_write(image, 0, (size_t)trial->bytes, ++seed);
    if (from)
        device_copy(from, image, (size_t)trial->bytes);
    if (to)
        device_fill(to, (size_t)trial->bytes + KIB, BACKGROUND);
    for (int i = trial->first; i < trial->first + trial->changed; i++)
        image[i] = (char)~image[i];
    OK(MPI_Barrier(MPI_COMM_WORLD));
}

static void queue_change(const struct trial *trial, char *from)
{
    if (trial->changed)
        OK(cuMemcpyAsync(as_address(from + trial->first), as_address(image + trial->first), (size_t)trial->changed,
                         trial->stream));
}

static void expect_image(const char *to, int bytes)
{
    char *found = device_read(to, (size_t)bytes);
    OK(memcmp(found, image, (size_t)bytes));
    free(found);
}

static void await_look(void *failure)
{
    flag_await("looked");
    if (failure)
        simcuda_fail(failure);
}

/* A real driver runs host functions one at a time, so this one must come second. */
static CUstream close_other_stream(struct gate *gate, CUstream first)
{
    CUstream stream = NULL;
    CUevent event = NULL;
    OK(cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING));
    OK(cuEventCreate(&event, CU_EVENT_DISABLE_TIMING));
    OK(cuEventRecord(event, first));
    OK(cuStreamWaitEvent(stream, event, 0));
    OK(cuEventDestroy(event));
    gate_close(gate, stream);
    return stream;
}

static long long launches(void)
{
    return simcuda_calls("cuLaunchKernel") + simcuda_calls("cuGraphLaunch");
}

static int send_behind_work(struct trial *trial, char *from)
{
    static struct gate gate;
    OK(cuLaunchHostFunc(trial->stream, await_look, (void *)trial->failure));
    queue_change(trial, from);
    CUstream other = trial->other_stream_busy ? close_other_stream(&gate, trial->stream) : NULL;
    long long copied = device_simulated() ? simcuda_count(SIMCUDA_COPIED_BYTES) : 0;
    long long kernels = device_simulated() ? launches() : 0;
    if (trial->early_failure)
        simcuda_fail(trial->early_failure);
    int rc = MPI_Send(from, trial->bytes, MPI_BYTE, 1, TAG, MPI_COMM_WORLD);
    if (device_simulated()) {
        trial->copied = simcuda_count(SIMCUDA_COPIED_BYTES) - copied;
        trial->kernels = launches() - kernels;
        simcuda_fail("");
    }
    gate_open(&gate);
    OK(cuCtxSynchronize());
    if (other)
        OK(cuStreamDestroy(other));
    return rc;
}

/* The pieces arrive meanwhile. */
static int look(const struct trial *trial)
{
    int found = 0;
    MPI_Status status;
    for (uint64_t end = clock_now() + LOOK_MILLISECONDS * MILLISECOND; clock_now() < end;) {
        OK(MPI_Iprobe(0, TAG, MPI_COMM_WORLD, &found, &status));
        OK(MPI_Iprobe(0, TAG + 1, MPI_COMM_WORLD, &(int){0}, MPI_STATUS_IGNORE));
    }
    EXPECT(!found || count_of(&status, MPI_BYTE) == trial->bytes);
    flag_raise("looked");
    return found;
}

static void receive(const struct trial *trial, char *to)
{
    MPI_Status status;
    int room = trial->missing ? trial->bytes - trial->missing : trial->bytes + KIB;
    int rc = MPI_Recv(to, room, MPI_BYTE, MPI_ANY_SOURCE, TAG, MPI_COMM_WORLD, &status);
    EXPECT_CLASS(rc, trial->missing ? MPI_ERR_TRUNCATE : MPI_SUCCESS);
    EXPECT(trial->missing || count_of(&status, MPI_BYTE) == trial->bytes);
    if (!trial->missing)
        expect_image(to, trial->bytes);
    EXPECT_PATTERN_BETWEEN(to, (size_t)(trial->bytes - trial->missing), (size_t)trial->bytes + KIB, BACKGROUND);
}

/* Both ranks learn whether it went ahead. */
static bool goes_ahead(struct trial *trial)
{
    char *from = trial->from ? trial->from : new_place(), *to = trial->to ? trial->to : in;
    int ahead = 0;
    prepare(trial, rank ? NULL : from, rank ? to : NULL);
    if (rank == 0) {
        OK(send_behind_work(trial, from));
    } else {
        ahead = look(trial);
        receive(trial, to);
    }
    OK(MPI_Bcast(&ahead, 1, MPI_INT, 1, MPI_COMM_WORLD));
    return ahead;
}

/* The first few find no landing, and on a busy machine the receiver may look too soon. */
static struct trial send_ahead(struct trial trial)
{
    for (int tries = 0; !goes_ahead(&trial); tries++)
        EXPECT(tries < TRIES_MAX);
    return trial;
}

static bool counts(void)
{
    return device_simulated() && rank == 0;
}

/* Each byte is downloaded once, and those that went ahead are uploaded to be compared. */
static void untouched(void)
{
    static const int sizes[] = {SMALL, SMALL + 3, LARGE, LARGEST};
    for (size_t i = 0; i < LENGTH(sizes); i++) {
        struct trial trial = send_ahead((struct trial){.bytes = sizes[i]});
        EXPECT(!counts() || (trial.copied <= 2LL * sizes[i] + KIB && trial.kernels == 1));
    }
}

/* The last byte of the largest is past all that may go ahead. */
static void written(void)
{
    static const int sizes[] = {SMALL + 3, LARGE, LARGEST};
    for (size_t i = 0; i < LENGTH(sizes); i++) {
        int bytes = sizes[i];
        const int places[] = {0, bytes / 2 + 1, bytes - 4, bytes - 1};
        for (size_t place = 0; place < LENGTH(places); place++)
            send_ahead((struct trial){bytes, places[place], 1, .stream = place % 2 ? CU_STREAM_PER_THREAD : NULL});
        send_ahead((struct trial){bytes, .changed = bytes});
    }
}

static void receivers(void)
{
    char *host = device_alloc(KIND_PAGEABLE, ROOM);
    send_ahead((struct trial){.bytes = LARGE});
    for (int changed = 0; changed < 2; changed++) {
        send_ahead((struct trial){LARGE, 7, changed, .to = host});
        send_ahead((struct trial){LARGE, 7, changed, .missing = 2 * MIB + 1});
    }
    free(host);
}

static void backs_off(void)
{
    struct trial trial = {SMALL, .changed = 1};
    do
        trial.from = new_place();
    while (!goes_ahead(&trial));
    trial.changed = 0;
    for (int i = 0; i < 4; i++)
        EXPECT(!goes_ahead(&trial));
    send_ahead(trial);
}

/* A kernel might find no room beside the other stream's work, which here waits for the send. */
static void other_stream(void)
{
    for (int changed = 0; changed < 2; changed++)
        EXPECT_EQ(send_ahead((struct trial){SMALL, 0, changed, .other_stream_busy = true}).kernels, 0);
}

static void unsuitable(void)
{
    send_ahead((struct trial){.bytes = SMALL});
    for (enum device_kind kind = KIND_MANAGED; kind < KIND_COUNT; kind++) {
        char *from = device_alloc(kind, SMALL);
        EXPECT(!goes_ahead(&(struct trial){SMALL, 0, 1, .from = from}));
        device_free(kind, from);
    }
    EXPECT(!goes_ahead(&(struct trial){SMALL, 0, 1, .from = out + 1}));
}

/* Nothing here is sent ahead. What the log or the report says of it is for the caller to check. */
static void send_often(char *from)
{
    for (int i = 0; i < 6; i++)
        EXPECT(!goes_ahead(&(struct trial){LARGE, .from = from}));
}

/* The kernel has been loaded before the first large message. */
static void refused(void)
{
    send_ahead((struct trial){.bytes = SMALL});
    send_often(out);
}

static void from_pool(void)
{
    char *from = device_alloc(KIND_POOL, LARGE);
    send_often(from);
    device_free(KIND_POOL, from);
}

/* The work ends by itself. */
static char *prepare_delayed(const struct trial *trial, bool both_ways)
{
    char *from = new_place();
    prepare(trial, rank == 0 || both_ways ? from : NULL, in);
    if (rank == 0 || both_ways) {
        device_delay(trial->stream, LOOK_MILLISECONDS);
        queue_change(trial, from);
    }
    return from;
}

/* A first landing takes the share of the speculative ones. Then a small send asks for one ahead of each large send. */
static void crowded(void)
{
    enum { FIRST = 12 * MIB };
    MPI_Request requests[2];
    for (int round = 0; round < 4; round++) {
        OK(rank ? MPI_Recv(in, FIRST, MPI_BYTE, 0, TAG, MPI_COMM_WORLD, MPI_STATUS_IGNORE)
                : MPI_Send(out, FIRST, MPI_BYTE, 1, TAG, MPI_COMM_WORLD));
        OK(MPI_Barrier(MPI_COMM_WORLD));
    }
    EXPECT(!goes_ahead(&(struct trial){.bytes = SMALL}));
    for (int round = 0, pipelined = 0; !pipelined; round++) {
        EXPECT(round < 10);
        char *from = prepare_delayed(&(struct trial){.bytes = LARGE}, false);
        if (rank == 0) {
            OK(MPI_Isend(from, SMALL, MPI_BYTE, 1, TAG, MPI_COMM_WORLD, &requests[0]));
            long long before = simcuda_count(SIMCUDA_COPIES);
            OK(MPI_Isend(from, LARGE, MPI_BYTE, 1, TAG, MPI_COMM_WORLD, &requests[1]));
            pipelined = simcuda_count(SIMCUDA_COPIES) - before > 1;
        }
        OK(MPI_Bcast(&pipelined, 1, MPI_INT, 0, MPI_COMM_WORLD));
        for (int i = 0; i < 2; i++)
            OK(rank ? MPI_Recv(in, LARGE, MPI_BYTE, 0, TAG, MPI_COMM_WORLD, MPI_STATUS_IGNORE)
                    : MPI_Wait(&requests[i], MPI_STATUS_IGNORE));
    }
}

/* Rank 1 gets its landing in the first rounds. */
static void exchanges(void)
{
    MPI_Status status;
    for (int round = 0; round < 12; round++) {
        char *from = prepare_delayed(&(struct trial){LARGE, 9, .changed = round % 2}, true);
        if (round % 4 < 2)
            OK(MPI_Sendrecv(from, LARGE, MPI_BYTE, 1 - rank, TAG, in, LARGE, MPI_BYTE, 1 - rank, TAG, MPI_COMM_WORLD,
                            &status));
        else
            OK(MPI_Sendrecv_replace(from, LARGE, MPI_BYTE, 1 - rank, TAG, 1 - rank, TAG, MPI_COMM_WORLD, &status));
        expect_image(round % 4 < 2 ? in : from, LARGE);
    }
}

/* One rank at a time is in a call that the shim does not see, and at last the sender makes no MPI call at all. */
static void absences(void)
{
    enum { RECEIVER_UNSEEN, SENDER_UNSEEN, SENDER_GONE, ABSENCES };
    MPI_Request request;
    for (int round = 0; round < 2 * ABSENCES; round++) {
        int absence = round / 2;
        send_ahead((struct trial){.bytes = LARGE});
        char *from = prepare_delayed(&(struct trial){LARGE, 9, .changed = round % 2}, false);
        OK(rank ? MPI_Irecv(in, LARGE, MPI_BYTE, 0, TAG, MPI_COMM_WORLD, &request)
                : MPI_Isend(from, LARGE, MPI_BYTE, 1, TAG, MPI_COMM_WORLD, &request));
        if (absence == SENDER_GONE || rank == (absence == SENDER_UNSEEN))
            OK(MPI_Wait(&request, MPI_STATUS_IGNORE));
        if (absence == SENDER_GONE)
            (rank ? flag_raise : flag_await)("received");
        else
            meet_unseen();
        OK(MPI_Wait(&request, MPI_STATUS_IGNORE));
        if (rank == 1)
            expect_image(in, LARGE);
    }
}

/* Whatever fails once the work has ended, what went ahead is not delivered, and the next message is right. */
static void failures(void)
{
    static const struct {
        const char *rule;
        bool fatal;
    } cases[] = {{"cuLaunchKernel,cuGraphLaunch", false},
                 {"cuCtxRecordEvent", false},
                 {"cuMemcpyDtoH*", true},
                 {"cuEventQuery", true}};
    for (size_t i = 0; i < LENGTH(cases); i++) {
        struct trial trial = {SMALL, 0, SMALL, .failure = cases[i].rule};
        send_ahead(cases[i].fatal ? (struct trial){.bytes = SMALL} : trial);
        if (!cases[i].fatal)
            continue;
        char *from = new_place();
        prepare(&trial, rank ? NULL : from, in);
        if (rank == 0) {
            EXPECT(send_behind_work(&trial, from) != MPI_SUCCESS);
            continue;
        }
        OK(MPI_Probe(0, TAG, MPI_COMM_WORLD, MPI_STATUS_IGNORE));
        look(&trial);
        EXPECT(MPI_Recv(in, SMALL, MPI_BYTE, 0, TAG, MPI_COMM_WORLD, MPI_STATUS_IGNORE) != MPI_SUCCESS);
        EXPECT_PATTERN(in, SMALL, BACKGROUND);
    }
    send_ahead((struct trial){.bytes = SMALL});
}

/* The arena still has the bytes of the message before, and the work brings the buffer back to those. */
static void lost_upload(void)
{
    struct trial trial = send_ahead((struct trial){.bytes = SMALL});
    char *from = new_place();
    device_fill(rank ? in : from, SMALL + KIB, BACKGROUND);
    OK(MPI_Barrier(MPI_COMM_WORLD));
    if (rank == 0) {
        trial.changed = SMALL;
        trial.early_failure = "cuMemcpyHtoD*";
        OK(send_behind_work(&trial, from));
    } else {
        OK(MPI_Probe(0, TAG, MPI_COMM_WORLD, MPI_STATUS_IGNORE));
        look(&trial);
        receive(&trial, in);
    }
}

int main(int argc, char **argv)
{
    static const struct scene scenes[] = {
        {"untouched", untouched},       {"written", written},       {"receivers", receivers}, {"backs-off", backs_off},
        {"other-stream", other_stream}, {"unsuitable", unsuitable}, {"exchanges", exchanges}, {"absences", absences},
        {"refused", refused},           {"crowded", crowded},       {"from-pool", from_pool}, {"failures", failures},
        {"lost-upload", lost_upload}};
    OK(MPI_Init(&argc, &argv));
    OK(MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN));
    rank = rank_in(MPI_COMM_WORLD);
    device_start(rank);
    out = device_alloc(KIND_DEVICE, ROOM + MIB);
    in = device_alloc(KIND_DEVICE, ROOM);
    image = device_alloc(KIND_PINNED, ROOM);
    scenes_play(scenes, LENGTH(scenes), argv + 1);
    OK(MPI_Finalize());
}
