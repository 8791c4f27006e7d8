#include "mpi/core/errhandler.h"

#include <pthread.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

#include "base/message.h"
#include "cuda/cuda_context.h"
#include "cuda/driver.h"
#include "loader/engine.h"
#include "loader/object.h"
#include "mpi/core/error.h"
#include "mpi/core/recovery.h"
#include "mpi/core/undo.h"
#include "mpi/route/quirks.h"
#include "real.h"

/* An MPI may add arguments of its own. Open MPI's are a constant string and a null pointer. */
typedef void handler_function(void *handle, int *code, ...);

/* A call has one as a rule, and only one runs for a whole array of requests. */
enum { DUE_MAX = 8 };

struct handler {
    handler_function *function;
    size_t handle_size;
};

struct due {
    handler_function *function;
    void *handle, *extras[2];
    int code;
    bool swallowed; /* the MPI has returned MPI_SUCCESS in its place */
    unsigned long long visit;
};

atomic_int errhandlers_due;
_Thread_local bool errhandler_muted;

static _Thread_local struct due due[DUE_MAX];
static _Thread_local int due_count;

static void restore_name(void *name)
{
    engine_call_name = name;
}

/* Whatever call the handler leaves, or makes, is not nested in the one that it interrupts. */
static void invoke(handler_function *function, void *handle, int *code, void *const extras[2])
{
    const char *name = engine_call_name;
    engine_call_name = NULL;
    UNDO_IF_THROWN(restore_name, (void *)name, function(handle, code, extras[0], extras[1]));
    engine_call_name = name;
}

/* MPICH's C++ bindings call the handler themselves, with an object in place of the handle. */
static bool is_in_mpi(const void *address)
{
    struct object mpi;
    return object_at((void *)real.Comm_create_errhandler, &mpi) && object_contains(&mpi, address);
}

static bool ends_mpi(const char *call)
{
    return strcmp(call, "MPI_Finalize") == 0 || strcmp(call, "MPI_Session_finalize") == 0;
}

static void push(struct due next)
{
    if (due_count == DUE_MAX)
        return;
    next.visit = driver_visit;
    due[due_count++] = next;
    errhandlers_due++;
}

/* Takes all from `mark` on off the stack, and gives the first. */
static struct due pop_to(int mark)
{
    errhandlers_due -= due_count - mark;
    due_count = mark;
    return due[mark];
}

static bool is_dropped(int code)
{
    static _Thread_local bool unwanted;
    if (errhandler_muted)
        recovery_hear(code, &unwanted);
    return errhandler_muted;
}

static void relay(const struct handler *handler, const void *caller, void *handle, int *code, va_list rest)
{
    if (is_dropped(*code))
        return;
    struct due now = {.function = handler->function, .code = *code};
    now.extras[0] = va_arg(rest, void *);
    now.extras[1] = va_arg(rest, void *);
    if (!engine_call_name || !handle || !cuda_in_use() || ends_mpi(engine_call_name) || !is_in_mpi(caller)) {
        invoke(now.function, handle, code, now.extras);
        recovery_hear(now.code, NULL);
    } else {
        memcpy((void *)&now.handle, handle, handler->handle_size);
        push(now);
        recovery_hear(now.code, &due[due_count - 1].swallowed);
    }
}

static int mark_at(unsigned long long visit)
{
    int mark = due_count;
    while (mark > 0 && due[mark - 1].visit >= visit)
        mark--;
    return mark;
}

void errhandler_drop_due(unsigned long long since)
{
    int mark = mark_at(since);
    if (mark < due_count)
        pop_to(mark);
}

int errhandler_run_due(unsigned long long since, int rc)
{
    int mark = mark_at(since), count = due_count - mark;
    if (count == 0)
        return rc;
    struct due taken[DUE_MAX];
    memcpy(taken, &due[mark], (size_t)count * sizeof *taken);
    pop_to(mark);
    bool in_status = error_is(rc, MPI_ERR_IN_STATUS);
    for (struct due *next = taken; next < taken + (in_status ? 1 : count); next++) {
        bool is_result = quirks.returns_handlers_code && (in_status || next->code == rc);
        next->code = is_result ? rc : next->code;
        invoke(next->function, (void *)&next->handle, &next->code, next->extras);
        rc = !is_result ? rc : next->swallowed ? MPI_SUCCESS : next->code;
    }
    return rc;
}

