/*
 * faults JOURNAL DEPTH FIRST_VICTIM SCENE...
 *
 * On two ranks, plays each scene that matches a shell pattern until it has no new fault to give. The name `start-up`
 * exposes MPI_Init. Prints what the shim still holds after MPI_Finalize, to be compared with a launch that had no
 * fault.
 */
#include <fnmatch.h>

#include "fault/inject.h"
#include "fault/libc_calls.h"
#include "fault/scene.h"
#include "node/shared.h"
#include "support/family.h"

#if MPI_ABI_VERSION > 0
#define ENGINE "standard"
#else
#define ENGINE (ON_OPEN_MPI ? "openmpi" : "mpich")
#endif
#define RANK_VARIABLE (ON_OPEN_MPI ? "OMPI_COMM_WORLD_RANK" : "PMI_RANK")

/* A race can keep a play from a route, so one without a fault does not prove that none is left. */
enum { DRY_PLAYS = 2, HANG_SECONDS = 60, FILLER_TAG = 99, SEEDS_A_PLAY = 4 };

static char **patterns;
static bool exposed, failed;
static int raised;

static void count_comm_error(MPI_Comm *comm, int *code, ...)
{
    (void)comm, (void)code;
    raised++;
}

static void count_window_error(MPI_Win *window, int *code, ...)
{
    (void)window, (void)code;
    raised++;
}

static void count_file_error(MPI_File *file, int *code, ...)
{
    (void)file, (void)code;
    raised++;
}

void scene_watch_window(MPI_Win window)
{
    MPI_Errhandler handler;
    OK(MPI_Win_create_errhandler(count_window_error, &handler));
    OK(MPI_Win_set_errhandler(window, handler));
    OK(MPI_Errhandler_free(&handler));
}

void scene_watch_file(MPI_File file)
{
    MPI_Errhandler handler;
    OK(MPI_File_create_errhandler(count_file_error, &handler));
    OK(MPI_File_set_errhandler(file, handler));
    OK(MPI_Errhandler_free(&handler));
}

void scene_expose(void)
{
    EXPECT_EQ(raised + libc_tally.failure_messages, 0);
    if (exposed)
        inject_resume();
}

static bool conclude(bool succeeded)
{
    raised = libc_tally.failure_messages = 0;
    failed |= !succeeded;
    return succeeded;
}

bool scene_judge(int rc)
{
    inject_pause();
    EXPECT_EQ(raised, rc != MPI_SUCCESS);
    EXPECT_EQ(libc_tally.failure_messages, rc != MPI_SUCCESS);
    return conclude(rc == MPI_SUCCESS);
}

bool scene_judge_driver(CUresult result)
{
    inject_pause();
    EXPECT(libc_tally.failure_messages <= (result != CUDA_SUCCESS));
    return conclude(result == CUDA_SUCCESS);
}

static bool on_either_rank(bool own)
{
    int either = own;
    OK(MPI_Allreduce(MPI_IN_PLACE, &either, 1, MPI_INT, MPI_LOR, MPI_COMM_WORLD));
    return either;
}

bool scene_any_failed(void)
{
    return on_either_rank(failed);
}

static bool is_wanted(const char *name)
{
    for (char **pattern = patterns; *pattern; pattern++)
        if (fnmatch(*pattern, name, FNM_EXTMATCH) == 0)
            return true;
    return false;
}

/* Returns whether a fault was injected. Nothing may fail without one. */
static bool play(struct stage *stage, bool with_fault, bool lasting)
{
    alarm(HANG_SECONDS);
    inject_begin_run(stage->scene->name, lasting);
    stage->seed += SEEDS_A_PLAY;
    exposed = with_fault && stage->victim;
    failed = false;
    stage->scene->play(stage);
    bool fired = on_either_rank(inject_fired());
    if (failed && !fired)
        expect_fail(stage->scene->name, 0, libc_tally.latest_message);
    return fired;
}

