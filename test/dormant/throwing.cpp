// C++ error handlers in ranks that have passed device memory.
#include <mpi.h>

#include <cstdio>
#include <initializer_list>
#include <thread>

extern "C" {
int cuInit(unsigned flags);
int cuDevicePrimaryCtxRetain(void **context, int device);
int cuCtxSetCurrent(void *context);
int cuMemAlloc_v2(void **address, size_t bytes);
}

#define EXPECT(condition) expect(condition, __LINE__)

static int peer, handled;
static void *device;

static void expect(bool holds, int line)
{
    if (holds)
        return;
    std::fprintf(stderr, "throwing.cpp:%d: failed\n", line);
    MPI_Abort(MPI_COMM_WORLD, 1);
}

static void throw_code(MPI_Comm *, int *code, ...)
{
    throw *code;
}

static void swap_device_word()
{
    EXPECT(MPI_Sendrecv_replace(device, 1, MPI_INT, peer, 9, peer, 9, MPI_COMM_WORLD, MPI_STATUS_IGNORE) == 0);
}

// Each buffer gets a message that is too long for it. Another thread then needs the engine.
static void catch_truncations()
{
    int words[4] = {0};
    for (void *buffer : {(void *)words, device}) {
        for (bool blocking : {true, false}) {
            int error_class = MPI_SUCCESS;
            MPI_Request request;
            MPI_Send(words, 4, MPI_INT, peer, 0, MPI_COMM_WORLD);
            try {
                if (blocking)
                    MPI_Recv(buffer, 1, MPI_INT, peer, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
                else if (MPI_Irecv(buffer, 1, MPI_INT, peer, 0, MPI_COMM_WORLD, &request) == MPI_SUCCESS)
                    MPI_Wait(&request, MPI_STATUS_IGNORE);
            } catch (int code) {
                MPI_Error_class(code, &error_class);
            }
            EXPECT(error_class == MPI_ERR_TRUNCATE);
            std::thread(swap_device_word).join();
        }
    }
}

// MPI 3 removed these bindings, but MPICH still has them, and builds them on the C ones.
#ifdef MPICH
static void count_error(MPI::Comm &comm, int *, ...)
{
    handled += comm.Get_size();
}

static void use_old_bindings()
{
    MPI::COMM_WORLD.Set_errhandler(MPI::Comm::Create_errhandler(count_error));
    MPI_Send(&peer, -1, MPI_INT, peer, 0, MPI_COMM_WORLD);
    EXPECT(handled == 2);
}
#endif

int main()
{
    int provided, rank;
    void *context;
    MPI_Errhandler handler;
    MPI_Init_thread(nullptr, nullptr, MPI_THREAD_MULTIPLE, &provided);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    peer = 1 - rank;
    EXPECT(!cuInit(0) && !cuDevicePrimaryCtxRetain(&context, 0) && !cuCtxSetCurrent(context));
    EXPECT(!cuMemAlloc_v2(&device, 64));
    swap_device_word();

    MPI_Comm_create_errhandler(throw_code, &handler);
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, handler);
    MPI_Errhandler_free(&handler);
    catch_truncations();
#ifdef MPICH
    use_old_bindings();
#endif
    return MPI_Finalize();
}
