#include "node/relay.h"

#include <stdio.h>

#include "cuda/copy.h"
#include "node/exposure.h"
#include "node/segment.h"
#include "node/waker.h"

struct errand {
    struct relay *relay;
    int owner;
};

static enum status ask(const struct errand *errand)
{
    struct relay *relay = errand->relay;
    relay->asked = true;
    waker_call(errand->owner);
    while (relay->asked && waker_listens(errand->owner))
        sched_yield();
    if (relay->asked)
        return status_fail(STATUS_FAILED, "Free each window before MPI_Finalize.", "rank %d has entered MPI_Finalize",
                           segment_world_rank(errand->owner));
    relay->count = 0;
    if (!relay->failed)
        return STATUS_OK;
    return status_fail(STATUS_FAILED, "Keep memory allocated for as long as it is in a window.",
                       "rank %d could not copy its window's memory: %.*s", segment_world_rank(errand->owner),
                       (int)sizeof relay->cause, relay->cause);
}

/* One copy takes only rows that go up in memory, and do not overlap. */
static enum status list_strip(void *context, const struct strip *strip)
{
    const struct errand *errand = context;
    struct relay *relay = errand->relay;
    size_t rows = strip->rows.stride >= (int64_t)strip->width ? strip->rows.count : 1;
    enum status status = STATUS_OK;
    for (struct strip slice = *strip; slice.slices.count > 0; strip_advance(&slice, &slice.slices, 1)) {
        for (struct strip row = slice; row.rows.count > 0; strip_advance(&row, &row.rows, rows)) {
            if (relay->count >= RELAY_COPIES_MAX && (status = ask(errand)) != STATUS_OK)
                return status;
            relay->copies[relay->count++] = (struct relay_copy){.address = row.address,
                                                                .stride = rows > 1 ? (uint64_t)row.rows.stride : 0,
                                                                .packed = (uint32_t)row.packed,
                                                                .pitch = rows > 1 ? (uint32_t)row.rows.pitch : 0,
                                                                .width = (uint32_t)row.width,
                                                                .rows = (uint32_t)rows};
        }
    }
    return status;
}

static enum status move_piece(const struct relay_target *target, const struct shape_range *piece, char *packed,
                              bool writing)
{
    struct window_area *area = &segment.areas[target->local_rank].windows;
    struct relay *relay = &area->relay;
    struct errand errand = {relay, target->local_rank};
    ticket_lock_take(&relay->lock);
    relay->exposure = (uint32_t)(target->exposure - area->exposures);
    relay->range = (uint32_t)target->range;
    relay->writing = writing;
    relay->count = 0;
    if (writing)
        memcpy(relay->data, packed, piece->length);
    enum status status = strip_walk(piece, list_strip, &errand);
    if (status == STATUS_OK && (status = ask(&errand)) == STATUS_OK && !writing)
        memcpy(packed, relay->data, piece->length);
    ticket_lock_drop(&relay->lock);
    return status;
}

enum status relay_move(const struct relay_target *target, struct shape_range data, char *packed, bool writing)
{
    enum status status = STATUS_OK;
    for (size_t done = 0, bytes = data.length; done < bytes && status == STATUS_OK; done += RELAY_BYTES) {
        data.length = bytes - done < RELAY_BYTES ? bytes - done : RELAY_BYTES;
        status = move_piece(target, &data, packed + done, writing);
        data.offset += data.length;
    }
    return status;
}

/* NULL unless the copy stays within its range and within the relay's data. */
static struct cuda_context *context_for(const struct relay *relay, const struct relay_copy *copy)
{
    uint64_t reach, last, steps = copy->rows - UINT64_C(1);
    if (!copy->rows || !copy->width || __builtin_mul_overflow(steps, copy->stride, &reach) ||
        __builtin_add_overflow(reach, copy->width - 1, &reach) || __builtin_add_overflow(copy->address, reach, &last) ||
        copy->packed + steps * copy->pitch + copy->width > RELAY_BYTES)
        return NULL;
    return exposure_context(relay->exposure, relay->range, copy->address, last);
}

static enum status make_copies(struct relay *relay)
{
    struct cuda_context *used = NULL;
    enum status status = STATUS_OK;
    for (uint32_t i = 0; i < relay->count && i < RELAY_COPIES_MAX && status == STATUS_OK; i++) {
        struct relay_copy copy = relay->copies[i];
        struct cuda_context *cuda = context_for(relay, &copy);
        if (!cuda) {
            status = status_fail(STATUS_BAD_BUFFER, "", "it has been detached");
            break;
        }
        used = cuda;
        struct copy_grid device = {(void *)(uintptr_t)copy.address, copy.stride, 0};
        struct copy_grid host = {relay->data + copy.packed, copy.pitch, 0};
        status = relay->writing ? copy_strided(cuda, COPY_UPLOAD, device, host, copy.width, copy.rows, 1)
                                : copy_strided(cuda, COPY_DOWNLOAD, host, device, copy.width, copy.rows, 1);
    }
    return used ? stream_settle(used, status) : status;
}

void relay_serve(void)
{
    struct relay *relay = &segment_own_area()->windows.relay;
    if (!relay->asked)
        return;
    if ((relay->failed = make_copies(relay) != STATUS_OK))
        snprintf(relay->cause, sizeof relay->cause, "%s", status_cause());
    relay->asked = false;
}
