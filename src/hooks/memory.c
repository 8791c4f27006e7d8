/*
 * A close names only an address, so it cannot tell which open it ends. Each address therefore counts the opens that
 * the driver knows of, and the closes that must not reach it: those of a process's own memory, of a repeated open on
 * an old driver, and of a stale mapping that was closed for its owner. The latter are used up first, so that a mapping
 * lasts until the last close at its address.
 */
#include "hooks/memory.h"

#include <pthread.h>
#include <stdlib.h>

#include "base/report.h"
#include "base/table.h"
#include "hooks/chain.h"
#include "hooks/explain.h"
#include "hooks/export_log.h"
#include "hooks/exports.h"
#include "hooks/gate.h"
#include "hooks/live_contexts.h"

struct mapping {
    CUdeviceptr address;
    size_t absorbed;
    size_t opens; /* what follows is valid while there are any */
    CUipcMemHandle handle;
    struct context context;
    unsigned long long id;
    UT_hash_handle hh;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct mapping *mappings;

/* A mapping that went with its context takes its counts along. */
static bool still_mapped(struct mapping *mapping)
{
    if (mapping->opens > 0 && !allocation_alive(mapping->address, mapping->id))
        mapping->opens = mapping->absorbed = 0;
    return mapping->opens > 0;
}

static struct mapping *mapping_at(CUdeviceptr address)
{
    struct mapping *mapping;
    HASH_FIND(hh, mappings, &address, sizeof address, mapping);
    if (mapping)
        still_mapped(mapping);
    return mapping;
}

static struct mapping *mapping_ensure(CUdeviceptr address)
{
    struct mapping *mapping = mapping_at(address);
    if (mapping || !(mapping = calloc(1, sizeof *mapping)))
        return mapping;
    mapping->address = address;
    HASH_ADD(hh, mappings, address, sizeof address, mapping);
    if (TABLE_ADDED(mapping))
        return mapping;
    free(mapping);
    return NULL;
}

static struct mapping *mapping_of(const CUipcMemHandle *handle)
{
    struct mapping *mapping = mappings;
    while (mapping && (memcmp(&mapping->handle, handle, sizeof *handle) != 0 || !still_mapped(mapping)))
        mapping = mapping->hh.next;
    return mapping;
}

CUresult memory_export(memory_export_function *next, CUipcMemHandle *handle, CUdeviceptr address)
{
    /* The handle becomes a key, so bytes that a driver leaves unwritten must not vary. */
    CUipcMemHandle written = {0};
    CUresult result = next(handle ? &written : NULL, address);
    if (result != CUDA_SUCCESS || !handle)
        return explain(HOOK_MEMORY_EXPORT, result, explain_export(address));

    pthread_mutex_lock(&lock);
    exports_add(&written, address);
    pthread_mutex_unlock(&lock);
    *handle = written;
    return result;
}

struct opening {
    memory_open_function *next;
    CUdeviceptr *address;
    const CUipcMemHandle *handle;
    unsigned flags;
    enum cause cause;
};

static CUresult open_in_driver(const struct opening *opening)
{
    CUresult result = opening->next(opening->address, *opening->handle, opening->flags);
    struct mapping *mapping = result == CUDA_SUCCESS ? mapping_ensure(*opening->address) : NULL;
    if (mapping && mapping->opens++ == 0) {
        mapping->handle = *opening->handle;
        mapping->context = context_current();
        mapping->id = allocation_at(mapping->address).id;
    }
    return result;
}

static CUresult lend(const struct opening *opening, struct mapping *mapping, const char *repair)
{
    if (!mapping)
        return CUDA_ERROR_OUT_OF_MEMORY;
    mapping->absorbed++;
    *opening->address = mapping->address;
    report_repair(repair);
    return CUDA_SUCCESS;
}

/* Copies from the mapping may still be queued, in any context. */
static void close_stale(const CUipcMemHandle *handle, void *closed)
{
    memory_close_function *close_mapping = chain_next(HOOK_MEMORY_CLOSE);
    struct mapping *mapping = mapping_of(handle);
    if (!mapping || !gate_close(true))
        return;
    struct context_scope scope;
    bool entered = context_enter_alive(mapping->context, &scope);
    while (mapping->opens > 0 && close_mapping(mapping->address) == CUDA_SUCCESS) {
        mapping->opens--;
        mapping->absorbed++;
        *(bool *)closed = true;
    }
    if (entered)
        context_leave(&scope);
    gate_open();
}

static CUresult open_already_mapped(struct opening *opening)
{
    struct mapping *same = mapping_of(opening->handle);
    if (same && same->context.handle == context_current().handle)
        return lend(opening, same, "ipc_repeated_open");

    bool closed = false;
    if (!same)
        export_log_each_replaced(opening->handle, close_stale, &closed);
    CUresult result = closed ? open_in_driver(opening) : CUDA_ERROR_ALREADY_MAPPED;
    if (result == CUDA_SUCCESS)
        report_repair("ipc_stale_mapping");
    return result;
}

static CUresult open_foreign(struct opening *opening, CUresult result)
{
    struct context_scope scope;
    bool entered = context_enter_only(result, &scope);
    if (entered)
        result = open_in_driver(opening);
    if (result == CUDA_ERROR_ALREADY_MAPPED)
        result = open_already_mapped(opening);

    const struct mapping *same = result == CUDA_SUCCESS ? NULL : mapping_of(opening->handle);
    CUcontext current = context_current().handle;
    if (same && current && same->context.handle != current)
        opening->cause = CAUSE_OPEN_ELSEWHERE;
    if (entered)
        context_leave(&scope);
    if (entered && result == CUDA_SUCCESS)
        report_repair("ipc_no_context");
    return result;
}

static CUresult open_refused(struct opening *opening, CUresult result)
{
    struct allocation own;
    enum export_state state = exports_find(opening->handle, &own);
    if (state == EXPORT_FOREIGN)
        return open_foreign(opening, result);
    if (state == EXPORT_ALIVE && context_reach(own.context, own.base))
        return lend(opening, mapping_ensure(own.base), "ipc_own_memory");
    opening->cause = state == EXPORT_FREED ? CAUSE_OWN_FREED : CAUSE_OWN_UNREACHABLE;
    return result;
}

CUresult memory_open(memory_open_function *next, CUdeviceptr *address, const CUipcMemHandle *handle, unsigned flags)
{
    struct opening opening = {next, address, handle, flags, CAUSE_UNKNOWN};
    pthread_mutex_lock(&lock);
    CUresult result = open_in_driver(&opening);
    if (explain_is_refusal(result) && address && flags <= CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS)
        result = open_refused(&opening, result);
    pthread_mutex_unlock(&lock);
    return explain(HOOK_MEMORY_OPEN, result, opening.cause);
}

static CUresult close_in_driver(memory_close_function *next, struct mapping *mapping)
{
    CUresult result = next(mapping->address);
    struct context_scope scope;
    if (result == CUDA_ERROR_INVALID_CONTEXT && mapping->opens > 0 && !context_current().handle &&
        context_enter_alive(mapping->context, &scope)) {
        result = next(mapping->address);
        context_leave(&scope);
    }
    if (result == CUDA_SUCCESS && mapping->opens > 0)
        mapping->opens--;
    return result;
}

CUresult memory_close(memory_close_function *next, CUdeviceptr address)
{
    CUresult result = CUDA_SUCCESS;
    pthread_mutex_lock(&lock);
    struct mapping *mapping = mapping_at(address);
    if (!mapping)
        result = next(address);
    else if (mapping->absorbed > 0)
        mapping->absorbed--;
    else
        result = close_in_driver(next, mapping);

    if (mapping && mapping->opens == 0 && mapping->absorbed == 0) {
        HASH_DEL(mappings, mapping);
        free(mapping);
    }
    pthread_mutex_unlock(&lock);
    return explain(HOOK_MEMORY_CLOSE, result, CAUSE_UNKNOWN);
}
