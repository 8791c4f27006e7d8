/* The way of last resort, for any shape in any memory: list the runs, and move them in the order of their addresses. */
#ifndef GPUFERRY_PACK_PACK_SORTED_H
#define GPUFERRY_PACK_PACK_SORTED_H

#include "pack/pack.h"

/* The packed bytes must be on the host. Returns when the move is done. */
enum status pack_sorted_move(const struct pack *pack);

#endif
