/*
 * series SCENE...: rank 0 starts large sends to rank 1 in a row, behind default-stream work. That work lasts until the
 * receiver has looked for the last of them, so if it finds that, all have gone ahead. Further ranks only stand by.
 */
#include "base/clock.h"
#include "support/device.h"
#include "support/flag.h"
#include "support/mpi_test.h"
#include "support/scenes.h"

enum { MIB = 1 << 20, SENDS = 3, STRIDE = 6 * MIB, SPAN = SENDS * STRIDE, TRIES_MAX = 40, LOOK_MILLISECONDS = 100 };

static const int sizes[SENDS] = {MIB / 2, 5 * MIB + 1, MIB / 2 + 3};

/* What the sender does after its sends. From THEN_BARRIERS on, it then stays outside the MPI until they are received.
 */
enum sequel { THEN_WAIT, THEN_FREE, THEN_LATER_WORK, THEN_BARRIERS, THEN_UNSEEN, THEN_TESTS, SEQUELS };

struct trial {
    int sends;
    int changed; /* the send, counted from 1, of which the work writes a byte */
    bool persistent;
    enum sequel sequel;
    long long copied; /* a result, on the simulated driver */
};

static int rank;
static char *out, *from, *in, *image; /* the last is pinned, and has what the messages must be */

/* Nothing is known of these buffers yet. */
static void move_on(void)
{
    static size_t places;
    from = out + ++places * 4;
    EXPECT(from < out + MIB);
}

static void start_sends(const struct trial *trial, MPI_Request *requests)
{
    for (int i = 0; i < trial->sends; i++) {
        OK((trial->persistent ? MPI_Send_init : MPI_Isend)(from + i * STRIDE, sizes[i], MPI_BYTE, 1, i, MPI_COMM_WORLD,
                                                           &requests[i]));
        if (trial->persistent)
            OK(MPI_Start(&requests[i]));
    }
}

/* These are more than enough to deliver host data whose receive has been posted. */
static void drive_mpi(enum sequel sequel)
{
    MPI_Request request;
    for (int call = 0; call < 20 && sequel >= THEN_BARRIERS; call++) {
        if (sequel == THEN_UNSEEN)
            meet_unseen();
        else
            OK(sequel == THEN_TESTS ? MPI_Ibarrier(MPI_COMM_WORLD, &request) : MPI_Barrier(MPI_COMM_WORLD));
        for (int done = sequel != THEN_TESTS; !done;)
            OK(MPI_Test(&request, &done, MPI_STATUS_IGNORE));
    }
}

static void await_look(void *unused)
{
    (void)unused;
    flag_await("looked");
    usleep(30000);
}

static void send_all(struct trial *trial, size_t written)
{
    static struct gate gate;
    MPI_Request requests[SENDS];
    trial->copied = device_simulated() ? -simcuda_count(SIMCUDA_COPIED_BYTES) : 0;
    OK(cuLaunchHostFunc(NULL, await_look, NULL));
    if (trial->changed)
        OK(cuMemcpyAsync(as_address(from + written), as_address(image + written), 1, NULL));
    start_sends(trial, requests);
    if (trial->sequel == THEN_LATER_WORK)
        gate_close(&gate, NULL);
    drive_mpi(trial->sequel);
    if (trial->sequel >= THEN_BARRIERS)
        flag_await("received");
    for (int i = 0; i < trial->sends && trial->sequel == THEN_FREE; i++)
        OK(MPI_Request_free(&requests[i]));
    OK(MPI_Waitall(trial->sends, requests, MPI_STATUSES_IGNORE));
    for (int i = 0; i < trial->sends && trial->persistent; i++)
        OK(MPI_Request_free(&requests[i]));
    gate_open(&gate);
    OK(cuCtxSynchronize());
    trial->copied += device_simulated() ? simcuda_count(SIMCUDA_COPIED_BYTES) : 0;
}

static bool receive_all(const struct trial *trial)
{
    MPI_Request requests[SENDS];
    int found = 0;
    for (uint64_t end = clock_now() + LOOK_MILLISECONDS * MILLISECOND; !found && clock_now() < end;)
        OK(MPI_Iprobe(0, trial->sends - 1, MPI_COMM_WORLD, &found, MPI_STATUS_IGNORE));
    for (int i = 0; i < trial->sends; i++)
        OK(MPI_Irecv(in + i * STRIDE, sizes[i], MPI_BYTE, 0, i, MPI_COMM_WORLD, &requests[i]));
    flag_raise("looked");
    drive_mpi(trial->sequel);
    OK(MPI_Waitall(trial->sends, requests, MPI_STATUSES_IGNORE));
    if (trial->sequel >= THEN_BARRIERS)
        flag_raise("received");
    for (int i = 0; i < trial->sends; i++) {
        char *data = device_read(in + i * STRIDE, (size_t)sizes[i]);
        OK(memcmp(data, image + i * STRIDE, (size_t)sizes[i]));
        free(data);
    }
    return found;
}

