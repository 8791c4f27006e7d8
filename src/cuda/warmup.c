#include "cuda/warmup.h"

#include "base/tuning.h"

static _Thread_local struct {
    unsigned next, count;
    struct cold_buffer {
        const char *data;
        size_t bytes;
    } buffers[WARMUP_BUFFERS];
} cold;

void warmup_note(const void *data, size_t bytes)
{
    if (bytes > WARMUP_BYTES_MAX)
        return;
    cold.buffers[cold.next++ % WARMUP_BUFFERS] = (struct cold_buffer){data, bytes};
    cold.count += cold.count < WARMUP_BUFFERS;
}

/* Without this, x86 is asked to fetch the lines only for reading, which gains nothing. */
#ifdef __x86_64__
__attribute__((target("prfchw")))
#endif
void warmup_fetch_one(void)
{
    if (cold.count == 0)
        return;
    cold.count--;
    struct cold_buffer buffer = cold.buffers[--cold.next % WARMUP_BUFFERS];
    for (size_t at = 0; at < buffer.bytes; at += CPU_LINE)
        __builtin_prefetch(buffer.data + at, 1);
}
