#include "node/exposure.h"

#include "node/grant.h"
#include "node/inbox.h"
#include "node/record.h"
#include "node/segment.h"

static bool grant(struct exposure *exposure, const struct buffer *buffer, enum exposure_manner manner, int worker)
{
    const struct memory *memory = &buffer->memory;
    if (manner == EXPOSE_NOTHING || !buffer->contiguous || buffer->place != BUFFER_DEVICE ||
        memory->kind != MEMORY_DEVICE)
        return false;
    return worker == segment.self ||
           (exposure->granted = manner == EXPOSE_AT_ONCE ? grant_hold(worker, buffer->cuda, memory, &exposure->grant)
                                                         : grant_acquire(worker, buffer->cuda, memory,
                                                                         buffer->contiguous, &exposure->grant));
}

bool exposure_post(struct exposure *exposure, const struct buffer *buffer, enum exposure_manner manner,
                   struct envelope envelope, int worker)
{
    struct record *record = record_take();
    if (!record)
        return false;
    *exposure = (struct exposure){.answer = buffer->bytes ? EXPOSURE_DECLINED : EXPOSURE_DONE};
    if (!buffer->bytes || !grant(exposure, buffer, manner, worker)) {
        record_post_note(record, RECORD_NOTE, buffer->bytes, envelope, worker);
        return true;
    }
    exposure->record = record;
    exposure->answer = EXPOSURE_PENDING;
    record->envelope = envelope;
    record->length = buffer->bytes;
    record->grant = exposure->grant;
    record->offset = (uintptr_t)buffer->contiguous - (worker == segment.self ? 0 : buffer->memory.base);
    record_set_state(record, RECORD_PULLABLE);
    record_post(record, worker);
    return true;
}

enum exposure_answer exposure_poll(struct exposure *exposure)
{
    if (!exposure->record)
        return exposure->answer;
    uint32_t state = exposure->record->state;
    if (state == RECORD_PULLABLE || state == RECORD_PULLING)
        return EXPOSURE_PENDING;
    if (exposure->granted)
        grant_release(exposure->grant);
    record_give(exposure->record);
    exposure->record = NULL;
    return exposure->answer = state == RECORD_PULLED    ? EXPOSURE_DONE
                              : state == RECORD_REFUSED ? EXPOSURE_DECLINED
                                                        : EXPOSURE_FAILED;
}

bool exposure_take(struct exposed *exposed, struct envelope envelope, struct outcome *outcome)
{
    struct record *record = inbox_take_collective(envelope);
    if (!record)
        return false;
    *exposed = (struct exposed){.bytes = record->length};
    if (record->state == RECORD_NOTE) {
        record_return(record);
    } else if (record_change_state(record, RECORD_PULLABLE, RECORD_PULLING)) {
        exposed->record = record;
        if (import_find(record_owner(record), record->grant, record->offset, exposed->bytes, &exposed->mapped) !=
            STATUS_OK)
            exposed->mapped = (struct mapped){0};
    } else {
        outcome_note(outcome, segment_corrupt("record"));
    }
    return true;
}

void exposure_answer(struct exposed *exposed, enum exposure_answer answer)
{
    if (exposed->record)
        record_set_state(exposed->record, answer == EXPOSURE_DONE       ? RECORD_PULLED
                                          : answer == EXPOSURE_DECLINED ? RECORD_REFUSED
                                                                        : RECORD_FAILED);
    exposed->record = NULL;
}
