#include "mpi/core/errhandler.h"

#include <dlfcn.h>
#include <pthread.h>
#include <stdarg.h>
#include <string.h>

#include "cuda/cuda_context.h"
#include "cuda/driver.h"
#include "loader/engine.h"
#include "mpi/route/quirks.h"
#include "real.h"

/* An MPI may add arguments of its own. Open MPI's are a constant string and a null pointer. */
typedef void handler_function(void *handle, int *code, ...);

/* An MPI calls a handler once for a whole array of requests, so a call loses nothing by those beyond this number. */
enum { DUE_MAX = 8 };

struct handler {
    handler_function *function;
    size_t handle_size;
};

struct due {
    handler_function *function;
    void *handle, *extras[2];
    int code;
    unsigned long long visit;
};

atomic_int errhandlers_due;

static _Thread_local struct due due[DUE_MAX];
static _Thread_local int due_count;
static atomic_bool stopped;

/* Whatever call the handler leaves, or makes, is not nested in the one that it interrupts. */
static void invoke(handler_function *function, void *handle, int *code, void *const extras[2])
{
    const char *name = engine_call_name;
    engine_call_name = NULL;
    function(handle, code, extras[0], extras[1]);
    engine_call_name = name;
}

/* MPICH's C++ bindings call the handler themselves, with an object in place of the handle. */
static bool is_in_mpi(const void *address)
{
    Dl_info caller, mpi;
    return dladdr(address, &caller) && dladdr((void *)real.Comm_create_errhandler, &mpi) &&
           caller.dli_fbase == mpi.dli_fbase;
}

static void relay(const struct handler *handler, const void *caller, void *handle, int *code, va_list rest)
{
    struct due now = {.function = handler->function, .code = *code, .visit = driver_visit};
    now.extras[0] = va_arg(rest, void *);
    now.extras[1] = va_arg(rest, void *);
    if (!engine_call_name || !handle || !cuda_in_use() || stopped || !is_in_mpi(caller)) {
        invoke(now.function, handle, code, now.extras);
    } else if (due_count < DUE_MAX) {
        memcpy((void *)&now.handle, handle, handler->handle_size);
        due[due_count++] = now;
        errhandlers_due++;
    }
}

int errhandler_run_due(unsigned long long since, int rc)
{
    struct due taken[DUE_MAX];
    int count = 0;
    while (due_count > 0 && due[due_count - 1].visit >= since)
        taken[count++] = due[--due_count];
    errhandlers_due -= count;
    while (count-- > 0) {
        struct due *next = &taken[count];
        bool is_result = quirks.returns_handlers_code && next->code == rc;
        invoke(next->function, (void *)&next->handle, &next->code, next->extras);
        rc = is_result ? next->code : rc;
    }
    return rc;
}

void errhandler_stop_deferring(void)
{
    stopped = true;
}

/* The MPI passes a handler no state, so each of the application's functions has a relay of its own. */
#define EIGHT(X, high) X(high##0) X(high##1) X(high##2) X(high##3) X(high##4) X(high##5) X(high##6) X(high##7)
#define EACH_RELAY(X) EIGHT(X, 00) EIGHT(X, 01) EIGHT(X, 02) EIGHT(X, 03)
enum { RELAYS = 040 };

static struct handler handlers[RELAYS];

#define DEFINE_RELAY(octal)                                                                                            \
    static void relay_##octal(void *handle, int *code, ...)                                                            \
    {                                                                                                                  \
        va_list rest;                                                                                                  \
        va_start(rest, code);                                                                                          \
        relay(&handlers[octal], __builtin_return_address(0), handle, code, rest);                                      \
        va_end(rest);                                                                                                  \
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
