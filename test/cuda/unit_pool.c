#include <pthread.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/settings.h"
#include "base/tuning.h"
#include "cuda/kernel.h"
#include "cuda/pin.h"
#include "cuda/pool.h"
#include "cuda/units.h"

static bool is_pinned(const void *address)
{
    struct memory memory;
    pointer_describe(address, &memory);
    return memory.kind == MEMORY_PINNED;
}

static size_t pinned_bytes(void)
{
    return settings_get()->pinned_max - pin_room();
}

/* Whether the kernel can read the byte, which unlike the CPU it reports without a signal. */
static bool is_readable(const char *address)
{
    int ends[2];
    OK(pipe(ends));
    bool readable = write(ends[1], address, 1) == 1;
    close(ends[0]);
    close(ends[1]);
    return readable;
}

static size_t count_mappings(void)
{
    FILE *maps = fopen("/proc/self/maps", "r");
    EXPECT(maps);
    size_t lines = 0;
    for (int c = fgetc(maps); c != EOF; c = fgetc(maps))
        lines += c == '\n';
    fclose(maps);
    return lines;
}

static void blocks_are_whole_and_apart(void)
{
    static const size_t sizes[] = {0, 1, 64, 65, 4096, 32768, 32769, 65536, 65537, 81920, 81921, MIB - 1, MIB, MIB + 1};
    struct cuda_context *cuda = start_gpu();
    struct pool_block blocks[2 * LENGTH(sizes)];
    for (unsigned i = 0; i < LENGTH(blocks); i++) {
        OK(pool_take(cuda, sizes[i / 2], &blocks[i]));
        EXPECT(is_pinned(blocks[i].data) && (uintptr_t)blocks[i].data % 64 == 0);
        pattern_write(blocks[i].data, 0, sizes[i / 2], i);
    }
    for (unsigned i = 0; i < LENGTH(blocks); i++) {
        EXPECT_PATTERN(blocks[i].data, sizes[i / 2], i);
        if (sizes[i / 2] == MIB)
            EXPECT(is_readable(blocks[i].data + MIB - 1) && !is_readable(blocks[i].data + MIB));
        pool_give(&blocks[i]);
        pool_give(&blocks[i]);
    }
    EXPECT_EQ(pool_take(cuda, SIZE_MAX, blocks), STATUS_NO_MEMORY);
    pool_trim();
    EXPECT_EQ(pinned_bytes(), 0);
}

static void lazy_and_reused(void)
{
    struct cuda_context *cuda = start_gpu();
    struct pool_block block;
    OK(pool_take(NULL, MIB, &block));
    EXPECT(!is_pinned(block.data) && pinned_bytes() == 0);
    char *data = block.data;
    for (size_t bytes = MIB; bytes >= MIB / 4; bytes /= 2) {
        pool_give(&block);
        OK(pool_take(cuda, bytes, &block));
        EXPECT(block.data == data && is_pinned(data) && pinned_bytes() == MIB);
    }
    pool_give(&block);
    pool_trim();
}

/* Needs a cap of 8 MiB. */
static void capped(void)
{
    struct cuda_context *cuda = start_gpu();
    struct pool_block blocks[12], large;
    for (size_t i = 0; i < LENGTH(blocks); i++) {
        OK(pool_take(cuda, MIB, &blocks[i]));
        EXPECT_EQ(is_pinned(blocks[i].data), i < 8);
    }
    for (size_t i = 0; i < LENGTH(blocks); i++)
        pool_give(&blocks[i]);

    OK(pool_take(cuda, 10 * MIB, &large));
    EXPECT(!is_pinned(large.data) && pinned_bytes() == 8 * MIB);
    pool_give(&large);
    OK(pool_take(cuda, 6 * MIB, &large));
    EXPECT(is_pinned(large.data) && pinned_bytes() == 8 * MIB);
    pool_give(&large);
    pool_trim();
}

