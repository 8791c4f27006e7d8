/* Threads that operate on one window and flush it, each with device buffers of its own. */
#include <mpi.h>
#include <pthread.h>

#include "rma/ring.h"

enum { THREADS = 3, TICKETS = 40 };

/* Each thread draws rising tickets, while the others' flushes complete its operations too. */
static void *draw_tickets(void *data)
{
    MPI_Win win = *(MPI_Win *)data;
    device_start(rank);
    long *device = device_alloc(KIND_DEVICE, 2 * sizeof *device), last = -1, ticket = 0;
    device_copy(device, (long[]){1, -1}, 2 * sizeof *device);
    for (int i = 0; i < TICKETS; i++, last = ticket) {
        OK(MPI_Fetch_and_op(device, device + 1, MPI_LONG, right, 0, MPI_SUM, win));
        OK(MPI_Win_flush(right, win));
        device_copy(&ticket, device + 1, sizeof ticket);
        EXPECT(ticket > last);
    }
    device_free(KIND_DEVICE, device);
    return NULL;
}

int main(void)
{
    ring_start(MPI_THREAD_MULTIPLE);
    MPI_Win win;
    long *counter = NULL;
    pthread_t threads[THREADS];
    OK(MPI_Win_allocate(64, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &counter, &win));
    *counter = 0;
    OK(MPI_Barrier(MPI_COMM_WORLD));
    OK(MPI_Win_lock_all(0, win));
    for (int i = 0; i < THREADS; i++)
        OK(pthread_create(&threads[i], NULL, draw_tickets, &win));
    for (int i = 0; i < THREADS; i++)
        OK(pthread_join(threads[i], NULL));
    OK(MPI_Win_unlock_all(win));
    OK(MPI_Barrier(MPI_COMM_WORLD));
    EXPECT_EQ(*counter, THREADS * TICKETS);
    OK(MPI_Win_free(&win));
    return MPI_Finalize();
}
