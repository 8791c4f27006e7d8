/*
 * Requests that need the shim before they complete.
 *
 * The application holds a stand-in: a generalized request that the MPI is never asked about, used again and again.
 * Unlike the MPI's own handles it is unique and does not change, and being a real request it converts to Fortran and
 * back. The MPI's request stays private to the shim.
 */
#ifndef GPUFERRY_MPI_CORE_REQUEST_H
#define GPUFERRY_MPI_CORE_REQUEST_H

#include <mpi.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>

#include "base/status.h"
#include "base/table.h"

/* One kind of operation. Every hook gets the request's `owner`, may be NULL, and returns an MPI error code if any. */
struct request_kind {
    /* Persistent requests: runs at each start, before the MPI's request is started. It raises its own errors. */
    int (*start)(void *owner);

    /*
     * Runs once for each completion of the MPI's request, whichever call notices it, even after MPI_Request_free.
     * `rc` and `status` are the MPI's; it returns `rc`, or an error that it has raised.
     */
    int (*complete)(void *owner, int rc, MPI_Status *status);

    /* Runs once, when the request is gone for good. */
    void (*destroy)(void *owner);

    /* The rest is for operations that drive the MPI by themselves. `poll` is called until it says they are done. */
    bool (*poll)(void *owner, int *rc, MPI_Status *status);

    /* Gets as far as it can without waiting for the GPU, so that many copies share a wait. True if only that is left.
     */
    bool (*advance)(void *owner);

    int (*cancel)(void *owner);

    /* The application has freed the active request. Returns false if nothing can now tell when it completes. */
    bool (*detach)(void *owner);
};

enum request_state { REQUEST_SPARE, REQUEST_INACTIVE, REQUEST_ACTIVE, REQUEST_COMPLETE };

enum { REQUEST_STORAGE = 512 };

struct request {
    MPI_Request handle; /* the stand-in */
    MPI_Request inner;
    _Atomic enum request_state state;
    bool persistent;
    atomic_bool polled; /* by some thread, just now */
    const struct request_kind *kind;
    void *owner;
    int rc;
    MPI_Status status;
    struct request *next; /* among the spare, the freed, or the arguments of one call */
    int index;            /* among those arguments, plus one */
    UT_hash_handle hh;
    _Alignas(max_align_t) char storage[REQUEST_STORAGE]; /* for the owner, if it fits */
};

/* An incomplete generalized request that stands for nothing. */
int request_make_inert(MPI_Request *handle);

/* Gets all that could fail out of the way, before the operation is started. */
enum status request_reserve(struct request **request);

/* For an operation that did not start after all. No hook runs. */
void request_abandon(struct request *request);

/* Takes over the MPI's request in `*handle`, and leaves the stand-in there. A persistent one must be inactive. */
void request_adopt(struct request *request, const struct request_kind *kind, void *owner, bool persistent,
                   MPI_Request *handle);

/* The owner and the MPI's own request behind a stand-in of that kind; false for any other handle. */
bool request_find(MPI_Request handle, const struct request_kind *kind, void **owner, MPI_Request *inner);

/* Whether any stand-in is out. */
bool request_any(void);

/* NULL for a handle that is not a stand-in. The caller of request_lookup holds the lock. */
struct request *request_of(const MPI_Request *handle);
struct request *request_lookup(MPI_Request handle);

/* Both are true for a request that is not active. */
bool request_advance(struct request *request);
bool request_poll(struct request *request);

/* Ends a completed operation, and updates the application's handle. */
void request_retire(struct request *request, MPI_Request *handle);

/* Copies a status to the application, which may ignore it. Its error field is not a single completion's to change. */
void request_report(const MPI_Status *status, MPI_Status *to);

/* MPI_Start, MPI_Startall, MPI_Cancel and MPI_Request_free. */
int request_start(MPI_Request *handle);
int request_start_all(int count, MPI_Request *handles);
int request_cancel(MPI_Request *handle);
int request_free(MPI_Request *handle);

/* Completes those of the freed requests that can be: of a few, also of every one whose result can be seen, or of all.
 */
enum request_tending { TEND_FEW, TEND_SEEN, TEND_ALL };
void request_tend_freed(enum request_tending how);
bool request_any_freed(void);

/* Leaves the rest to an MPI that is about to end, and must not be asked again. It may still use their memory. */
void request_forget_freed(void);

/* Stand-ins are kept for reuse only while this is on, since they must be gone when the MPI is. */
void request_keep_spares(bool keep);

#endif
