/* exchange [late]: two ranks swap device buffers of several sizes, freeing each. `late` starts CUDA after the MPI. */
#include <mpi.h>

#include "support/device.h"

int main(int argc, char **argv)
{
    int rank = 0;
    bool late = argc > 1;
    if (!late)
        device_start(0);
    OK(MPI_Init(&argc, &argv));
    if (late)
        device_start(0);
    OK(MPI_Comm_rank(MPI_COMM_WORLD, &rank));
    for (int bytes = 64; bytes <= 16 << 20; bytes *= 8) {
        void *sent = device_alloc(KIND_DEVICE, bytes), *received = device_alloc(KIND_DEVICE, bytes);
        device_fill(sent, bytes, bytes + rank);
        OK(MPI_Sendrecv(sent, bytes, MPI_BYTE, 1 - rank, 0, received, bytes, MPI_BYTE, 1 - rank, 0, MPI_COMM_WORLD,
                        MPI_STATUS_IGNORE));
        EXPECT_PATTERN(received, bytes, bytes + 1 - rank);
        OK(MPI_Barrier(MPI_COMM_WORLD));
        device_free(KIND_DEVICE, sent);
        device_free(KIND_DEVICE, received);
    }
    OK(MPI_Finalize());
    return 0;
}
