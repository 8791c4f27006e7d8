/* Uploading just the bytes that have changed. */
#ifndef GPUFERRY_PACK_CHANGES_H
#define GPUFERRY_PACK_CHANGES_H

#include <stddef.h>

#include "cuda/cuda_context.h"

/*
 * Writes `fresh[i]` to `device[i]` wherever it differs from `old[i]`, and touches no other byte. `device` lies in
 * `memory`. `old` is used up as working space. Returns when the bytes have landed. It is quickest if `fresh` and `old`
 * are pinned and aligned to 8 bytes.
 */
enum status changes_upload(struct cuda_context *cuda, const struct memory *memory, char *device, const char *fresh,
                           char *old, size_t bytes);

#endif
