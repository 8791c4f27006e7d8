#include "base/tuning.h"
#include "cuda/ordered_download.h"
#include "cuda/pool.h"
#include "cuda/units.h"

enum { ROOM = 2 * WATCHED_DOWNLOAD_MAX, GUARD = 0x11 };

struct download {
    struct cuda_context *cuda;
    unsigned char *from, *to;
    struct memory memory;
    struct context_scope scope;
};

static struct download start_downloads_of(enum device_kind kind, bool pinned)
{
    struct download download = {.cuda = start_gpu(), .from = device_alloc(kind, ROOM)};
    static struct pool_block block;
    OK(pool_take(pinned ? download.cuda : NULL, ROOM, &block));
    download.to = (unsigned char *)block.data;
    pointer_describe(download.from, &download.memory);
    OK(cuda_enter(download.cuda, &download.scope));
    EXPECT(ordered_download_is_possible(&download.scope));
    return download;
}

static struct download start_downloads(void)
{
    return start_downloads_of(KIND_DEVICE, true);
}

/* Gives the bytes that are watched. */
static size_t begin(const struct download *download, size_t bytes)
{
    enum status status;
    memset(download->to, GUARD, ROOM);
    size_t watched = ordered_download_watch(download->cuda, download->to, &download->memory, bytes);
    EXPECT(ordered_download_begin(download->to, download->from, bytes, &status));
    OK(status);
    return watched;
}

static void set_bytes(const struct download *download, size_t first, size_t end, unsigned value, CUstream stream)
{
    OK(cuMemsetD8Async(as_address(download->from + first), (unsigned char)value, end - first, stream));
}

static void expect_bytes(const struct download *download, size_t first, size_t end, unsigned value)
{
    for (size_t at = first; at < end; at++)
        EXPECT_EQ(download->to[at], (unsigned char)value);
}

/* Whatever the filler is, some download consists of it, and some begins or ends with it. */
static void download_any_bytes(void)
{
    static const size_t sizes[] = {1, 2, 8, 63, WATCHED_DOWNLOAD_MAX, WATCHED_DOWNLOAD_MAX + 1};
    struct download download = start_downloads();
    for (const size_t *bytes = sizes; bytes < sizes + LENGTH(sizes); bytes++) {
        for (unsigned value = 0; value <= UINT8_MAX; value++) {
            set_bytes(&download, 0, ROOM, value, CU_STREAM_LEGACY);
            set_bytes(&download, *bytes / 2, ROOM, value + 1, CU_STREAM_PER_THREAD);
            OK(ordered_download_end(download.cuda, download.to, begin(&download, *bytes)));
            expect_bytes(&download, 0, *bytes / 2, value);
            expect_bytes(&download, *bytes / 2, *bytes, value + 1);
            expect_bytes(&download, *bytes, ROOM, GUARD);
        }
    }
}

/* The work outlasts the watch. Afterwards nothing more may land. */
static void download_behind_work(void)
{
    struct download download = start_downloads();
    for (unsigned value = 1; value <= 3; value++) {
        device_delay(CU_STREAM_LEGACY, 5);
        set_bytes(&download, 0, ROOM, value, CU_STREAM_LEGACY);
        OK(ordered_download_end(download.cuda, download.to, begin(&download, 8)));
        expect_bytes(&download, 0, 8, value);
        memset(download.to, GUARD, ROOM);
        OK(cuCtxSynchronize());
        expect_bytes(&download, 0, ROOM, GUARD);
    }
}

static void download_watched(void)
{
    struct download download = start_downloads();
    bool watches = cuda_identity(download.cuda)->concurrent_managed_access;
    set_bytes(&download, 0, ROOM, 0, CU_STREAM_LEGACY);
    for (size_t bytes = 1; bytes <= WATCHED_DOWNLOAD_MAX + 1; bytes++) {
        long long waits = simcuda_calls("cuStreamSynchronize");
        OK(ordered_download_end(download.cuda, download.to, begin(&download, bytes)));
        expect_bytes(&download, 0, bytes, 0);
        EXPECT_EQ(simcuda_calls("cuStreamSynchronize") - waits, !watches || bytes > WATCHED_DOWNLOAD_MAX);
    }
}

/* The driver may finish these on the CPU, and write a byte twice. */
static void download_unwatched(void)
{
    for (int pinned = 0; pinned < 2; pinned++) {
        struct download download = start_downloads_of(pinned ? KIND_MANAGED : KIND_DEVICE, pinned);
        EXPECT_EQ(ordered_download_watch(download.cuda, download.to, &download.memory, 8), 0);
    }
}

/* The copy has yet to run, and the test stands in for all of it but one byte. */
static void download_in_part(void)
{
    struct download download = start_downloads();
    for (size_t late = 0; late < WATCHED_DOWNLOAD_MAX; late++) {
        set_bytes(&download, 0, ROOM, 5, CU_STREAM_LEGACY);
        EXPECT_EQ(begin(&download, WATCHED_DOWNLOAD_MAX), WATCHED_DOWNLOAD_MAX);
        EXPECT(download.to[late] != 5);
        for (size_t at = 0; at < WATCHED_DOWNLOAD_MAX; at++)
            download.to[at] = at == late ? download.to[at] : 5;
        OK(ordered_download_end(download.cuda, download.to, WATCHED_DOWNLOAD_MAX));
        expect_bytes(&download, 0, WATCHED_DOWNLOAD_MAX, 5);
    }
}

const struct named_case download_cases[] = {
    {"download-any-bytes", download_any_bytes}, {"download-behind-work", download_behind_work},
    {"download-watched", download_watched},     {"download-unwatched", download_unwatched},
    {"download-in-part", download_in_part},     {0},
};
