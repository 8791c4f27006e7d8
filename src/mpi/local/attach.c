#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include "base/table.h"
#include "cuda/pointer.h"
#include "mpi/core/error.h"
#include "mpi/local/local.h"

struct substitute {
    struct substitute *next;
    void *device;
    max_align_t host[];
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct substitute *substitutes;

static struct substitute *take(const void *host)
{
    struct substitute *substitute = NULL;
    pthread_mutex_lock(&lock);
    LL_FOREACH (substitutes, substitute) {
        if (substitute->host == host) {
            LL_DELETE(substitutes, substitute);
            break;
        }
    }
    pthread_mutex_unlock(&lock);
    return substitute;
}

int local_attach(const struct attachment *call)
{
    if (call->size <= 0 || !pointer_on_device(call->buffer))
        return call->invoke(call);
    struct substitute *substitute = malloc(sizeof *substitute + (size_t)call->size);
    if (!substitute)
        return error_raise(local_comm(call->comm), status_no_memory("a buffer for buffered sends"));

    struct attachment on_host = *call;
    on_host.buffer = substitute->host;
    int rc = call->invoke(&on_host);
    if (rc != MPI_SUCCESS) {
        free(substitute);
        return rc;
    }
    substitute->device = call->buffer;
    pthread_mutex_lock(&lock);
    LL_PREPEND(substitutes, substitute);
    pthread_mutex_unlock(&lock);
    return rc;
}

int local_detached(int rc, void *address)
{
    void *host = NULL;
    if (rc != MPI_SUCCESS || !address)
        return rc;
    memcpy(&host, address, sizeof host);
    struct substitute *substitute = take(host);
    if (substitute)
        memcpy(address, &substitute->device, sizeof substitute->device);
    free(substitute);
    return rc;
}
