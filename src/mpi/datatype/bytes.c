#include "mpi/datatype/bytes.h"

#include <limits.h>
#include <pthread.h>
#include <stdatomic.h>

#include "base/tuning.h"
#include "real.h"

#define PIECE ((size_t)1 << 30)

enum status bytes_describe(size_t size, struct bytes *bytes)
{
    *bytes = (struct bytes){.count = (int)size, .type = MPI_BYTE};
    if (size <= INT_MAX)
        return STATUS_OK;

    int lengths[] = {(int)(size / PIECE), (int)(size % PIECE)};
    MPI_Aint offsets[] = {0, (MPI_Aint)(size - size % PIECE)};
    MPI_Datatype parts[] = {MPI_DATATYPE_NULL, MPI_BYTE};
    int rc = PMPI_Type_contiguous((int)PIECE, MPI_BYTE, &parts[0]);
    if (rc == MPI_SUCCESS) {
        rc = PMPI_Type_create_struct(2, lengths, offsets, parts, &bytes->type);
        real.Type_free(&parts[0]);
    }
    if (rc == MPI_SUCCESS)
        rc = PMPI_Type_commit(&bytes->type);
    bytes->count = 1;
    if ((bytes->made = rc == MPI_SUCCESS))
        return STATUS_OK;
    bytes->type = MPI_BYTE;
    return status_no_memory("a datatype");
}

/* Only ever added to, and read without the lock, which is not held across a call of the MPI. */
static struct gapped {
    size_t size;
    MPI_Datatype type;
} gapped[GAPPED_TYPES];
static atomic_int gapped_count;

static bool keep_gapped(size_t size, MPI_Datatype type)
{
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    pthread_mutex_lock(&lock);
    bool kept = gapped_count < GAPPED_TYPES;
    if (kept) {
        gapped[gapped_count] = (struct gapped){size, type};
        gapped_count++;
    }
    pthread_mutex_unlock(&lock);
    return kept;
}

enum status bytes_describe_with_gap(size_t size, struct bytes *bytes)
{
    *bytes = (struct bytes){.count = 1};
    for (int i = 0, count = gapped_count; i < count; i++) {
        if (gapped[i].size == size) {
            bytes->type = gapped[i].type;
            return STATUS_OK;
        }
    }
    int lengths[] = {(int)size, 1}, offsets[] = {0, (int)size + 1};
    bytes->made = PMPI_Type_indexed(2, lengths, offsets, MPI_BYTE, &bytes->type) == MPI_SUCCESS;
    if (!bytes->made || PMPI_Type_commit(&bytes->type) != MPI_SUCCESS)
        return status_no_memory("a datatype");
    bytes->made = !keep_gapped(size, bytes->type);
    return STATUS_OK;
}

void bytes_stop(void)
{
    while (gapped_count > 0)
        real.Type_free(&gapped[--gapped_count].type);
}

void bytes_release(struct bytes *bytes)
{
    if (bytes->made)
        real.Type_free(&bytes->type);
    bytes->made = false;
}

size_t bytes_in_status(const MPI_Status *status)
{
    MPI_Count count = 0;
    PMPI_Get_elements_x(status, MPI_BYTE, &count);
    return count > 0 ? (size_t)count : 0;
}