static bool play_afresh(struct stage *stage, bool lasting)
{
    if (stage->scene->flags & NEW_CONTEXT) {
        CUdevice device;
        OK(cuCtxGetDevice(&device));
        OK(cuDevicePrimaryCtxReset(device));
        device_start(stage->rank);
    }
    stage_open(stage);
    if (!(stage->scene->flags & NEW_BUFFERS))
        play(stage, false, false);
    bool fired = play(stage, true, lasting);
    play(stage, false, false);
    stage_close(stage);
    return fired;
}

/* The send completes before its receive only if it gets every slot, which shows that none has been lost. */
static void *fill_slots(const struct stage *stage, MPI_Request *request)
{
    void *filler = device_alloc(KIND_POOL, SLOT_ARENA);
    *request = MPI_REQUEST_NULL;
    if (stage->rank == 0) {
        struct gate gate; /* keeps the message out of the arena */
        CUstream stream;
        OK(cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING));
        gate_close(&gate, stream);
        OK(MPI_Isend(filler, SLOT_ARENA, MPI_BYTE, 1, FILLER_TAG, stage->comm, request));
        gate_open(&gate);
        OK(cuStreamSynchronize(stream));
        OK(cuStreamDestroy(stream));
    }
    OK(MPI_Barrier(stage->comm));
    alarm(HANG_SECONDS);
    OK(MPI_Wait(request, MPI_STATUS_IGNORE));
    OK(MPI_Barrier(stage->comm));
    return filler;
}

static void free_slots(const struct stage *stage, void *filler)
{
    if (stage->rank == 1)
        OK(MPI_Recv(filler, SLOT_ARENA, MPI_BYTE, 0, FILLER_TAG, stage->comm, MPI_STATUS_IGNORE));
    OK(MPI_Barrier(stage->comm));
    device_free(KIND_POOL, filler);
}

static void sweep(struct stage *stage, int first_victim)
{
    MPI_Request request;
    void *filler = stage->scene->flags & NO_SLOTS ? fill_slots(stage, &request) : NULL;
    for (int round = 0; round < (stage->scene->flags & NO_LASTING ? 2 : 4); round++) {
        stage->victim = stage->rank == (first_victim + round) % 2;
        for (int dry = 0; dry < DRY_PLAYS;)
            dry = play_afresh(stage, round >= 2) ? 0 : dry + 1;
    }
    if (filler)
        free_slots(stage, filler);
}

static void fill_spare_fences(const struct stage *stage, char *buffer)
{
    MPI_Request idlers[16];
    for (size_t i = 0; i < LENGTH(idlers); i++)
        OK(MPI_Irecv(buffer + i, 1, MPI_BYTE, stage->peer, FILLER_TAG, stage->comm, &idlers[i]));
    for (size_t i = 0; i < LENGTH(idlers); i++)
        OK(MPI_Cancel(&idlers[i]));
    OK(MPI_Waitall(LENGTH(idlers), idlers, MPI_STATUSES_IGNORE));
}

/* A peer's messages need neither the kernel nor its doorbell if they all come through slots. */
static void load_copies_kernel(const struct stage *stage, char *buffer)
{
    OK(MPI_Sendrecv(buffer, KIB, MPI_BYTE, stage->rank, FILLER_TAG, buffer + KIB, KIB, MPI_BYTE, stage->rank,
                    FILLER_TAG, stage->comm, MPI_STATUS_IGNORE));
}

/* That takes a receive that waits. The sender's delay starts at the receiver's word, however long that was kept away.
 */
