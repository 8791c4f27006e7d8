/* Memory of every kind, and work that is still pending, for test programs on either driver. Any failure ends the test.
 */
#ifndef GPUFERRY_TEST_DEVICE_H
#define GPUFERRY_TEST_DEVICE_H

#include <stdatomic.h>
#include <stdbool.h>
#include <time.h>

#include "sim/inspect.h"
#include "support/driver_api.h"
#include "support/expect.h"

enum device_kind {
    KIND_PAGEABLE,
    KIND_PINNED,
    KIND_DEVICE,
    KIND_MANAGED,
    KIND_POOL,
    KIND_VMM,
    KIND_VMM_SEAM, /* two adjacent mappings that meet in the middle of the buffer */
    KIND_COUNT
};

static inline const char *device_kind_name(enum device_kind kind)
{
    static const char *const names[] = {"pageable", "pinned", "device", "managed", "pool", "vmm", "vmm-seam"};
    return names[kind];
}

static inline bool device_simulated(void)
{
    return simcuda_count != NULL;
}

/* Makes a device's primary context current in this thread. `ordinal` wraps around, so a rank will do. */
static inline CUcontext device_start(int ordinal)
{
    int count = 0;
    CUcontext context = NULL;
    OK(cuInit(0));
    OK(cuDeviceGetCount(&count));
    OK(cuDevicePrimaryCtxRetain(&context, ordinal % count));
    OK(cuCtxSetCurrent(context));
    return context;
}

static inline CUdeviceptr device_alloc_vmm(size_t bytes, size_t pieces)
{
    CUmemAllocationProp properties = {.type = CU_MEM_ALLOCATION_TYPE_PINNED,
                                      .location = {CU_MEM_LOCATION_TYPE_DEVICE, 0}};
    size_t granule = 0;
    OK(cuCtxGetDevice(&properties.location.id));
    OK(cuMemGetAllocationGranularity(&granule, &properties, 0));
    size_t piece = ((bytes / pieces + 16) / granule + 1) * granule;
    CUdeviceptr base = 0;
    OK(cuMemAddressReserve(&base, pieces * piece, 0, 0, 0));
    for (size_t i = 0; i < pieces; i++) {
        CUmemGenericAllocationHandle handle = 0;
        OK(cuMemCreate(&handle, piece, &properties, 0));
        OK(cuMemMap(base + i * piece, piece, 0, handle, 0));
        OK(cuMemRelease(handle));
    }
    CUmemAccessDesc access = {properties.location, CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
    OK(cuMemSetAccess(base, pieces * piece, &access, 1));
    return pieces == 1 ? base : base + piece - bytes / 32 * 16;
}

/* Aligned to 16 bytes at least, with undefined contents; `bytes` may be 0. Only pageable memory needs no context. */
static inline void *device_alloc(enum device_kind kind, size_t bytes)
{
    CUdeviceptr address = 0;
    void *host = NULL;
    bytes += bytes == 0;
    if (kind == KIND_PAGEABLE) {
        host = malloc(bytes);
        EXPECT(host);
    } else if (kind == KIND_PINNED) {
        OK(cuMemAllocHost(&host, bytes));
    } else if (kind == KIND_DEVICE) {
        OK(cuMemAlloc(&address, bytes));
    } else if (kind == KIND_MANAGED) {
        OK(cuMemAllocManaged(&address, bytes, CU_MEM_ATTACH_GLOBAL));
    } else if (kind == KIND_POOL) {
        OK(cuMemAllocAsync(&address, bytes, NULL));
        OK(cuStreamSynchronize(NULL));
    } else {
        address = device_alloc_vmm(bytes, kind == KIND_VMM ? 1 : 2);
    }
    void *buffer = host ? host : as_pointer(address);
    EXPECT(buffer);
    return buffer;
}

static inline void device_free(enum device_kind kind, void *buffer)
{
    if (kind == KIND_PAGEABLE) {
        free(buffer);
    } else if (kind == KIND_PINNED) {
        OK(cuMemFreeHost(buffer));
    } else if (kind == KIND_DEVICE || kind == KIND_MANAGED) {
        OK(cuMemFree(as_address(buffer)));
    } else if (kind == KIND_POOL) {
        OK(cuMemFreeAsync(as_address(buffer), NULL));
        OK(cuStreamSynchronize(NULL));
    } else {
        CUdeviceptr base = 0;
        size_t size = 0;
        OK(cuPointerGetAttribute(&base, CU_POINTER_ATTRIBUTE_RANGE_START_ADDR, as_address(buffer)));
        OK(cuPointerGetAttribute(&size, CU_POINTER_ATTRIBUTE_RANGE_SIZE, as_address(buffer)));
        OK(cuMemUnmap(base, size));
        OK(cuMemAddressFree(base, size));
    }
}

/* True for every kind but pageable and pinned. Works before cuInit. */
static inline bool device_owns(const void *buffer)
{
    int attribute = CU_POINTER_ATTRIBUTE_MEMORY_TYPE;
    unsigned type = 0;
    void *value = &type;
    return cuPointerGetAttributes(1, &attribute, &value, as_address(buffer)) == 0 && type == CU_MEMORYTYPE_DEVICE;
}

/* Copies between any two kinds, and returns when the bytes have landed. On purpose it waits for no other stream, not
 * even the default one, so it cannot finish work that the code under test left pending. The same holds for everything
 * built on it below. */
static inline void device_copy(void *to, const void *from, size_t bytes)
{
    if (bytes == 0)
        return;
    if (!device_owns(to) && !device_owns(from)) {
        memcpy(to, from, bytes);
        return;
    }
    CUstream stream = NULL;
    OK(cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING));
    OK(cuMemcpyAsync(as_address(to), as_address(from), bytes, stream));
    OK(cuStreamSynchronize(stream));
    OK(cuStreamDestroy(stream));
}

