/* Registrations of memory that is registered already. */
#include "hooks/host.h"

enum { UNITS = 16 };

static char *arena;

static char *unit(size_t index)
{
    return arena + index * UNIT;
}

static CUresult pin_units(size_t first, size_t end, unsigned flags)
{
    return cu.pin(unit(first), (end - first) * UNIT, flags);
}

struct span {
    size_t first, end;
};

static const struct span earlier = {2, 6}, laters[] = {{2, 6}, {2, 4}, {2, 8}, {3, 5}, {3, 6}, {4, 8}, {0, 3}, {1, 7}};

static bool inside(struct span inner, struct span outer)
{
    return outer.first <= inner.first && inner.end <= outer.end;
}

static bool overlap(struct span a, struct span b)
{
    return a.first < b.end && b.first < a.end;
}

static void expect_copies(struct span span)
{
    host_expect_copies(unit(span.first), (span.end - span.first) * UNIT);
}

static void expect_only_pinned(size_t first, size_t end)
{
    for (size_t at = 0; at < UNITS; at++)
        EXPECT_EQ(host_pinned(unit(at)) + host_pinned(unit(at + 1) - 1), first <= at && at < end ? 2 : 0);
}

static void expect_none_pinned(void)
{
    expect_only_pinned(0, 0);
}

static void pairs(void)
{
    for (size_t i = 0; i < 2 * LENGTH(laters); i++) {
        struct span both[] = {earlier, laters[i / 2]}, undone = both[i % 2], left = both[1 - i % 2];
        OK(pin_units(both[0].first, both[0].end, 0));
        OK(pin_units(both[1].first, both[1].end, 0));
        expect_copies(both[0]);
        expect_copies(both[1]);
        expect_only_pinned(earlier.first, inside(both[1], earlier) ? earlier.end : 0);
        OK(cu.unpin(unit(undone.first)));
        expect_copies(left);
        expect_only_pinned(earlier.first, undone.first != earlier.first ? earlier.end : 0);
        OK(cu.unpin(unit(left.first)));
        expect_none_pinned();
        EXPECT_EQ(cu.unpin(unit(earlier.first)), CUDA_ERROR_HOST_MEMORY_NOT_REGISTERED);
    }
}

static void pin_tolerantly(struct span span)
{
    CUresult result = pin_units(span.first, span.end, 0);
    EXPECT(result == CUDA_SUCCESS || result == CUDA_ERROR_HOST_MEMORY_ALREADY_REGISTERED);
}

/* Right without the shim: the later registration is taken to have failed, and is never undone. */
static void undone_once(void)
{
    for (size_t i = 0; i < LENGTH(laters); i++) {
        OK(pin_units(earlier.first, earlier.end, 0));
        expect_only_pinned(earlier.first, earlier.end);
        pin_tolerantly(laters[i]);
        pin_tolerantly(laters[i]);
        expect_copies(earlier);
        OK(cu.unpin(unit(earlier.first)));
        host_map(arena, UNITS * UNIT);
        expect_copies(laters[i]);
        expect_none_pinned();
    }
}

/* Likewise, and what only the later one covered is freed while the earlier one lasts. */
static void rest_freed(void)
{
    OK(pin_units(0, 4, 0));
    pin_tolerantly((struct span){2, 6});
    host_map(unit(4), 2 * UNIT);
    expect_copies((struct span){4, 6});
    OK(cu.unpin(unit(0)));
}

/* The registrations of a random walk, oldest first. Those that the bare driver would have accepted are `first_come`. */
static struct claim {
    struct span span;
    bool first_come;
} claims[6];
static size_t claim_count;

static void add_claim(struct span span)
{
    bool first_come = true;
    for (size_t i = 0; i < claim_count; i++)
        first_come &= !(claims[i].first_come && overlap(claims[i].span, span));
    OK(pin_units(span.first, span.end, 0));
    claims[claim_count++] = (struct claim){span, first_come};
}