/* All ranks learn whether every send went ahead. */
static bool goes_ahead(struct trial *trial)
{
    static unsigned seed;
    size_t written = trial->changed ? (size_t)(trial->changed - 1) * STRIDE + 9 : 0;
    int ahead = 0;
    seed++;
    for (int i = 0; i < trial->sends; i++) {
        pattern_write(image + i * STRIDE, 0, (size_t)sizes[i], SENDS * seed + (unsigned)i);
        if (rank == 0)
            device_copy(from + i * STRIDE, image + i * STRIDE, (size_t)sizes[i]);
    }
    if (trial->changed)
        image[written] = (char)~image[written];
    OK(MPI_Barrier(MPI_COMM_WORLD));
    if (rank == 0)
        send_all(trial, written);
    else if (rank == 1)
        ahead = receive_all(trial);
    else
        drive_mpi(trial->sequel);
    OK(MPI_Bcast(&ahead, 1, MPI_INT, 1, MPI_COMM_WORLD));
    return ahead;
}

/* With no work ahead of it. */
static void pass_series(void)
{
    MPI_Request requests[SENDS];
    if (rank == 0)
        start_sends(&(struct trial){.sends = SENDS}, requests);
    for (int i = 0; i < SENDS && rank == 1; i++)
        OK(MPI_Irecv(in + i * STRIDE, sizes[i], MPI_BYTE, 0, i, MPI_COMM_WORLD, &requests[i]));
    OK(MPI_Waitall(rank < 2 ? SENDS : 0, requests, MPI_STATUSES_IGNORE));
}

/* Shows the shim the whole series, on new buffers. */
static void rehearse(void)
{
    move_on();
    pass_series();
}

/* The first few find no landing, and on a busy machine the receiver may look too soon. */
static struct trial send_ahead(struct trial trial)
{
    for (int tries = 0; rehearse(), !goes_ahead(&trial); tries++)
        EXPECT(tries < TRIES_MAX);
    return trial;
}

/* Work that is launched after the last send does not make the others go twice. */
static void whole(void)
{
    for (int changed = 0; changed <= SENDS; changed++)
        send_ahead((struct trial){SENDS, changed, .persistent = changed % 2});
    for (int tries = 0, once = 0; !once; tries++) {
        struct trial trial = send_ahead((struct trial){SENDS, .sequel = THEN_LATER_WORK});
        once = trial.copied <= 2LL * (sizes[0] + sizes[1] + sizes[2]) + 1024;
        OK(MPI_Bcast(&once, 1, MPI_INT, 0, MPI_COMM_WORLD));
        EXPECT(tries < TRIES_MAX);
    }
}

/* The sends that the shim expects do not come. */
static void cut_short(void)
{
    send_ahead((struct trial){.sends = SENDS});
    for (enum sequel sequel = 0; sequel < SEQUELS; sequel++)
        for (int changed = 0; changed < 2; changed++)
            send_ahead((struct trial){sequel < THEN_BARRIERS ? SENDS - 1 : 1, changed, .sequel = sequel});
}

/* Whether a single send was finished by the time that it returned. */
static void expect_nothing_left(void)
{
    MPI_Request request = MPI_REQUEST_NULL;
    if (rank == 0) {
        device_delay(NULL, 30);
        OK(MPI_Isend(from, sizes[0], MPI_BYTE, 1, 0, MPI_COMM_WORLD, &request));
        OK(cuStreamQuery(NULL));
    } else if (rank == 1) {
        OK(MPI_Irecv(in, sizes[0], MPI_BYTE, 0, 0, MPI_COMM_WORLD, &request));
    }
    OK(MPI_Wait(&request, MPI_STATUS_IGNORE));
}

/* A send that no other is known to follow leaves nothing that a Test would have to wait for. */
static void unforeseen(void)
{
    send_ahead((struct trial){.sends = 1});
    expect_nothing_left();
    for (int round = 0; round < 2; round++) {
        pass_series();
        expect_nothing_left();
    }
    move_on();
    expect_nothing_left();
}

/* For where the receiver could get host data while its sender is outside the MPI. */
static void self_contained(void)
{
    send_ahead((struct trial){.sends = 1});
    rehearse();
    expect_nothing_left();
}

int main(int argc, char **argv)
{
    static const struct scene scenes[] = {
        {"whole", whole}, {"cut-short", cut_short}, {"unforeseen", unforeseen}, {"self-contained", self_contained}};
    OK(MPI_Init(&argc, &argv));
    rank = rank_in(MPI_COMM_WORLD);
    device_start(rank);
    out = device_alloc(KIND_DEVICE, SPAN + MIB);
    in = device_alloc(KIND_DEVICE, SPAN);
    image = device_alloc(KIND_PINNED, SPAN);
    /* A neighbour has to show which GPU it uses. */
    OK(MPI_Sendrecv(out, 1, MPI_BYTE, 0, 0, in, 1, MPI_BYTE, 0, 0, MPI_COMM_SELF, MPI_STATUS_IGNORE));
    scenes_play(scenes, LENGTH(scenes), argv + 1);
    OK(MPI_Finalize());
}
