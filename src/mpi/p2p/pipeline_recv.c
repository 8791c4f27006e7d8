#include "mpi/p2p/pipeline_recv.h"

#include "base/assertion.h"
#include "base/trace.h"
#include "mpi/core/private_comm.h"
#include "mpi/datatype/bytes.h"
#include "real.h"

/* `*bytes` is set only if it has succeeded. */
static bool has_arrived(MPI_Request *request, size_t *bytes, struct outcome *outcome)
{
    int done = 0;
    MPI_Status seen = {0};
    int rc = real.Test(request, &done, &seen);
    if (rc == MPI_SUCCESS && !done)
        return false;
    *request = MPI_REQUEST_NULL;
    outcome_note(outcome, private_comm_check(rc));
    if (rc == MPI_SUCCESS)
        *bytes = bytes_in_status(&seen);
    return true;
}

bool pipeline_recv_has_verdict(struct pipeline_recv *recv, struct outcome *outcome)
{
    size_t stale = (size_t)recv->stale;
    bool known = recv->landing->verdict == MPI_REQUEST_NULL || has_arrived(&recv->landing->verdict, &stale, outcome);
    recv->stale = (int)stale;
    return known;
}

static void note_arrivals(struct pipeline_recv *recv, struct outcome *outcome)
{
    struct landing *landing = recv->landing;
    for (; pipeline_recv_awaits_pieces(recv); recv->arrived++) {
        int piece = recv->arrived - recv->stale;
        size_t due = credit_bytes(&landing->credit, piece < 0 ? recv->arrived : piece, landing->length), bytes = due;
        if (!has_arrived(&landing->requests[recv->arrived], &bytes, outcome))
            return;
        if (bytes != due)
            outcome_note(outcome, status_fail(STATUS_FAILED, "See that rank's own message.",
                                              "rank %d could not send the data", landing->envelope.source));
    }
}

bool pipeline_recv_step(struct pipeline_recv *recv, struct buffer *buffer, size_t bytes, bool held,
                        struct outcome *outcome)
{
    const struct landing *landing = recv->landing;
    enum status status = STATUS_OK;
    ASSERT(landing->verdict == MPI_REQUEST_NULL);
    note_arrivals(recv, outcome);
    const char *data = landing->host.data + credit_room(&landing->credit, recv->stale, 0);
    size_t ready = recv->arrived > recv->stale ? credit_start(&landing->credit, recv->arrived - recv->stale, bytes) : 0;
    if (outcome->status == STATUS_OK && ready > recv->uploaded && !held && fence_passed(&buffer->fence, &status)) {
        trace_push("gpuferry upload");
        if (status == STATUS_OK)
            status =
                buffer_unpack(buffer, recv->uploaded, ready - recv->uploaded, data + recv->uploaded, PACKED_ON_HOST);
        trace_pop();
        outcome_note(outcome, status);
        recv->uploaded = ready;
        recv->ticket = buffer_ticket(buffer);
    }
    if (pipeline_recv_awaits_pieces(recv) || (outcome->status == STATUS_OK && recv->uploaded < bytes) ||
        (recv->ticket && !buffer_reached(buffer, recv->ticket, &status)))
        return false;
    outcome_note(outcome, recv->ticket ? status : STATUS_OK);
    return true;
}