/* A copy in pageable memory, which the caller frees. */
static inline void *device_read(const void *buffer, size_t bytes)
{
    void *host = device_alloc(KIND_PAGEABLE, bytes);
    device_copy(host, buffer, bytes);
    return host;
}

/* Writes bytes `first` onwards of the pattern `seed`, which has no period, to host memory. */
static inline void pattern_write(void *host, size_t first, size_t bytes, unsigned seed)
{
    for (size_t done = 0; done < bytes;) {
        uint64_t word = ((first + done) / 8 + 1 + ((uint64_t)seed << 32)) * 0x9e3779b97f4a7c15U;
        word = (word ^ word >> 32) * 0xd6e8feb86659fd93U;
        word ^= word >> 32;
        size_t skip = (first + done) % 8;
        if (skip == 0 && bytes - done >= 8) {
            memcpy((char *)host + done, &word, 8);
            done += 8;
        } else {
            ((unsigned char *)host)[done++] = ((unsigned char *)&word)[skip];
        }
    }
}

enum { PATTERN_CHUNK = 4 << 20 };

static inline size_t pattern_chunk(size_t remaining)
{
    return remaining < PATTERN_CHUNK ? remaining : PATTERN_CHUNK;
}

static inline void device_fill(void *buffer, size_t bytes, unsigned seed)
{
    void *host = device_alloc(KIND_PAGEABLE, pattern_chunk(bytes));
    for (size_t done = 0; done < bytes; done += PATTERN_CHUNK) {
        pattern_write(host, done, pattern_chunk(bytes - done), seed);
        device_copy((char *)buffer + done, host, pattern_chunk(bytes - done));
    }
    free(host);
}

/* Where bytes [first, end) of the buffer first differ from what device_fill(buffer, ..., seed) writes; `end` if
 * nowhere. */
static inline size_t device_mismatch(const void *buffer, size_t first, size_t end, unsigned seed)
{
    char *found = device_alloc(KIND_PAGEABLE, pattern_chunk(end - first));
    char *wanted = device_alloc(KIND_PAGEABLE, pattern_chunk(end - first));
    while (first < end) {
        size_t bytes = pattern_chunk(end - first);
        device_copy(found, (const char *)buffer + first, bytes);
        pattern_write(wanted, first, bytes, seed);
        if (memcmp(found, wanted, bytes) != 0) {
            for (size_t i = 0; i < bytes && found[i] == wanted[i]; i++)
                first++;
            break;
        }
        first += bytes;
    }
    free(found);
    free(wanted);
    return first;
}

/* A failure prints the offset of the first wrong byte. */
#define EXPECT_PATTERN(buffer, bytes, seed) EXPECT_EQ(device_mismatch(buffer, 0, bytes, seed), bytes)
#define EXPECT_PATTERN_BETWEEN(buffer, first, end, seed) EXPECT_EQ(device_mismatch(buffer, first, end, seed), end)

/* On the simulated driver: the work that is left once a waiter has had one more look at its mailbox. */
static inline long long device_pending_after_a_look(void)
{
    OK(cuInit(0));
    return simcuda_count(SIMCUDA_PENDING);
}

static inline void device_sleep(void *milliseconds)
{
    long count = (long)as_address(milliseconds);
    nanosleep(&(struct timespec){count / 1000, count % 1000 * 1000000}, NULL);
}

/* Keeps a stream busy for a while. */
static inline void device_delay(CUstream stream, unsigned milliseconds)
{
    OK(cuLaunchHostFunc(stream, device_sleep, as_pointer(milliseconds)));
}

/* Like a slow kernel: returns at once, and the stream fills the buffer (of any kind but pageable) 20 ms later or more.
 * Returns the pinned source, for device_free(KIND_PINNED, ...) once the work is done. */
static inline void *device_fill_late(void *buffer, size_t bytes, unsigned seed, CUstream stream)
{
    void *source = device_alloc(KIND_PINNED, bytes);
    pattern_write(source, 0, bytes, seed);
    device_delay(stream, 20);
    OK(cuMemcpyAsync(as_address(buffer), as_address(source), bytes, stream));
    return source;
}

/* Holds a stream from gate_close until gate_open, and must live until the stream has passed it. While it is closed,
 * whatever waits for the whole context (cuMemFree, loading a module) hangs, and other host functions may. */
struct gate {
    atomic_bool open;
};

static inline void gate_wait(void *data)
{
    struct gate *gate = data;
    while (!atomic_load(&gate->open))
        device_sleep(as_pointer(1));
}

static inline void gate_close(struct gate *gate, CUstream stream)
{
    atomic_store(&gate->open, false);
    OK(cuLaunchHostFunc(stream, gate_wait, gate));
}

static inline void gate_open(struct gate *gate)
{
    atomic_store(&gate->open, true);
}

#endif
