/*
 * reach SCENE one|both [BYTES]: two ranks exchange device memory that a CUDA-aware MPI may be unable to take. With
 * `one`, rank 1 has ordinary memory. The sizes run from a rendezvous down to an eager message.
 */
#include <pthread.h>

#include "driver/unusual.h"
#include "support/mpi_test.h"

#define SCENES                                                                                                         \
    "ordinary|early|other-device|own-context|own-context-early|own-context-beside-primary|own-context-gone|green|"     \
    "reset|full|imported|capture|capture-in-thread"

enum { BYTES_MAX = 16 << 20 };

static const char *scene;
static int rank;
static CUstream capturing;

static bool scene_is(const char *name)
{
    return strcmp(scene, name) == 0;
}

static CUcontext own_context_start(void)
{
    CUcontext context = NULL;
    OK(cuInit(0));
    OK(cuCtxCreate(&context, 0, 0));
    return context;
}

static long long driver_objects(void)
{
    return device_simulated() ? simcuda_count(SIMCUDA_ALLOCATIONS) + simcuda_count(SIMCUDA_STREAMS) +
                                    simcuda_count(SIMCUDA_EVENTS) + simcuda_count(SIMCUDA_PINNED_BYTES)
                              : 0;
}

/* Until it is passed device memory, the shim must make nothing in a context. */
static void start_mpi(void)
{
    long long before = driver_objects();
    int threads = 0;
    OK(MPI_Init_thread(NULL, NULL, MPI_THREAD_SERIALIZED, &threads));
    EXPECT(threads >= MPI_THREAD_SERIALIZED);
    EXPECT_EQ(size_of(MPI_COMM_WORLD), 2);
    rank = rank_in(MPI_COMM_WORLD);
    OK(MPI_Bcast(&(int){0}, 1, MPI_INT, 0, MPI_COMM_WORLD));
    EXPECT_EQ(driver_objects(), before);
}

static void start(bool both)
{
    CUcontext early = NULL;
    if (scene_is("own-context-early") || scene_is("own-context-gone"))
        early = own_context_start();
    else if (scene_is("early") || scene_is("other-device") || scene_is("reset"))
        early = device_start(0);
    start_mpi();
    EXPECT(both || !early);
    if (!both && rank == 1)
        scene = "ordinary";

    if (scene_is("own-context-gone"))
        OK(cuCtxDestroy(early));
    if (scene_is("reset"))
        OK(cuDevicePrimaryCtxReset(0));
    if (!scene_is("own-context") && !scene_is("own-context-early"))
        device_start(scene_is("other-device"));
    if (scene_is("own-context") || scene_is("own-context-beside-primary"))
        own_context_start();
    if (scene_is("green"))
        green_start();
    if (scene_is("capture") || scene_is("capture-in-thread"))
        OK(cuStreamCreate(&capturing, CU_STREAM_NON_BLOCKING));
}

/* Each rank lends the other an allocation that it does not touch itself. */
static char *borrow(void)
{
    CUipcMemHandle handle;
    CUdeviceptr address = 0;
    OK(cuIpcGetMemHandle(&handle, as_address(device_alloc(KIND_DEVICE, BYTES_MAX))));
    OK(MPI_Sendrecv_replace(&handle, sizeof handle, MPI_BYTE, 1 - rank, 0, 1 - rank, 0, MPI_COMM_WORLD,
                            MPI_STATUS_IGNORE));
    OK(cuIpcOpenMemHandle_v2(&address, handle, CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS));
    return as_pointer(address);
}

/* It leaves room for the streams of this program's own copies. */
static void nearly_fill_gpu(void)
{
    void *room = device_alloc(KIND_DEVICE, 4 << 20);
    for (int turn = 0; turn < 2; turn++) {
        OK(MPI_Barrier(MPI_COMM_WORLD));
        if (turn == rank)
            fill_gpu(1 << 20);
    }
    OK(MPI_Barrier(MPI_COMM_WORLD));
    device_free(KIND_DEVICE, room);
}

