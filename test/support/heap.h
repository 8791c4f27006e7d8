#ifndef GPUFERRY_TEST_HEAP_H
#define GPUFERRY_TEST_HEAP_H

#include <malloc.h>

/* What malloc has given out and not got back. */
static inline double heap_mib(void)
{
#if __GLIBC_PREREQ(2, 33)
    struct mallinfo2 heap = mallinfo2();
#else
    struct mallinfo heap = mallinfo();
#endif
    return ((double)heap.uordblks + (double)heap.hblkhd) / (1 << 20);
}

#endif
