#include "base/status.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/message.h"

static FRONT_THREAD_LOCAL struct failure {
    const char *remedy;
    char cause[200];
} latest;

enum status status_fail(enum status status, const char *remedy, const char *cause, ...)
{
    va_list arguments;
    va_start(arguments, cause);
    vsnprintf(latest.cause, sizeof latest.cause, cause, arguments);
    va_end(arguments);
    latest.remedy = remedy;
    return status;
}

void status_note_no_memory(const char *what)
{
    status_fail(STATUS_NO_MEMORY, "Give the job more host memory, or keep fewer transfers pending at once.",
                "no host memory is left for %s", what);
}

void status_print(const char *call)
{
    message_failure(call, latest.cause, latest.remedy);
}

const char *status_cause(void)
{
    return latest.cause;
}

void outcome_note(struct outcome *outcome, enum status status)
{
    if (status == STATUS_OK || outcome->status != STATUS_OK)
        return;
    *outcome = (struct outcome){status, malloc(sizeof latest)};
    if (outcome->failure)
        *outcome->failure = latest;
}

enum status outcome_take(struct outcome *outcome)
{
    enum status status = outcome->status;
    if (outcome->failure)
        latest = *outcome->failure;
    else if (status != STATUS_OK)
        status_note_no_memory("the cause of a transfer's failure");
    free(outcome->failure);
    *outcome = (struct outcome){0};
    return status;
}
