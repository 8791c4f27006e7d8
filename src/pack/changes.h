/* Uploading just the bytes that have changed. */
#ifndef GPUFERRY_PACK_CHANGES_H
#define GPUFERRY_PACK_CHANGES_H

#include <stddef.h>

#include "cuda/cuda_context.h"
#include "cuda/kernels/changes.h"

/* What `fresh` and `work` must have room for. Both are aligned to a word. */
static inline size_t changes_room(size_t bytes)
{
    return (bytes + CHANGES_GROUP - 1) / CHANGES_GROUP * CHANGES_GROUP;
}

/*
 * Writes `fresh[i]` to `device[i]` wherever it differs from `old[i]`, and touches no other byte. `device` lies in
 * `memory`. The work may only have been queued on the context's stream, and needs `fresh` and `work` until that has
 * finished.
 */
enum status changes_upload(struct cuda_context *cuda, const struct memory *memory, char *device, const char *fresh,
                           const char *old, char *work, size_t bytes);

#endif
