/*
 * A few words that each local rank keeps up for the others to read, each under a key that is never used for anything
 * else. A word that finds no room stays absent, so absence must be the safe reading. The caller serialises its writes.
 */
#ifndef GPUFERRY_NODE_BOARD_H
#define GPUFERRY_NODE_BOARD_H

#include <stdint.h>

/* A value of 0 takes the word down. */
void board_write(uint64_t key, uint64_t value);

/* 0 if it is absent. */
uint64_t board_read(int local_rank, uint64_t key);

#endif
