#include "mpi/core/private_comm.h"

#include <stdlib.h>

#include "base/tuning.h"
#include "cuda/pool.h"
#include "mpi/core/lock.h"
#include "mpi/datatype/bytes.h"
#include "real.h"

struct private_note {
    MPI_Request request;
    char data[PRIVATE_NOTE_BYTES];
    struct private_note *prev, *next;
};

bool private_comm_exists;
MPI_Comm private_comm;

static struct contact *contacts;
static struct private_note *in_flight;

bool private_comm_start(void)
{
    private_comm_exists = real.Comm_dup(MPI_COMM_WORLD, &private_comm) == MPI_SUCCESS;
    if (private_comm_exists)
        PMPI_Comm_set_errhandler(private_comm, MPI_ERRORS_RETURN);
    return private_comm_exists;
}

enum status private_comm_check(int rc)
{
    char text[MPI_MAX_ERROR_STRING];
    if (rc == MPI_SUCCESS)
        return STATUS_OK;
    *text = '\0';
    PMPI_Error_string(rc, text, &(int){0});
    return status_fail(STATUS_FAILED, "With GPUFERRY_ALL_RANKS=no, only plain MPI passes between nodes.",
                       "a message of gpuferry's own to or from another node has failed: %s", text);
}

enum status private_comm_post(enum private_way way, void *data, size_t bytes, int rank, int tag, MPI_Request *request)
{
    struct bytes wire;
    *request = MPI_REQUEST_NULL;
    enum status status = bytes_describe(bytes, &wire);
    if (status != STATUS_OK)
        return status;
    int rc = way == PRIVATE_RECEIVE ? real.Irecv(data, wire.count, wire.type, rank, tag, private_comm, request)
                                    : (way == PRIVATE_SEND ? real.Isend : real.Issend)(
                                          data, wire.count, wire.type, rank, tag, private_comm, request);
    bytes_release(&wire);
    return private_comm_check(rc);
}

struct contact *private_contact(int rank)
{
    struct contact *contact;
    ASSERT(lock_held());
    HASH_FIND(hh, contacts, &rank, sizeof rank, contact);
    if (contact || !(contact = calloc(1, sizeof *contact)))
        return contact;
    contact->rank = rank;
    HASH_ADD(hh, contacts, rank, sizeof rank, contact);
    if (TABLE_ADDED(contact))
        return contact;
    free(contact);
    return NULL;
}

static bool has_completed(MPI_Request *request)
{
    int done = 0;
    return real.Test(request, &done, MPI_STATUS_IGNORE) != MPI_SUCCESS || done;
}

/* Looks at the oldest few, and puts those that stay last. */
static void reap(void)
{
    for (int polls = 0; in_flight && polls < FREED_POLLS; polls++) {
        struct private_note *note = in_flight;
        DL_DELETE(in_flight, note);
        if (has_completed(&note->request))
            free(note);
        else
            DL_APPEND(in_flight, note);
    }
}

struct private_note *private_note_take(void)
{
    return malloc(sizeof(struct private_note));
}

enum status private_note_post(struct private_note *note, struct contact *to, const void *data, size_t bytes)
{
    ASSERT(lock_held() && bytes <= sizeof note->data);
    int rc = real.Isend(memcpy(note->data, data, bytes), (int)bytes, MPI_BYTE, to->rank, PRIVATE_NOTE_TAG, private_comm,
                        &note->request);
    if (rc == MPI_SUCCESS)
        DL_APPEND(in_flight, note);
    else
        free(note);
    reap();
    return private_comm_check(rc);
}

/* False if there is nothing, or no memory for it just now. */
static bool discard_one(void)
{
    int found = 0;
    MPI_Status seen;
    struct pool_block block = {0};
    struct bytes wire = {0};
    bool ready = real.Iprobe(MPI_ANY_SOURCE, MPI_ANY_TAG, private_comm, &found, &seen) == MPI_SUCCESS && found &&
                 pool_take(NULL, bytes_in_status(&seen) + 1, &block) == STATUS_OK &&
                 bytes_describe(bytes_in_status(&seen), &wire) == STATUS_OK;
    if (ready)
        real.Recv(block.data, wire.count, wire.type, seen.MPI_SOURCE, seen.MPI_TAG, private_comm, MPI_STATUS_IGNORE);
    bytes_release(&wire);
    pool_give(&block);
    return ready;
}

/* The other ranks may be far from their end, and need the core. */
static void discard_until(MPI_Request *request, uint64_t naps_from)
{
    while (!has_completed(request))
        if (!discard_one() && clock_now() > naps_from)
            nanosleep(&(struct timespec){0, FINALIZE_NAP}, NULL);
}

/* A synchronous farewell is matched after all before it. So past the barrier, no rank has anything left unmatched. */
static void drain(void)
{
    uint64_t naps_from = clock_now() + FINALIZE_SPIN;
    struct contact *first = contacts;
    HASH_CLEAR(hh, contacts);
    for (struct contact *to = first; to; to = to->hh.next)
        if (real.Issend(NULL, 0, MPI_BYTE, to->rank, PRIVATE_NOTE_TAG, private_comm, &to->farewell) != MPI_SUCCESS)
            to->farewell = MPI_REQUEST_NULL;
    for (struct contact *to = first, *next; to; to = next) {
        next = to->hh.next;
        discard_until(&to->farewell, naps_from);
        free(to);
    }
    while (in_flight) {
        discard_until(&in_flight->request, naps_from);
        reap();
    }
    MPI_Request barrier;
    if (real.Ibarrier(private_comm, &barrier) == MPI_SUCCESS)
        discard_until(&barrier, naps_from);
}

void private_comm_stop(void)
{
    if (!private_comm_exists)
        return;
    int saved_errno = errno;
    LOCKED(drain());
    private_comm_exists = false;
    real.Comm_free(&private_comm);
    errno = saved_errno;
}
