/* Later default-stream work does not delay data that comes from a window or a file, or into a window. */
#include "core/overlap.h"

static void finish_beside_work(const struct exchange *exchange, int round, MPI_Request *request)
{
    hold(default_stream(round));
    finish(round ? TEST : WAIT, 1, request);
    exchange_check(exchange);
    release();
}

/*
 * Even on host memory, Open MPI 5's btl/sm crashes if a fragment of a transfer comes back after its window was freed.
 * By the barrier the peer has returned them all, and each probe takes in some.
 */
static void free_window(MPI_Win *window)
{
    enum { PROBES = 1000 };
    if (ON_OPEN_MPI >= 500) {
        OK(MPI_Barrier(WORLD));
        for (int i = 0; i < PROBES; i++)
            OK(MPI_Iprobe(MPI_ANY_SOURCE, MPI_ANY_TAG, MPI_COMM_SELF, &(int){0}, MPI_STATUS_IGNORE));
    }
    OK(MPI_Win_free(window));
}

static void get_round(struct exchange *exchange, int round)
{
    MPI_Win window;
    MPI_Request request;
    exchange_fill(exchange);
    OK(MPI_Win_create(exchange->pattern, (MPI_Aint)exchange->sample->extent, 1, MPI_INFO_NULL, WORLD, &window));
    OK(MPI_Win_lock_all(MPI_MODE_NOCHECK, window));
    OK(MPI_Barrier(WORLD));
    OK(MPI_Rget(exchange->in, exchange->count, exchange->type, exchange->peer, 0, exchange->count, exchange->type,
                window, &request));
    finish_beside_work(exchange, round, &request);
    OK(MPI_Win_unlock_all(window));
    free_window(&window);
}

/* Even on host memory, MPICH 4.0 completes an MPI_Rget of a datatype with gaps before its data is there. */
static void remote_reads(void)
{
    for (int i = 0; i < TO_HOST; i++)
        if (samples[i].layout == CONTIGUOUS)
            play(&samples[i], 2, get_round);
}

static void exposure_round(struct exchange *exchange, int round)
{
    MPI_Win window;
    MPI_Group world, peer;
    OK(MPI_Comm_group(WORLD, &world));
    OK(MPI_Group_incl(world, 1, &exchange->peer, &peer));
    exchange_fill(exchange);
    OK(MPI_Win_create(exchange->in, (MPI_Aint)exchange->sample->extent, 1, MPI_INFO_NULL, WORLD, &window));
    OK(MPI_Win_post(peer, 0, window));
    OK(MPI_Win_start(peer, 0, window));
    OK(MPI_Put(exchange->out, exchange->count, exchange->type, exchange->peer, 0, exchange->count, exchange->type,
               window));
    OK(MPI_Win_complete(window));
    hold(default_stream(round));
    for (int done = 0; !done;)
        OK(MPI_Win_test(window, &done));
    exchange_check(exchange);
    release();
    free_window(&window);
    OK(MPI_Group_free(&peer));
    OK(MPI_Group_free(&world));
}

static void exposures(void)
{
    for (int i = 0; i <= STRIDES; i++)
        play(&samples[i], 2, exposure_round);
}

static void read_round(struct exchange *exchange, int round)
{
    MPI_File file;
    MPI_Request request;
    MPI_Offset extent = (MPI_Offset)exchange->sample->extent;
    exchange_fill(exchange);
    OK(MPI_File_open(WORLD, "overlap.data", MPI_MODE_CREATE | MPI_MODE_RDWR | MPI_MODE_DELETE_ON_CLOSE, MPI_INFO_NULL,
                     &file));
    OK(MPI_File_write_at(file, exchange->rank * extent, exchange->pattern, exchange->count, exchange->type,
                         MPI_STATUS_IGNORE));
    OK(MPI_File_sync(file));
    OK(MPI_Barrier(WORLD));
    OK(MPI_File_sync(file));
    OK(MPI_File_seek(file, exchange->peer * extent, MPI_SEEK_SET));
    OK(MPI_File_iread(file, exchange->in, exchange->count, exchange->type, &request));
    finish_beside_work(exchange, round, &request);
    OK(MPI_File_close(&file));
}

static void file_reads(void)
{
    for (int i = 0; i <= STRIDES; i++)
        play(&samples[i], 2, read_round);
}

const struct named_case later_remote_cases[] = {
    {"later-get", remote_reads},
    {"later-exposure", exposures},
    {"later-read", file_reads},
    {0},
};
