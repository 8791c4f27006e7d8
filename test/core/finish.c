#include "core/finish.h"

#include <sched.h>

#include "core/hold.h"

const char *form_name(enum form form)
{
    static const char *const names[] = {"Wait",    "Waitall", "Waitany",  "Waitsome",          "Test",
                                        "Testall", "Testany", "Testsome", "Request_get_status"};
    return names[form];
}

/* Makes one call, and returns how many requests it found complete. The forms that take one request get `next`. */
static int call(enum form form, int count, MPI_Request *requests, int next)
{
    int done = 0, indices[2];
    switch (form) {
    case WAIT:
        OK(MPI_Wait(&requests[next], MPI_STATUS_IGNORE));
        return 1;
    case WAITALL:
        OK(MPI_Waitall(count, requests, MPI_STATUSES_IGNORE));
        return count;
    case WAITANY:
        OK(MPI_Waitany(count, requests, indices, MPI_STATUS_IGNORE));
        return 1;
    case WAITSOME:
        OK(MPI_Waitsome(count, requests, &done, indices, MPI_STATUSES_IGNORE));
        return done;
    case TEST:
        OK(MPI_Test(&requests[next], &done, MPI_STATUS_IGNORE));
        return done;
    case TESTALL:
        OK(MPI_Testall(count, requests, &done, MPI_STATUSES_IGNORE));
        return done ? count : 0;
    case TESTANY:
        OK(MPI_Testany(count, requests, indices, &done, MPI_STATUS_IGNORE));
        return done;
    case TESTSOME:
        OK(MPI_Testsome(count, requests, &done, indices, MPI_STATUSES_IGNORE));
        return done;
    default:
        OK(MPI_Request_get_status(requests[next], &done, MPI_STATUS_IGNORE));
        if (done)
            OK(MPI_Wait(&requests[next], MPI_STATUS_IGNORE));
        return done;
    }
}

void finish(enum form form, int count, MPI_Request *requests)
{
    for (int done = 0; done < count;) {
        int more = call(form, count, requests, done);
        EXPECT(more >= 0);
        if (!more)
            sched_yield();
        done += more;
    }
}

void expect_incomplete(int count, MPI_Request *requests)
{
    for (int turn = 0; turn < 4; turn++)
        for (enum form form = TEST; form < FORMS; form++)
            if (call(form, count, requests, turn % count))
                give_up("a request completed ahead of earlier work on the default stream");
}
