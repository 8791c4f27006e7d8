#include "node/board.h"

#include "node/segment.h"

static struct notice *find(int local_rank, uint64_t key, uint64_t wanted)
{
    struct notice *row = segment.areas[local_rank].board[key % BOARD_ROWS];
    for (struct notice *notice = row; notice < row + BOARD_COLUMNS; notice++)
        if (notice->key == wanted)
            return notice;
    return NULL;
}

void board_write(uint64_t key, uint64_t value)
{
    struct notice *notice = find(segment.self, key, key);
    if (notice && !value) {
        notice->key = 0;
    } else if (value && (notice || (notice = find(segment.self, key, 0)))) {
        notice->value = value;
        notice->key = key;
    }
}

/* The place may be given to another key between the two reads. */
uint64_t board_read(int local_rank, uint64_t key)
{
    const struct notice *notice = key ? find(local_rank, key, key) : NULL;
    uint64_t value = notice ? notice->value : 0;
    return value && notice->key == key ? value : 0;
}
