/*
 * A mock CUDA-aware MPI, made of the real one. Each call that it overrides gives the real MPI a host copy of a device
 * buffer, and writes back what the MPI changed. Like the real thing, it copies on non-blocking streams of its own, and
 * so overtakes work on the default stream unless its caller has waited for that.
 *
 * It has the faults of UCX 1.20: it copies only while the primary context is active, aborts on memory that it cannot
 * export, and waits in a way that a graph capture forbids. On MPICH it has that MPI's cache of IPC handles. With
 * MOCK_UCC set, a blocking collective fails where UCC would deadlock: when its ranks differ in their kind of memory.
 *
 * It leaves out one-sided calls, files, MPI_Isendrecv, partitioned transfers and persistent collectives.
 */
#ifndef GPUFERRY_TEST_ROUTE_AWARE_H
#define GPUFERRY_TEST_ROUTE_AWARE_H

#include <mpi.h>

#include "support/device.h"

/* Makes `mock` the MPI library's own definition of `name`, and returns the one that it replaces. */
void *aware_override(const char *name, void *mock);

/* Followed by a body, defines what takes the place of PMPI_name. The body reaches the MPI as real_name. */
#define OVERRIDE(name, ...)                                                                                            \
    static __typeof__(PMPI_##name) *real_##name, mock_##name;                                                          \
    __attribute__((constructor)) static void override_##name(void)                                                     \
    {                                                                                                                  \
        real_##name = aware_override("PMPI_" #name, mock_##name);                                                      \
    }                                                                                                                  \
    static int mock_##name(__VA_ARGS__)

/* The largest message that is sent without a rendezvous. */
enum { AWARE_EAGER_MAX = 8 << 10 };

#define UNWRAP(...) __VA_ARGS__

/* A range of device memory and its host copy. The functions take NULL, which stands for a buffer in host memory. */
struct bounce {
    char *device, *host;
    char *before; /* the host copy as it was downloaded */
    size_t bytes;
};

struct bounce *bounce_of_elements(const void *buffer, MPI_Count count, MPI_Datatype type);
struct bounce *bounce_of_allocation(const void *buffer);
void *bounce_address(const struct bounce *bounce, const void *buffer);
void bounce_download(struct bounce *bounce);
void bounce_upload(struct bounce *bounce);
void bounce_free(struct bounce *bounce);

/* Ends the job unless the buffer can be exported, and gives it old bytes if its handle is stale. Returns `bounce`. */
struct bounce *bounce_export(struct bounce *bounce);

/* How many device buffers the mock has been handed. */
long bounce_count(void);

struct buffers {
    struct bounce *send, *recv;
};

/* Each of these ends a call that gave `rc`, takes over the buffers, and returns `rc`. */
int end_blocking(int rc, struct buffers buffers);
int end_nonblocking(int rc, struct buffers buffers, const MPI_Request *request);
int end_persistent(int rc, struct buffers buffers, const MPI_Request *request);

/* Leaves to the MPI the freed requests that are still active. */
void abandon_freed_requests(void);

#endif
