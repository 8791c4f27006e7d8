/* Scenes of collectives, communicators, files, windows and the driver hooks. */
#include "fault/scene.h"

enum collective { ALLREDUCE, IALLREDUCE, ALLTOALL, ALLGATHERV };

/* Leaves the peer's data at the start of `in`, except in a reduction. */
static int start_collective(const struct stage *s, MPI_Request *request)
{
    int counts[] = {1, 1}, places[] = {s->rank == 0, s->rank == 1}, words = s->scene->bytes / (int)sizeof(unsigned);
    MPI_Datatype types[] = {s->type, s->type};
    *request = MPI_REQUEST_NULL;
    switch (s->scene->variant) {
    case ALLREDUCE:
        return MPI_Allreduce(s->out, s->in, words, MPI_UNSIGNED, MPI_BXOR, s->comm);
    case IALLREDUCE:
        return MPI_Iallreduce(s->out, s->in, words, MPI_UNSIGNED, MPI_BXOR, s->comm, request);
    case ALLGATHERV:
        return MPI_Allgatherv(s->out, 1, s->type, s->in, counts, places, s->type, s->comm);
    default:
        places[s->rank] = (int)s->span + GUARD / 2;
        return MPI_Alltoallw(s->out, counts, (int[]){0, 0}, types, s->in, counts, places, types, s->comm);
    }
}

static bool peer_gave(const struct stage *s, unsigned seed, unsigned own_seed)
{
    bool reduced = s->scene->variant == ALLREDUCE || s->scene->variant == IALLREDUCE;
    char *found = device_read(s->in, s->span), *own = device_alloc(KIND_PAGEABLE, s->span);
    pattern_write(own, 0, s->span, own_seed);
    for (size_t i = 0; reduced && i < s->span; i++)
        found[i] = (char)(found[i] ^ own[i]);

    /* The rank's own block may lie where the guard would be. */
    struct stage copy = *s;
    copy.out = own;
    copy.in = device_alloc(KIND_PAGEABLE, s->span + GUARD);
    stage_fill(&copy, 0);
    memcpy(copy.in, found, s->span);
    bool same = stage_holds(&copy, seed);
    free(copy.in);
    free(own);
    free(found);
    return same;
}

static bool try_collective(const struct stage *s, unsigned seed)
{
    MPI_Request request;
    stage_fill(s, seed);
    return TRY(start_collective(s, &request)) && TRY(MPI_Wait(&request, MPI_STATUS_IGNORE));
}

/*
 * The victim cannot tell whether a failed call took part, so it always makes a second, with other data. Its peer
 * repeats the call until it sees that data.
 */
static void collective(const struct stage *s)
{
    unsigned first = s->seed, second = s->seed + 1, steady = s->seed + 2;
    MPI_Request request;
    if (s->victim) {
        EXPECT(!try_collective(s, first) || peer_gave(s, steady, first));
    } else if (try_collective(s, steady)) {
        if (peer_gave(s, second, steady)) {
            EXPECT(scene_any_failed());
            return;
        }
        EXPECT(peer_gave(s, first, steady));
    }
    stage_fill(s, s->victim ? second : steady);
    OK(start_collective(s, &request));
    OK(MPI_Wait(&request, MPI_STATUS_IGNORE));
    EXPECT(s->victim ? peer_gave(s, steady, second) : peer_gave(s, second, steady));
    scene_any_failed();
}

static void new_communicator(const struct stage *s)
{
    MPI_Comm comm = MPI_COMM_NULL;
    stage_fill(s, s->seed + (unsigned)s->rank);
    TRY(MPI_Comm_split(s->comm, 0, s->rank, &comm));
    if (!scene_any_failed()) {
        OK(MPI_Sendrecv(s->out, 1, s->type, s->peer, 0, s->in, 1, s->type, s->peer, 0, comm, MPI_STATUS_IGNORE));
        EXPECT(stage_holds(s, s->seed + (unsigned)s->peer));
    }
    EXPECT(TRY(MPI_Comm_free(&comm)));
}

