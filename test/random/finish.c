#include "random/finish.h"

enum way { BY_WAIT, BY_TEST, BY_PEEK, BY_WAITANY, BY_TESTANY, BY_WAITSOME, BY_TESTSOME, BY_WAITALL, BY_TESTALL };

static void report(struct pending *pending, int rc, const MPI_Status *status)
{
    EXPECT(pending->active);
    pending->active = false;
    pending->done(pending, rc, status);
}

static void try_single(enum way way, struct pending *pending)
{
    MPI_Status status = {0};
    int done = 1, rc = way == BY_WAIT   ? MPI_Wait(&pending->request, &status)
                       : way == BY_TEST ? MPI_Test(&pending->request, &done, &status)
                                        : MPI_Request_get_status(pending->request, &done, &status);
    if (done || rc != MPI_SUCCESS)
        report(pending, rc, &status);
    if (done && way == BY_PEEK)
        OK(MPI_Wait(&pending->request, MPI_STATUS_IGNORE));
}

static void try_array(enum way way, struct pending *const *all, int total)
{
    struct pending *chosen[PENDING_MAX];
    MPI_Request requests[PENDING_MAX];
    MPI_Status statuses[PENDING_MAX];
    int indices[PENDING_MAX], count = 0, done = 1, flag = 1;
    for (int i = 0; i < total; i++) {
        if (!all[i]->active || all[i]->alone || (way >= BY_WAITALL && !all[i]->due))
            continue;
        chosen[count] = all[i];
        requests[count] = all[i]->request;
        statuses[count] = (MPI_Status){0};
        indices[count] = count;
        count++;
    }
    if (count == 0)
        return;
    if (way == BY_WAITANY || way == BY_TESTANY)
        OK(way == BY_WAITANY ? MPI_Waitany(count, requests, indices, statuses)
                             : MPI_Testany(count, requests, indices, &flag, statuses));
    else if (way == BY_WAITSOME || way == BY_TESTSOME)
        OK((way == BY_WAITSOME ? MPI_Waitsome : MPI_Testsome)(count, requests, &done, indices, statuses));
    else
        OK(way == BY_WAITALL ? MPI_Waitall(done = count, requests, statuses)
                             : MPI_Testall(done = count, requests, &flag, statuses));
    for (int i = 0; i < count; i++)
        chosen[i]->request = requests[i];
    for (int i = 0; flag && i < done; i++)
        report(chosen[indices[i]], MPI_SUCCESS, &statuses[i]);
}

void finish_one(struct choices *choices, struct pending *wanted, struct pending *const *all, int count)
{
    enum way way = choose(choices, BY_WAIT, BY_TESTALL);
    way = one_in(choices, 2) ? BY_WAIT : wanted->alone ? way % BY_PEEK : way;
    wanted->due = true;
    while (wanted->active) {
        if (way <= BY_PEEK)
            try_single(way, wanted);
        else
            try_array(way, all, count);
    }
}

void finish_if_done(struct pending *pending)
{
    for (int i = 0; i < 2 && pending->active; i++)
        try_single(BY_TEST, pending);
    try_array(BY_TESTANY, &pending, 1);
}

void finish_some(struct pending *const *all, int count)
{
    try_array(BY_TESTSOME, all, count);
}
