/* Device memory shared between processes. */
#ifndef GPUFERRY_CUDA_IPC_H
#define GPUFERRY_CUDA_IPC_H

#include "base/status.h"
#include "cuda/cuda_context.h"

/* Exports the whole allocation. Refused on drivers that do not count opens: there, a peer's own open could fail. */
enum status ipc_export(struct gpu *gpu, const struct memory *memory, CUipcMemHandle *handle);

enum status ipc_open(struct gpu *gpu, const CUipcMemHandle *handle, void **base);

/* Does nothing once the gpu is dead: the mapping went with the context. */
void ipc_close(struct gpu *gpu, void *base);

#endif