static void pack(const struct stage *s)
{
    char *packed = device_alloc(KIND_DEVICE, (size_t)s->scene->bytes);
    stage_fill(s, s->seed);
    if (TRY(MPI_Pack(s->out, 1, s->type, packed, s->scene->bytes, &(int){0}, s->comm)) &&
        TRY(MPI_Unpack(packed, s->scene->bytes, &(int){0}, s->in, 1, s->type, s->comm)))
        EXPECT(stage_holds(s, s->seed));
    device_free(KIND_DEVICE, packed);
}

static void file(const struct stage *s)
{
    MPI_File handle;
    MPI_Request request;
    MPI_Offset place = (MPI_Offset)s->rank * s->scene->bytes;
    OK(MPI_File_open(s->comm, "scene.dat", MPI_MODE_CREATE | MPI_MODE_RDWR, MPI_INFO_NULL, &handle));
    scene_watch_file(handle);
    stage_fill(s, s->seed);
    if (TRY(MPI_File_write_at_all(handle, place, s->out, 1, s->type, MPI_STATUS_IGNORE)) &&
        TRY(MPI_File_iread_at(handle, place, s->in, 1, s->type, &request)) &&
        TRY(MPI_Wait(&request, MPI_STATUS_IGNORE)))
        EXPECT(stage_holds(s, s->seed));
    OK(MPI_File_close(&handle));
}

/* Either puts `out` into the peer's `in`, or gets the peer's `out` into `in`. */
static void window(const struct stage *s)
{
    bool puts = s->scene->variant;
    MPI_Win handle = MPI_WIN_NULL;
    stage_fill(s, s->seed + (unsigned)s->rank);
    TRY(MPI_Win_create(puts ? s->in : s->out, (MPI_Aint)s->span, 1, MPI_INFO_NULL, s->comm, &handle));
    scene_watch_window(handle);
    if (!scene_any_failed()) {
        TRY(MPI_Win_fence(0, handle));
        TRY(puts ? MPI_Put(s->out, 1, s->type, s->peer, 0, 1, s->type, handle)
                 : MPI_Get(s->in, 1, s->type, s->peer, 0, 1, s->type, handle));
        TRY(MPI_Win_fence(0, handle));
        EXPECT(scene_any_failed() || stage_holds(s, s->seed + (unsigned)s->peer));
    }
    TRY(MPI_Win_free(&handle));
    EXPECT(handle == MPI_WIN_NULL);
}

/* Rank 0 accumulates into rank 1's `in` under a lock, and fetches that into its own. */
static void atomics(const struct stage *s)
{
    MPI_Win handle = MPI_WIN_NULL;
    MPI_Aint place = 0;
    stage_fill(s, s->seed);
    if (s->scene->variant) {
        TRY(MPI_Win_create_dynamic(MPI_INFO_NULL, s->comm, &handle));
        OK(MPI_Get_address(s->in, &place));
    } else {
        TRY(MPI_Win_create(s->in, (MPI_Aint)s->span, 1, MPI_INFO_NULL, s->comm, &handle));
    }
    scene_watch_window(handle);
    bool attached = s->scene->variant && TRY(MPI_Win_attach(handle, s->in, (MPI_Aint)s->span));
    OK(MPI_Bcast(&place, 1, MPI_AINT, 1, s->comm));
    if (!scene_any_failed() && s->rank == 0) {
        TRY(MPI_Win_lock(MPI_LOCK_SHARED, 1, 0, handle));
        TRY(MPI_Accumulate(s->out, 1, s->type, 1, place, 1, s->type, MPI_REPLACE, handle));
        TRY(MPI_Accumulate(s->out, 1, s->type, 1, place, 1, s->type, MPI_BAND, handle));
        TRY(MPI_Get_accumulate(s->out, 1, s->type, s->in, 1, s->type, 1, place, 1, s->type, MPI_BOR, handle));
        TRY(MPI_Win_unlock(1, handle));
    }
    TRY(MPI_Barrier(s->comm));
    TRY(MPI_Win_fence(MPI_MODE_NOSUCCEED, handle));
    EXPECT(scene_any_failed() || stage_holds(s, s->seed));
    EXPECT(!attached || TRY(MPI_Win_detach(handle, s->in)));
    TRY(MPI_Win_free(&handle));
}

