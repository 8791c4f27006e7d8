/* Spills: room in the shared file, made for one message that no slot can hold and given back when it is read. */
#ifndef GPUFERRY_NODE_SPILL_H
#define GPUFERRY_NODE_SPILL_H

#include <stddef.h>
#include <stdint.h>

#include "base/status.h"

/* Commits the memory now, so that a shortage is an error here and not a SIGBUS later. */
enum status spill_create(size_t bytes, uint64_t *place);

enum status spill_map(int local_rank, uint64_t place, size_t bytes, char **data);
void spill_unmap(char *data, size_t bytes);

/* Either side may do this. */
void spill_discard(int local_rank, uint64_t place, size_t bytes);

#endif