static void load_waiter(const struct stage *stage, char *buffer)
{
    for (int turn = 0; turn < 16; turn++) {
        if (stage->rank == turn % 2) {
            OK(MPI_Recv(&(char){0}, 1, MPI_BYTE, stage->peer, FILLER_TAG, stage->comm, MPI_STATUS_IGNORE));
            device_sleep(as_pointer(2));
            OK(MPI_Send(buffer, KIB, MPI_BYTE, stage->peer, FILLER_TAG, stage->comm));
        } else {
            OK(MPI_Send("", 1, MPI_BYTE, stage->peer, FILLER_TAG, stage->comm));
            OK(MPI_Recv(buffer, KIB, MPI_BYTE, stage->peer, FILLER_TAG, stage->comm, MPI_STATUS_IGNORE));
        }
    }
}

/* What the shim keeps for a context depends on the timing of the scenes, and would pass for a leak. */
static void fill_caches(const struct stage *stage)
{
    char *buffer = device_alloc(KIND_DEVICE, 2 * KIB);
    fill_spare_fences(stage, buffer);
    OK(MPI_Barrier(stage->comm));
    OK(cuCtxSynchronize());
    load_copies_kernel(stage, buffer);
    load_waiter(stage, buffer);
    device_free(KIND_DEVICE, buffer);
}

static void start(int rank, bool victim)
{
    /* Rank 0 is to make the shared memory, and rank 1 to find it. */
    if (rank == 1 && is_wanted("start-up"))
        device_sleep(as_pointer(100));
    inject_begin_run("start-up", false);
    if (victim && is_wanted("start-up"))
        inject_resume();
    OK(MPI_Init(NULL, NULL));
    inject_pause();

    MPI_Errhandler handler;
    OK(MPI_Comm_create_errhandler(count_comm_error, &handler));
    OK(MPI_Comm_set_errhandler(MPI_COMM_WORLD, handler));
    OK(MPI_Errhandler_free(&handler));
    device_start(rank);
}

static void finish(int rank)
{
    OK(MPI_Finalize());
    EXPECT_EQ(libc_tally.failure_messages, 0);
    /* The hooks keep a socket for each kind of message that they have given. */
    EXPECT(libc_tally.descriptors == 0 || is_wanted("hooks"));
    EXPECT_EQ(simcuda_count(SIMCUDA_STALE_HANDLES), 0);
    EXPECT(simcuda_count(SIMCUDA_MAPPINGS) <= inject_releases_refused());
    /* A launch that has recurred keeps its argument with its graph. */
    long long graphs = simcuda_calls("cuGraphUpload") - simcuda_calls("cuGraphExecDestroy");
    /* What the driver refuses to unregister has to stay mapped. */
    printf("left %d %lld %ld %lld\n", rank, libc_tally.blocks - graphs,
           inject_unregistrations_refused() ? 0 : libc_tally.mapped_pages,
           simcuda_count(SIMCUDA_REGISTRATIONS) - inject_unregistrations_refused());
}

int main(int argc, char **argv)
{
    const char *rank_text = getenv(RANK_VARIABLE);
    EXPECT(argc > 4 && rank_text && device_simulated());
    int rank = (int)strtol(rank_text, NULL, 10), first_victim = (int)strtol(argv[3], NULL, 10);
    char journal[4096];
    snprintf(journal, sizeof journal, "%s.%d", argv[1], rank);
    patterns = argv + 4;
    inject_start(journal, (int)strtol(argv[2], NULL, 10));
    imports_redirect(ENGINE, libc_stand_ins);
    alarm(HANG_SECONDS);
    start(rank, rank == first_victim);

    struct stage stage = {.rank = rank, .peer = 1 - rank, .seed = 1};
    const struct scene *lists[] = {message_scenes, group_scenes};
    OK(MPI_Comm_dup(MPI_COMM_WORLD, &stage.comm));
    bool played = is_wanted("start-up");
    for (size_t i = 0; i < LENGTH(lists); i++)
        for (stage.scene = lists[i]; stage.scene->name; stage.scene++)
            if (is_wanted(stage.scene->name)) {
                sweep(&stage, first_victim);
                played = true;
            }
    EXPECT(played);
    fill_caches(&stage);
    OK(MPI_Comm_free(&stage.comm));
    finish(rank);
    return 0;
}
