#include "mpi/core/errhandler.h"

#include <pthread.h>
#include <stdarg.h>
#include <string.h>

#include "cuda/cuda_context.h"
#include "loader/engine.h"

/* An MPI may add arguments of its own. Open MPI's are a constant string and a null pointer. */
typedef void handler_function(void *handle, int *code, ...);

enum { DUE_MAX = 8 };

struct handler {
    handler_function *function;
    size_t handle_size;
};

static _Thread_local struct due {
    handler_function *function;
    void *handle, *extras[2];
    int code;
} due[DUE_MAX];
_Thread_local int errhandler_due;

static void relay(const struct handler *handler, void *handle, int *code, void *first, void *second)
{
    const char *name = engine_call_name;
    if (name && handle && cuda_in_use() && errhandler_due < DUE_MAX) {
        struct due *later = &due[errhandler_due++];
        *later = (struct due){.function = handler->function, .extras = {first, second}, .code = *code};
        memcpy((void *)&later->handle, handle, handler->handle_size);
        return;
    }
    engine_call_name = NULL;
    handler->function(handle, code, first, second);
    engine_call_name = name;
}

void errhandler_run_due(void)
{
    struct due taken[DUE_MAX];
    int count = errhandler_due;
    memcpy(taken, due, (size_t)count * sizeof *due);
    errhandler_due = 0;
    for (struct due *next = taken; next < taken + count; next++)
        next->function((void *)&next->handle, &next->code, next->extras[0], next->extras[1]);
}

/* The MPI passes a handler no state, so each of the application's functions has a relay of its own. */
#define EIGHT(X, high) X(high##0) X(high##1) X(high##2) X(high##3) X(high##4) X(high##5) X(high##6) X(high##7)
#define EACH_RELAY(X) EIGHT(X, 00) EIGHT(X, 01) EIGHT(X, 02) EIGHT(X, 03)
enum { RELAYS = 040 };

static struct handler handlers[RELAYS];

#define DEFINE_RELAY(octal)                                                                                            \
    static void relay_##octal(void *handle, int *code, ...)                                                            \
    {                                                                                                                  \
        va_list extras;                                                                                                \
        va_start(extras, code);                                                                                        \
        void *first = va_arg(extras, void *), *second = va_arg(extras, void *);                                        \
        va_end(extras);                                                                                                \
        relay(&handlers[octal], handle, code, first, second);                                                          \
    }
EACH_RELAY(DEFINE_RELAY)

#define NAME_RELAY(octal) relay_##octal,
static handler_function *const relays[RELAYS] = {EACH_RELAY(NAME_RELAY)};

void *errhandler_wrap(void *handler, size_t handle_size)
{
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    int at = 0;
    pthread_mutex_lock(&lock);
    while (at < RELAYS && handlers[at].function &&
           ((void *)handlers[at].function != handler || handlers[at].handle_size != handle_size))
        at++;
    if (at < RELAYS && !handlers[at].function)
        handlers[at] = (struct handler){(handler_function *)handler, handle_size};
    pthread_mutex_unlock(&lock);
    return handler && at < RELAYS ? (void *)relays[at] : handler;
}
