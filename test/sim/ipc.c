#include "sim/ipc.h"

#include <stdlib.h>

#include "base/table.h"
#include "sim/devices.h"
#include "sim/queue.h"
#include "sim/region.h"

_Static_assert(sizeof(struct ticket) == sizeof(CUipcMemHandle), "a ticket fills a handle, without padding");

static struct import {
    struct ticket ticket;
    struct region *region;
    int opens;
    struct import *prev, *next;
} * imports;

static uint64_t seal(const struct ticket *ticket)
{
    return table_hash(ticket, offsetof(struct ticket, seal));
}

void ticket_write(struct ticket ticket, char handle[64])
{
    ticket.owner = heap_own_name;
    ticket.seal = seal(&ticket);
    memcpy(handle, &ticket, sizeof ticket);
}

CUresult ticket_read(const char handle[64], bool of_memory, struct ticket *ticket)
{
    memcpy(ticket, handle, sizeof *ticket);
    REQUIRE(ticket->seal == seal(ticket) && (ticket->address != 0) == of_memory);
    return ticket->owner.inode == heap_own_name.inode ? CUDA_ERROR_INVALID_CONTEXT : CUDA_SUCCESS;
}

CUresult cuIpcGetMemHandle(CUipcMemHandle *handle, CUdeviceptr address)
{
    ENTER(NEED_CONTEXT);
    if (switches.tegra)
        return CUDA_ERROR_NOT_SUPPORTED;
    struct region *region = region_at(address);
    REQUIRE(handle && region && region->kind == REGION_DEVICE);
    block_export(&region->block);
    ticket_write((struct ticket){.block = region->block, .address = region->start}, handle->reserved);
    return CUDA_SUCCESS;
}

static struct import *import_of(const struct region *region)
{
    struct import *import = imports;
    while (import->region != region)
        import = import->next;
    return import;
}

static void release_import(struct region *region)
{
    struct import *import = import_of(region);
    block_unimport(&import->ticket.owner, &import->ticket.block, region->bytes);
    heap_give_addresses(region->start, region->size);
    DL_DELETE(imports, import);
    free(import);
}

void ipc_close_all(void)
{
    while (imports)
        region_remove(imports->region);
}

static bool overlap_in_owner(const struct ticket *a, const struct ticket *b)
{
    return a->owner.inode == b->owner.inode && a->address < b->address + b->block.size &&
           b->address < a->address + a->block.size;
}

static bool freed(const struct ticket *ticket)
{
    const struct heap_header *header = heap_peer_header(&ticket->owner);
    return header && block_freed(header, &ticket->block);
}

/* Gives the mapping to share, if there is one. An old driver maps no address of the owner's twice. A current one takes
 * the handle of a freed allocation for that of its successor at the same address. */
static CUresult find_import(const struct ticket *ticket, const struct context *context, struct import **found)
{
    for (struct import *import = imports; import; import = import->next) {
        const struct context *holder = import->region->context;
        if (holder->device != context->device || !overlap_in_owner(&import->ticket, ticket))
            continue;
        if (switches.old_ipc && holder == context)
            return CUDA_ERROR_ALREADY_MAPPED;
        if (import->ticket.block.word == ticket->block.word ||
            (!*found && import->ticket.address == ticket->address && freed(ticket) && !freed(&import->ticket))) {
            *found = import;
        }
    }
    return !*found || (*found)->region->context == context ? CUDA_SUCCESS : CUDA_ERROR_INVALID_HANDLE;
}

static CUresult add_import(const struct ticket *ticket, struct context *context, struct import **added)
{
    struct region model = {.kind = REGION_IMPORTED,
                           .size = ticket->block.size,
                           .context = context,
                           .device = device_of_card(ticket->block.card),
                           .release = release_import};
    REQUIRE(model.device >= 0);
    if (model.device != context->device && !switches.peer_access)
        return CUDA_ERROR_PEER_ACCESS_UNSUPPORTED;
    model.start = heap_take_addresses(model.size);
    if (!model.start)
        return CUDA_ERROR_OUT_OF_MEMORY;
    model.bytes = block_import(&ticket->owner, &ticket->block);
    if (!model.bytes) {
        heap_give_addresses(model.start, model.size);
        return CUDA_ERROR_INVALID_VALUE;
    }
    struct import *import = sim_allocate(sizeof *import);
    import->ticket = *ticket;
    import->region = region_add(&model);
    DL_PREPEND(imports, import);
    *added = import;
    return CUDA_SUCCESS;
}

static CUresult open_memory(struct context *context, CUdeviceptr *address, CUipcMemHandle handle, unsigned flags,
                            bool counted)
{
    if (switches.tegra)
        return CUDA_ERROR_NOT_SUPPORTED;
    struct ticket ticket;
    struct import *import = NULL;
    REQUIRE(address && flags == CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS);
    TRY(ticket_read(handle.reserved, true, &ticket));
    TRY(find_import(&ticket, context, &import));
    if (import && !counted)
        return CUDA_ERROR_ALREADY_MAPPED;
    if (!import)
        TRY(add_import(&ticket, context, &import));
    import->opens++;
    *address = import->region->start;
    return CUDA_SUCCESS;
}

CUresult cuIpcOpenMemHandle(CUdeviceptr *address, CUipcMemHandle handle, unsigned flags)
{
    ENTER(NEED_CONTEXT);
    return open_memory(context_owner(call.context), address, handle, flags, false);
}

CUresult cuIpcOpenMemHandle_v2(CUdeviceptr *address, CUipcMemHandle handle, unsigned flags)
{
    ENTER(NEED_CONTEXT);
    return open_memory(context_owner(call.context), address, handle, flags, true);
}

CUresult cuIpcCloseMemHandle(CUdeviceptr address)
{
    ENTER(NEED_CONTEXT);
    struct region *region = region_starting(address, REGION_IMPORTED);
    REQUIRE(region);
    if (import_of(region)->opens == 1)
        queue_drain(region->context);
    region = region_starting(address, REGION_IMPORTED);
    REQUIRE(region);
    if (--import_of(region)->opens == 0)
        region_remove(region);
    return CUDA_SUCCESS;
}