static size_t undo_order(const struct claim *claim)
{
    return claim->first_come ? 0 : claim->span.end;
}

static void drop_claim(size_t chosen)
{
    OK(cu.unpin(unit(claims[chosen].span.first)));
    for (size_t i = 0; i < claim_count; i++)
        if (claims[i].span.first == claims[chosen].span.first && undo_order(&claims[i]) <= undo_order(&claims[chosen]))
            chosen = i;
    memmove(&claims[chosen], &claims[chosen + 1], (--claim_count - chosen) * sizeof *claims);
}

static void expect_claims(void)
{
    bool pinned[UNITS] = {false};
    for (size_t i = 0; i < claim_count; i++) {
        struct span span = claims[i].span;
        bool crossed = false, overtaken = false;
        for (size_t later = i + 1; later < claim_count; later++) {
            crossed |= overlap(claims[later].span, span) && !inside(claims[later].span, span);
            overtaken |= overlap(claims[later].span, span) && claims[later].first_come;
        }
        if (!overtaken)
            expect_copies(span);
        for (size_t at = span.first; at < span.end; at++)
            pinned[at] |= claims[i].first_come && !crossed;
    }
    for (size_t at = 0; at < UNITS; at++)
        EXPECT_EQ(host_pinned(unit(at)), pinned[at]);
}

static void random_walk(void)
{
    unsigned seed = 1;
    for (int step = 0; step < 300; step++) {
        if (claim_count < LENGTH(claims) && (claim_count == 0 || rand_r(&seed) % 5 < 3)) {
            size_t first = (size_t)rand_r(&seed) % (UNITS - 4);
            add_claim((struct span){first, first + 1 + (size_t)rand_r(&seed) % 4});
        } else {
            drop_claim((size_t)rand_r(&seed) % claim_count);
        }
        expect_claims();
    }
    while (claim_count > 0)
        drop_claim(0);
    expect_none_pinned();
}

static void unaligned(void)
{
    OK(cu.pin(unit(1) + 100, 1000, 0));
    OK(cu.pin(unit(1) + 600, UNIT, 0));
    host_expect_copies(unit(1) + 600, UNIT);
    EXPECT(cu.unpin(unit(1) + 601) != CUDA_SUCCESS);
    OK(cu.unpin(unit(1) + 600));
    host_expect_copies(unit(1) + 100, 1000);
    OK(cu.unpin(unit(1) + 100));
    expect_none_pinned();
}

static unsigned long long pin_identity(const void *pointer)
{
    unsigned long long id = 0;
    OK(cuPointerGetAttribute(&id, CU_POINTER_ATTRIBUTE_BUFFER_ID, as_address(pointer)));
    return id;
}

/* A second owner gets the address of memory that the first freed without unregistering it. */
static void remapped(void)
{
    OK(pin_units(0, 4, 0));
    for (size_t first = 2; first-- > 0;) {
        host_map(unit(0), 4 * UNIT);
        unsigned long long old_pin = pin_identity(unit(first));
        OK(pin_units(first, 4, 0));
        EXPECT(pin_identity(unit(first)) != old_pin);
        host_expect_copies(unit(first), (4 - first) * UNIT);
        OK(cu.unpin(unit(first)));
    }
    OK(cu.unpin(unit(0)));

    OK(pin_units(0, 4, 0));
    OK(munmap(unit(0), 2 * UNIT));
    host_map(unit(2), 2 * UNIT);
    OK(pin_units(2, 6, 0));
    host_map(unit(0), 2 * UNIT);
    expect_copies((struct span){2, 6});
    OK(cu.unpin(unit(0)));
    OK(cu.unpin(unit(2)));
    expect_none_pinned();
}