static void changing_sizes_stay_flat(void)
{
    struct cuda_context *cuda = start_gpu();
    struct pool_block block;
    for (size_t bytes = 64 * KIB; bytes <= 16 * MIB; bytes += bytes / 8) {
        OK(pool_take(cuda, bytes, &block));
        pool_give(&block);
        EXPECT(pinned_bytes() <= 3 * bytes + 16 * MIB);
    }
    pool_trim();
}

static void many_blocks_need_few_mappings(void)
{
    enum { COUNT = 100000 };
    static struct pool_block blocks[COUNT];
    size_t before = count_mappings();
    for (size_t i = 0; i < COUNT; i++)
        OK(pool_take(NULL, i % 2 ? POOL_GUARDED_MIN : i % 4096, &blocks[i]));
    EXPECT(count_mappings() < before + 10000);
    for (size_t i = 0; i < COUNT; i++)
        pool_give(&blocks[i]);
    pool_trim();
    EXPECT(count_mappings() < before + 1000);
}

static void data_outlives_a_reset(void)
{
    struct pool_block block;
    OK(pool_take(start_gpu(), MIB, &block));
    char *data = block.data;
    pattern_write(data, 0, MIB, 5);
    OK(cuDevicePrimaryCtxReset(0));
    EXPECT(!is_pinned(data));
    EXPECT_PATTERN(data, MIB, 5);
    pool_give(&block);
    OK(pool_take(start_gpu(), MIB, &block));
    EXPECT(block.data == data && is_pinned(data) && pinned_bytes() == MIB);
    pool_give(&block);
    OK(cuDevicePrimaryCtxReset(0));
    pool_trim();
    EXPECT_EQ(pinned_bytes(), 0);
}

static void refusal_is_not_retried_at_once(void)
{
    struct cuda_context *cuda = start_gpu();
    simcuda_fail("cuMemHostRegister=2");
    long long before = simcuda_calls("cuMemHostRegister");
    for (int i = 0; i < 1000; i++) {
        struct pool_block block;
        OK(pool_take(cuda, MIB, &block));
        pool_give(&block);
    }
    long long attempts = simcuda_calls("cuMemHostRegister") - before;
    EXPECT(attempts >= 1 && attempts < 10);
}

static void *churn(void *cuda)
{
    unsigned seed = (unsigned)syscall(SYS_gettid);
    for (int round = 0; round < 300; round++) {
        struct pool_block block;
        size_t bytes = (size_t)1 << rand_r(&seed) % 18;
        OK(pool_take(cuda, bytes, &block));
        pattern_write(block.data, 0, bytes, seed);
        sched_yield();
        EXPECT_PATTERN(block.data, bytes, seed);
        pool_give(&block);
    }
    return NULL;
}

static void threads_get_their_own_blocks(void)
{
    struct cuda_context *cuda = start_gpu();
    pthread_t threads[4];
    for (size_t i = 0; i < LENGTH(threads); i++)
        OK(pthread_create(&threads[i], NULL, churn, cuda));
    for (size_t i = 0; i < LENGTH(threads); i++)
        OK(pthread_join(threads[i], NULL));
    pool_trim();
    EXPECT_EQ(pinned_bytes(), 0);
}

/* A block changes its use only where none of the right one is free. */
static void blocks_keep_their_use(void)
{
    struct cuda_context *cuda = start_gpu();
    struct pool_block blocks[POOL_USES];
    char *first[POOL_USES] = {0};
    for (int round = 0; round < 3; round++) {
        for (enum pool_use use = 0; use < POOL_USES; use++) {
            OK(pool_take_for(use, cuda, MIB, &blocks[use]));
            EXPECT(round == 0 || blocks[use].data == first[use]);
            first[use] = blocks[use].data;
        }
        for (enum pool_use use = 0; use < POOL_USES; use++)
            pool_give(&blocks[use]);
    }
    for (int i = 0; i < POOL_USES; i++)
        OK(pool_take_for(POOL_FOR_UPLOAD, cuda, MIB, &blocks[i]));
    EXPECT(blocks[0].data == first[POOL_FOR_UPLOAD] && blocks[1].data == first[POOL_FOR_DOWNLOAD]);
}

