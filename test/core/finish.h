/* Every way to complete a request. */
#ifndef GPUFERRY_TEST_CORE_FINISH_H
#define GPUFERRY_TEST_CORE_FINISH_H

#include "support/mpi_test.h"

/* Their number is odd, so a loop that also alternates between two streams meets every combination. */
enum form { WAIT, WAITALL, WAITANY, WAITSOME, TEST, TESTALL, TESTANY, TESTSOME, GET_STATUS, FORMS };

const char *form_name(enum form form);

/* Completes one or two requests, which may be persistent. */
void finish(enum form form, int count, MPI_Request *requests);

/* Fails if any Test form finds one of them complete, though it is asked many times. */
void expect_incomplete(int count, MPI_Request *requests);

#endif