/* Opens the handle twice, which takes the hooks' help if it is the process's own or the driver is old. */
static void read_through(const struct stage *s, CUipcMemHandle handle, unsigned seed)
{
    CUdeviceptr mapped[2];
    int opened = 0;
    while (opened < 2 && TRY_DRIVER(cuIpcOpenMemHandle(&mapped[opened], handle, CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS)))
        opened++;
    while (opened-- > 0) {
        EXPECT_PATTERN(as_pointer(mapped[opened]), s->span, seed);
        if (!TRY_DRIVER(cuIpcCloseMemHandle(mapped[opened])))
            OK(cuIpcCloseMemHandle(mapped[opened]));
    }
}

static void hooks(const struct stage *s)
{
    CUipcMemHandle handles[2];
    stage_fill(s, s->seed + (unsigned)s->rank);
    if (!TRY_DRIVER(cuIpcGetMemHandle(&handles[s->rank], as_address(s->out))))
        OK(cuIpcGetMemHandle(&handles[s->rank], as_address(s->out)));
    OK(MPI_Allgather(MPI_IN_PLACE, 0, MPI_BYTE, handles, sizeof *handles, MPI_BYTE, s->comm));
    for (int rank = 0; rank < 2; rank++)
        read_through(s, handles[rank], s->seed + (unsigned)rank);

    void *host = device_alloc(KIND_PAGEABLE, s->span);
    if (TRY_DRIVER(cuMemHostRegister(host, s->span, 0)) && !TRY_DRIVER(cuMemHostUnregister(host)))
        OK(cuMemHostUnregister(host));
    free(host);
}

const struct scene group_scenes[] = {
    {"allreduce", collective, ALLREDUCE, 1 * KIB, {KIND_DEVICE, KIND_DEVICE}, DENSE, 0},
    {"iallreduce", collective, IALLREDUCE, 1 * KIB, {KIND_DEVICE, KIND_DEVICE}, DENSE, 0},
    {"allgatherv", collective, ALLGATHERV, 1 * KIB, {KIND_DEVICE, KIND_DEVICE}, STRIDED, NEW_BUFFERS},
    {"alltoallw", collective, ALLTOALL, 1 * KIB, {KIND_DEVICE, KIND_DEVICE}, IRREGULAR, 0},
    {"large-iallreduce", collective, IALLREDUCE, 256 * KIB, {KIND_DEVICE, KIND_POOL}, DENSE, NEW_BUFFERS},
    {"large-allgatherv", collective, ALLGATHERV, 260 * KIB, {KIND_DEVICE, KIND_POOL}, DENSE, NEW_BUFFERS},
    {"reset-allreduce",
     collective,
     ALLREDUCE,
     256 * KIB,
     {KIND_DEVICE, KIND_POOL},
     DENSE,
     NEW_BUFFERS | NEW_CONTEXT | NO_LASTING},
    {"communicator", new_communicator, 0, 1 * KIB, {KIND_DEVICE, KIND_DEVICE}, DENSE, 0},
    {"pack", pack, 0, 8 * KIB, {KIND_DEVICE, KIND_MANAGED}, IRREGULAR, NEW_BUFFERS},
    {"file", file, 0, 1 * KIB, {KIND_DEVICE, KIND_DEVICE}, STRIDED, NEW_BUFFERS},
    {"put", window, true, 8 * KIB, {KIND_DEVICE, KIND_DEVICE}, STRIDED, NEW_BUFFERS},
    {"put-separate", window, true, 8 * KIB, {KIND_DEVICE, KIND_POOL}, STRIDED, NEW_BUFFERS},
    {"get", window, false, 1 * KIB, {KIND_DEVICE, KIND_DEVICE}, DENSE, NEW_BUFFERS},
    {"accumulate", atomics, false, 1 * KIB, {KIND_DEVICE, KIND_DEVICE}, DENSE, NEW_BUFFERS},
    {"attach", atomics, true, 1 * KIB, {KIND_DEVICE, KIND_DEVICE}, STRIDED, NEW_BUFFERS},
    {"attach-relayed", atomics, true, 1 * KIB, {KIND_DEVICE, KIND_POOL}, STRIDED, NEW_BUFFERS},
    {"hooks", hooks, 0, 8 * KIB, {KIND_DEVICE, KIND_DEVICE}, DENSE, NEW_BUFFERS},
    {0},
};