struct transfer {
    enum { BY_MESSAGE, BY_REQUEST, BY_BROADCAST, WAYS } way;
    char *data;
    int bytes, sender;
    CUcontext context;
};

static void *move(void *argument)
{
    const struct transfer *t = argument;
    MPI_Request request = MPI_REQUEST_NULL;
    OK(cuCtxSetCurrent(t->context));
    if (t->way == BY_BROADCAST)
        OK(MPI_Bcast(t->data, t->bytes, MPI_BYTE, t->sender, MPI_COMM_WORLD));
    else if (t->way == BY_MESSAGE && rank == t->sender)
        OK(MPI_Send(t->data, t->bytes, MPI_BYTE, 1 - rank, 0, MPI_COMM_WORLD));
    else if (t->way == BY_MESSAGE)
        OK(MPI_Recv(t->data, t->bytes, MPI_BYTE, 1 - rank, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE));
    else if (rank == t->sender)
        OK(MPI_Isend(t->data, t->bytes, MPI_BYTE, 1 - rank, 0, MPI_COMM_WORLD, &request));
    else
        OK(MPI_Irecv(t->data, t->bytes, MPI_BYTE, 1 - rank, 0, MPI_COMM_WORLD, &request));
    OK(MPI_Wait(&request, MPI_STATUS_IGNORE));
    return NULL;
}

static void move_in_scene(struct transfer *transfer)
{
    pthread_t thread;
    CUgraph graph = NULL;
    if (capturing)
        OK(cuStreamBeginCapture(capturing, CU_STREAM_CAPTURE_MODE_GLOBAL));
    if (scene_is("capture-in-thread")) {
        OK(pthread_create(&thread, NULL, move, transfer));
        OK(pthread_join(thread, NULL));
    } else {
        move(transfer);
    }
    if (capturing) {
        OK(cuStreamEndCapture(capturing, &graph));
        OK(cuGraphDestroy(graph));
    }
}

static void exchange(char *data, int bytes)
{
    static unsigned seed;
    struct transfer transfer = {.data = data, .bytes = bytes};
    OK(cuCtxGetCurrent(&transfer.context));
    for (transfer.way = 0; transfer.way < WAYS; transfer.way++) {
        for (transfer.sender = 0; transfer.sender < 2; transfer.sender++) {
            seed++;
            device_fill(data, bytes, rank == transfer.sender ? seed : 0);
            move_in_scene(&transfer);
            size_t wrong = device_mismatch(data, 0, bytes, seed);
            if (wrong < (size_t)bytes)
                fprintf(stderr, "%d bytes from rank %d, way %d: success, but the buffer is %s\n", bytes,
                        transfer.sender, transfer.way,
                        device_mismatch(data, 0, bytes, 0) == (size_t)bytes ? "unchanged" : "wrong");
            EXPECT_EQ(wrong, bytes);
        }
    }
}

int main(int argc, char **argv)
{
    static const int sizes[] = {BYTES_MAX, 1 << 20, 64 << 10, 8};
    EXPECT(argc == 3 || argc == 4);
    EXPECT_ONE_OF(scene = argv[1], SCENES);
    EXPECT_ONE_OF(argv[2], "one|both");
    bool lending = scene_is("imported");
    start(strcmp(argv[2], "both") == 0);
    char *borrowed = lending ? borrow() : NULL;
    char *data = scene_is("imported") ? borrowed : device_alloc(KIND_DEVICE, BYTES_MAX);
    if (scene_is("full"))
        nearly_fill_gpu();
    if (argc == 4)
        exchange(data, atoi(argv[3]));
    for (size_t i = 0; argc == 3 && i < LENGTH(sizes); i++)
        exchange(data, sizes[i]);
    unsigned flags = 0;
    int active = 0;
    OK(cuDevicePrimaryCtxGetState(0, &flags, &active));
    fprintf(stderr, "the primary context is %s\n", active ? "active" : "inactive");
    if (borrowed)
        OK(cuIpcCloseMemHandle(as_address(borrowed)));
    OK(MPI_Barrier(MPI_COMM_WORLD));
    return MPI_Finalize();
}
