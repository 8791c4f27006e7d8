/*
 * UCX loads its CUDA module even when UCX_TLS or a configuration file leaves it unused, so only a live context knows
 * which memory it handles. The MPI keeps its context private, but UCX lists each in its tree of diagnostic files.
 */
#include "mpi/route/ucx.h"

#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "loader/object.h"

#define CONTEXTS "/ucp/context"

enum { CONTEXTS_MAX = 8, PATH_BYTES = 128 };
enum { UCS_OK = 0, UCP_ATTR_FIELD_MEMORY_TYPES = 1 << 2, UCS_MEMORY_TYPE_CUDA = 1 };

/* A ucp_context_attr_t, of which UCX writes only the fields asked for. */
struct context_attributes {
    uint64_t field_mask;
    size_t request_size;
    int thread_mode;
    uint64_t memory_types;
};

/* Room for a ucs_string_buffer_t of any version. */
struct text {
    void *opaque[16];
};

/* A ucs_status_t is one byte wide. */
struct ucx {
    int8_t (*list)(const char *path, void (*visit)(const char *name, void *data), void *data);
    int8_t (*read)(const char *path, struct text *text);
    void (*text_init)(struct text *text);
    const char *(*text_string)(const struct text *text);
    void (*text_cleanup)(struct text *text);
    int8_t (*query)(void *context, struct context_attributes *attributes);
};

struct listing {
    int count;
    char paths[CONTEXTS_MAX][PATH_BYTES];
};

static bool bind_function(void *field, const char *name)
{
    void *function = object_any_symbol(name);
    memcpy(field, &function, sizeof function);
    return function != NULL;
}

static bool bind_ucx(struct ucx *ucx)
{
    return bind_function(&ucx->list, "ucs_vfs_path_list_dir") && bind_function(&ucx->read, "ucs_vfs_path_read_file") &&
           bind_function(&ucx->text_init, "ucs_string_buffer_init") &&
           bind_function(&ucx->text_string, "ucs_string_buffer_cstr") &&
           bind_function(&ucx->text_cleanup, "ucs_string_buffer_cleanup") &&
           bind_function(&ucx->query, "ucp_context_query");
}

static void note_context(const char *name, void *data)
{
    struct listing *listing = data;
    if (listing->count < CONTEXTS_MAX)
        snprintf(listing->paths[listing->count], PATH_BYTES, CONTEXTS "/%s/memory_address", name);
    listing->count++;
}

static bool context_handles_cuda(const struct ucx *ucx, const char *path)
{
    struct text text = {0};
    ucx->text_init(&text);
    uintptr_t context = ucx->read(path, &text) == UCS_OK ? strtoull(ucx->text_string(&text), NULL, 16) : 0;
    ucx->text_cleanup(&text);

    struct context_attributes attributes = {.field_mask = UCP_ATTR_FIELD_MEMORY_TYPES};
    return context && ucx->query((void *)context, &attributes) == UCS_OK &&
           attributes.memory_types >> UCS_MEMORY_TYPE_CUDA & 1;
}

bool ucx_handles_cuda(void)
{
    struct ucx ucx;
    struct listing listing = {0};
    if (!bind_ucx(&ucx) || ucx.list(CONTEXTS, note_context, &listing) != UCS_OK || listing.count > CONTEXTS_MAX)
        return false;
    for (int i = 0; i < listing.count; i++)
        if (!context_handles_cuda(&ucx, listing.paths[i]))
            return false;
    return listing.count > 0;
}