/* What only an undone registration covered may be freed and reused at once. */
static void reused_after_unregister(void)
{
    OK(pin_units(0, 4, 0));
    OK(pin_units(2, 6, 0));
    OK(cu.unpin(unit(0)));
    host_map(unit(0), 2 * UNIT);
    host_expect_copies(unit(0), 2 * UNIT);
    OK(cu.unpin(unit(2)));
}

static void in_flight(void)
{
    CUstream stream = NULL;
    void *buffer = device_alloc(KIND_DEVICE, 4 * UNIT);
    OK(cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING));
    OK(pin_units(0, 4, 0));
    for (unsigned round = 0; round < 2; round++) {
        device_fill(buffer, 4 * UNIT, round);
        device_delay(stream, 30);
        OK(cuMemcpyDtoHAsync(unit(0), as_address(buffer), 4 * UNIT, stream));
        OK(round == 0 ? pin_units(2, 6, 0) : cu.unpin(unit(2)));
        OK(cuStreamSynchronize(stream));
        EXPECT_PATTERN(unit(0), 4 * UNIT, round);
    }
    OK(cu.unpin(unit(0)));
    OK(cuStreamDestroy(stream));
    device_free(KIND_DEVICE, buffer);
}

/* Memory that is meant for kernels stays pinned where it was, or the overlap is refused. */
static void flags(void)
{
    CUdeviceptr before = 0, after = 0;
    OK(pin_units(2, 6, CU_MEMHOSTREGISTER_DEVICEMAP));
    OK(cuMemHostGetDevicePointer(&before, unit(2), 0));
    OK(pin_units(3, 5, CU_MEMHOSTREGISTER_PORTABLE));
    EXPECT_EQ(pin_units(0, 3, 0), CUDA_ERROR_HOST_MEMORY_ALREADY_REGISTERED);
    EXPECT_EQ(pin_units(2, 6, 0), CUDA_ERROR_HOST_MEMORY_ALREADY_REGISTERED);
    EXPECT(pin_units(4, 5, CU_MEMHOSTREGISTER_IOMEMORY) != CUDA_SUCCESS);
    OK(cu.unpin(unit(3)));
    OK(cuMemHostGetDevicePointer(&after, unit(2), 0));
    EXPECT_EQ(after, before);
    OK(cu.unpin(unit(2)));

    OK(pin_units(2, 6, 0));
    EXPECT_EQ(pin_units(4, 8, CU_MEMHOSTREGISTER_DEVICEMAP), CUDA_ERROR_HOST_MEMORY_ALREADY_REGISTERED);
    expect_only_pinned(2, 6);
    OK(cu.unpin(unit(2)));
    expect_none_pinned();
}

/* A registration that cannot succeed leaves the earlier one as it was. */
static void refused(void)
{
    OK(pin_units(0, 2, 0));
    OK(munmap(unit(3), UNIT));
    EXPECT(pin_units(1, 4, 0) != CUDA_SUCCESS);
    host_map(unit(3), UNIT);
    if (device_simulated()) {
        simcuda_fail("cuMemHostUnregister:1");
        EXPECT_EQ(pin_units(1, 4, 0), CUDA_ERROR_HOST_MEMORY_ALREADY_REGISTERED);
        simcuda_fail("");
    }
    expect_only_pinned(0, 2);
    OK(cu.unpin(unit(0)));
    expect_none_pinned();
}

static void contexts(void)
{
    CUcontext primary = current_context(), second = NULL;

    /* The later claim's context ends: the pin stays, and goes with the earlier claim. */
    OK(pin_units(0, 4, 0));
    OK(cu.create_context(&second, 0, 0));
    OK(pin_units(2, 4, 0));
    host_expect_copies(unit(2), 2 * UNIT);
    OK(cu.destroy_context(second));
    OK(cuCtxSetCurrent(primary));
    EXPECT(host_pinned(unit(0)));
    OK(cu.unpin(unit(0)));
    expect_none_pinned();

    /* The earlier claim's context ends: the later can still be copied and undone. */
    OK(cu.create_context(&second, 0, 0));
    OK(pin_units(8, 12, 0));
    OK(cuCtxSetCurrent(primary));
    OK(pin_units(10, 14, 0));
    OK(cu.destroy_context(second));
    host_expect_copies(unit(10), 4 * UNIT);
    OK(cu.unpin(unit(10)));
    expect_none_pinned();
}