int errhandler_due_here(void)
{
    return due_count;
}

void errhandler_hold_due(int mark, struct due **held)
{
    if (due_count <= mark)
        return;
    if (*held)
        pop_to(mark);
    else if ((*held = malloc(sizeof **held)))
        **held = pop_to(mark);
}

void errhandler_redirect(MPI_Comm gone)
{
    MPI_Comm world = MPI_COMM_WORLD;
    for (struct due *next = due; next < due + due_count; next++)
        if (memcmp((void *)&next->handle, (void *)&gone, sizeof(MPI_Comm)) == 0)
            memcpy((void *)&next->handle, (void *)&world, sizeof(MPI_Comm));
}

void errhandler_discard(struct due **held)
{
    free(*held);
    *held = NULL;
}

void errhandler_repeat(const struct due *held)
{
    if (held)
        push(*held);
}

void errhandler_release_held(struct due **held)
{
    push(**held);
    errhandler_discard(held);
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

/* NULL if there is none left. */
static handler_function *relay_for(void *handler, size_t handle_size)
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
    return at < RELAYS ? relays[at] : NULL;
}

struct stateful {
    void (*function)(uintptr_t handle, int code, void *state);
    void (*destructor)(void *state);
    void *state;
};

static void call_stateful(void *handle, int *code, ...)
{
    va_list rest;
    va_start(rest, code);
    const struct stateful *handler = va_arg(rest, void *);
    va_end(rest);
    handler->function(*(uintptr_t *)handle, *code, handler->state);
}

static void relay_stateful(uintptr_t handle, int code, void *handler)
{
    if (is_dropped(code))
        return;
    invoke(call_stateful, &handle, &code, (void *[]){handler, NULL});
    recovery_hear(code, NULL);
}

static void destroy_stateful(void *state)
{
    struct stateful *handler = state;
    handler->destructor(handler->state);
    free(handler);
}

int errhandler_create_x(void *maker, void *handler, void (*destructor)(void *), void *state, MPI_Errhandler *made)
{
    int (*make)(void *, void (*)(void *), void *, MPI_Errhandler *) = (__typeof__(make))maker;
    if (!handler || !destructor)
        return make(handler, destructor, state, made);
    struct stateful *kept = malloc(sizeof *kept);
    if (!kept)
        return error_raise(MPI_COMM_NULL, status_no_memory("an error handler"));
    *kept = (struct stateful){(void (*)(uintptr_t, int, void *))handler, destructor, state};
    recovery_needed = true;
    int rc = make((void *)relay_stateful, destroy_stateful, kept, made);
    if (rc != MPI_SUCCESS)
        free(kept);
    return rc;
}

static void call_plain(uintptr_t handle, int code, void *handler)
{
    ((handler_function *)handler)(&handle, &code, NULL);
}

static void keep_plain(void *handler)
{
    (void)handler;
}

/* Where MPICH swallows codes it has handlers with a state, except in the standard ABI. */
int errhandler_create(void *maker, void *maker_x, void *handler, size_t handle_size, MPI_Errhandler *made)
{
    void *relayed = handler ? (void *)relay_for(handler, handle_size) : NULL;
    recovery_needed = true;
    if (handler && !relayed && maker_x)
        return errhandler_create_x(maker_x, (void *)call_plain, keep_plain, handler, made);
    if (handler && !relayed && quirks.may_swallow_codes)
        message_warn_once("error handlers",
                          "this MPI may hide a failed call from gpuferry behind any error handler function after the "
                          "first %d, and the rank may then hang. Use fewer functions, or MPI_ERRORS_RETURN.",
                          RELAYS);
    return ((int (*)(void *, MPI_Errhandler *))maker)(relayed ? relayed : handler, made);
}