static void overruns_land_in_slack(void)
{
    struct pool_block first, second, limited;
    pool_expect_overruns();
    OK(pool_take(NULL, MIB, &first));
    OK(pool_take(NULL, MIB, &second));
    EXPECT(first.has_slack && second.has_slack);
    pattern_write(first.data, 0, MIB, 1);
    pattern_write(second.data, 0, MIB, 2);
    memset(first.data + MIB, 0, POOL_SLACK_MIN);
    memset(second.data + MIB, 0, POOL_SLACK_MIN);
    EXPECT_PATTERN(first.data, MIB, 1);
    EXPECT_PATTERN(second.data, MIB, 2);

    /* Its chunk may later serve a receive. */
    struct pool_block sparse;
    OK(pool_take_sparse(pool_size_for_slack(1), &sparse));
    EXPECT(sparse.has_slack);
    pool_give(&sparse);

    struct pool_block padded[POOL_PADDED_MAX];
    for (size_t i = 0; i < LENGTH(padded); i++) {
        OK(pool_take(NULL, pool_size_for_slack(1), &padded[i]));
        EXPECT(padded[i].has_slack);
    }
    EXPECT_EQ(pool_size_for_slack(1), 1);
    pool_give(&padded[0]);
    EXPECT_EQ(pool_size_for_slack(1), POOL_GUARDED_MIN);

    static const int resources[] = {RLIMIT_AS, RLIMIT_DATA};
    for (size_t i = 0; i < LENGTH(resources); i++) {
        OK(setrlimit(resources[i], &(struct rlimit){(rlim_t)1 << 60, RLIM_INFINITY}));
        pool_expect_overruns();
        OK(pool_take(NULL, MIB, &limited));
        EXPECT(!limited.has_slack && !pool_gives_slack(MIB));
        OK(setrlimit(resources[i], &(struct rlimit){RLIM_INFINITY, RLIM_INFINITY}));
    }
}

/* Only the page that is touched is there, and not a huge one. */
static void sparse_blocks_stay_empty(void)
{
    struct pool_block block;
    unsigned char resident[2];
    size_t page = (size_t)getpagesize();
    OK(pool_take_sparse(8 * MIB, &block));
    char *middle = block.data + 4 * MIB;
    middle += -as_address(middle) % (2 * page);
    *middle = 1;
    OK(mincore(middle, 2 * page, resident));
    EXPECT(resident[0] & 1 && !(resident[1] & 1));
}

static void kernel_addresses(void)
{
    struct cuda_context *cuda = start_gpu();
    struct pool_block block;
    OK(pool_take(cuda, MIB, &block));
    char *data = block.data;
    EXPECT(kernel_address(cuda, data, MIB));
    EXPECT_EQ(kernel_address(cuda, data + 100, 1), kernel_address(cuda, data, 1) + 100);
    EXPECT(!kernel_address(cuda, data + 1, MIB));
    pool_give(&block);
    pool_trim();
    EXPECT(!kernel_address(cuda, data, 1));

    OK(pool_take(cuda, MIB, &block));
    EXPECT(kernel_address(cuda, block.data, 1));
    OK(cuDevicePrimaryCtxReset(0));
    EXPECT(!kernel_address(cuda, block.data, 1));
    EXPECT(!kernel_address(start_gpu(), block.data, 1));
    pool_give(&block);
}

const struct named_case pool_cases[] = {
    {"kernel-addresses", kernel_addresses},
    {"sparse", sparse_blocks_stay_empty},
    {"slack", overruns_land_in_slack},
    {"uses", blocks_keep_their_use},
    {"blocks", blocks_are_whole_and_apart},
    {"lazy", lazy_and_reused},
    {"capped", capped},
    {"flat", changing_sizes_stay_flat},
    {"many", many_blocks_need_few_mappings},
    {"pool-reset", data_outlives_a_reset},
    {"refusal", refusal_is_not_retried_at_once},
    {"pool-threads", threads_get_their_own_blocks},
    {0},
};
