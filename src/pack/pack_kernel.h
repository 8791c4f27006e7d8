/* Moving a shape with one launch of the pack kernel. */
#ifndef GPUFERRY_PACK_PACK_KERNEL_H
#define GPUFERRY_PACK_PACK_KERNEL_H

#include "pack/pack.h"

/* Whether the kernel beats copies here, and is ready. `on_device` tells where the packed bytes are. */
bool pack_kernel_pays(const struct pack *pack, bool on_device);

/* For a move that pays. False if the kernel cannot reach the packed bytes or fails to start; nothing has moved then. */
bool pack_kernel_queue(const struct pack *pack);

/*
 * Whether the shape's table is on the device, or may be put there although copies would do. That is not at its first
 * use, as a type may be made for one message, nor beside the application's work, for which the upload might wait.
 */
bool pack_kernel_shape_recurs(const struct pack *pack);

/* pack_kernel_queue as a part of the batch, for a move that pays or whose shape recurs. */
bool pack_kernel_join_batch(const struct pack *pack, enum batch_path path, bool *refused);

#endif