static void reset(void)
{
    OK(pin_units(0, 4, 0));
    OK(pin_units(0, 4, 0));
    reset_device();
    OK(pin_units(0, 4, 0));
    expect_only_pinned(0, 4);
    OK(cu.unpin(unit(0)));
    expect_none_pinned();
}

/* From CUDA 12 on, the driver tells a context from the one that had its handle before a reset. */
static void reset_ends_all(void)
{
    OK(pin_units(0, 4, 0));
    OK(pin_units(2, 6, 0));
    reset_device();
    OK(pin_units(1, 2, 0));
    expect_only_pinned(1, 2);
    OK(cu.unpin(unit(1)));
    EXPECT_EQ(cu.unpin(unit(0)), CUDA_ERROR_HOST_MEMORY_NOT_REGISTERED);
    EXPECT_EQ(cu.unpin(unit(2)), CUDA_ERROR_HOST_MEMORY_NOT_REGISTERED);
}

static void expect_pin_untouched(void)
{
    unsigned long long pin = pin_identity(unit(0));
    EXPECT_EQ(pin_units(1, 2, 0), CUDA_ERROR_HOST_MEMORY_ALREADY_REGISTERED);
    EXPECT_EQ(pin_identity(unit(0)), pin);
}

static pthread_barrier_t turn;

static void *hold_context(void *context)
{
    OK(cu.set_context(context));
    pthread_barrier_wait(&turn);
    pthread_barrier_wait(&turn);
    return NULL;
}

static void other_thread(void)
{
    pthread_t thread;
    OK(pin_units(0, 4, 0));
    OK(pthread_barrier_init(&turn, NULL, 2));
    OK(pthread_create(&thread, NULL, hold_context, current_context()));
    pthread_barrier_wait(&turn);
    expect_pin_untouched();
    pthread_barrier_wait(&turn);
    OK(pthread_join(thread, NULL));

    OK(pin_units(1, 2, 0));
    OK(cu.unpin(unit(1)));
    OK(cu.unpin(unit(0)));
}

/* A repair leaves an open capture whole, and once there is a graph no pin is replaced. */
static void graphs(void)
{
    CUstream stream = NULL;
    CUgraph graph = NULL;
    OK(cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING));
    OK(pin_units(0, 4, 0));
    OK(pin_units(2, 6, 0));
    OK(cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
    OK(cu.unpin(unit(2)));
    OK(cuStreamEndCapture(stream, &graph));
    expect_only_pinned(0, 4);
    expect_pin_untouched();
    OK(cuGraphDestroy(graph));
    OK(cu.unpin(unit(0)));
}

int main(int argc, char **argv)
{
    static const struct scenario scenarios[] = {{"pairs", pairs},
                                                {"random", random_walk},
                                                {"unaligned", unaligned},
                                                {"remapped", remapped},
                                                {"in-flight", in_flight},
                                                {"reused", reused_after_unregister},
                                                {"flags", flags},
                                                {"refused", refused},
                                                {"contexts", contexts},
                                                {"reset", reset},
                                                {"graphs", graphs},
                                                {"undone-once", undone_once},
                                                {"rest-freed", rest_freed},
                                                {"reset-ends-all", reset_ends_all},
                                                {"other-thread", other_thread}};
    device_start(0);
    arena = host_map(NULL, UNITS * UNIT);
    route_main(argc, argv, scenarios, LENGTH(scenarios));
    EXPECT_SIMULATED_COUNT(SIMCUDA_REGISTRATIONS, 0);
    return 0;
}
