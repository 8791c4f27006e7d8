/*
 * Copies, queued on a context's stream. Host memory may be pageable or pinned, but one copy must not cross the end of a
 * pinned range.
 */
#ifndef GPUFERRY_CUDA_COPY_H
#define GPUFERRY_CUDA_COPY_H

#include <stddef.h>

#include "base/status.h"
#include "cuda/stream.h"

enum copy_direction { COPY_DOWNLOAD, COPY_UPLOAD, COPY_ON_DEVICE };

/* A small upload avoids the context switch that it would cost on a time-sliced GPU. */
enum status copy_bytes(struct cuda_context *cuda, enum copy_direction direction, void *to, const void *from,
                       size_t bytes);

/* One end of a strided copy: the distances in bytes between rows and between slices. */
struct copy_grid {
    void *start;
    size_t row_pitch;
    size_t slice_pitch;
};

/* Copies `slices` times `rows` rows of `width` bytes, in as few calls as the driver's limits on pitches allow. */
enum status copy_strided(struct cuda_context *cuda, enum copy_direction direction, struct copy_grid to,
                         struct copy_grid from, size_t width, size_t rows, size_t slices);

#endif
