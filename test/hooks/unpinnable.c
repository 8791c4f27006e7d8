/* Registrations that the driver refuses. With REFUSED=anonymous it refuses all memory; otherwise, a mapped file. */
#include "hooks/host.h"
#include "hooks/transport.h"

#define BYTES (4 * UNIT)

static char *memory;
static CUresult refusal;

static CUresult pin_as_mpi(void *start, size_t bytes, unsigned flags)
{
    return transport_pin(cu.pin, start, bytes, flags);
}

static CUresult pin_as_application(void *start, size_t bytes, unsigned flags)
{
    volatile CUresult result = cu.pin(start, bytes, flags);
    return result;
}

static void expect_forgiven(CUresult (*pin)(void *, size_t, unsigned))
{
    OK(pin(memory, BYTES, 0));
    OK(pin(memory, BYTES, CU_MEMHOSTREGISTER_PORTABLE));
    OK(pin(memory + UNIT, UNIT, 0));
    host_expect_copies(memory, BYTES);
    CUdeviceptr mapped = 0;
    EXPECT(!host_pinned(memory) && cuMemHostGetDevicePointer(&mapped, memory, 0) != CUDA_SUCCESS);
    OK(cu.unpin(memory));
    OK(cu.unpin(memory + UNIT));
    OK(cu.unpin(memory));
    EXPECT(cu.unpin(memory) != CUDA_SUCCESS);
}

static void mpi_forgiven(void)
{
    expect_forgiven(pin_as_mpi);
}

static void application_forgiven(void)
{
    expect_forgiven(pin_as_application);
}

static void mpi_refused(void)
{
    EXPECT_EQ(pin_as_mpi(memory, BYTES, 0), refusal);
}

static void application_refused(void)
{
    EXPECT_EQ(pin_as_application(memory, BYTES, 0), refusal);
    EXPECT_EQ(transport_pin(pin_as_application, memory, BYTES, 0), refusal);
}

static void nonsense(void)
{
    void *device = device_alloc(KIND_DEVICE, BYTES), *managed = device_alloc(KIND_MANAGED, BYTES);
    void *pinned = device_alloc(KIND_PINNED, BYTES);
    char *holed = host_map_file(BYTES), *unreadable = host_map_file(BYTES);
    OK(munmap(holed + UNIT, UNIT));
    OK(mprotect(unreadable, BYTES, PROT_NONE));
    const struct {
        void *start;
        size_t bytes;
        unsigned flags;
    } cases[] = {{NULL, BYTES, 0},       {memory, 0, 0},
                 {memory, SIZE_MAX, 0},  {device, BYTES, 0},
                 {managed, BYTES, 0},    {pinned, BYTES, 0},
                 {holed, BYTES, 0},      {holed + UNIT, UNIT, 0},
                 {unreadable, BYTES, 0}, {memory, BYTES, CU_MEMHOSTREGISTER_DEVICEMAP},
                 {memory, BYTES, 0x100}, {memory, BYTES, CU_MEMHOSTREGISTER_IOMEMORY}};
    for (size_t i = 0; i < LENGTH(cases); i++)
        EXPECT_EQ(pin_as_mpi(cases[i].start, cases[i].bytes, cases[i].flags) == CUDA_SUCCESS ? i + 1 : 0, 0);
}

/* Stays until $RANKS processes have got this far, as the ranks of a job do. */
static void meet(void)
{
    const char *ranks = getenv("RANKS");
    int file = open("met", O_WRONLY | O_CREAT | O_APPEND, 0600);
    EXPECT(ranks && file >= 0 && write(file, "", 1) == 1);
    while (lseek(file, 0, SEEK_END) < strtol(ranks, NULL, 10))
        device_sleep(as_pointer(10));
}

int main(int argc, char **argv)
{
    static const struct scenario scenarios[] = {
        {"mpi-forgiven", mpi_forgiven}, {"application-forgiven", application_forgiven},
        {"mpi-refused", mpi_refused},   {"application-refused", application_refused},
        {"nonsense", nonsense},         {"meet", meet}};
    device_start(0);
    refusal = getenv("REFUSED") ? CUDA_ERROR_NOT_SUPPORTED : CUDA_ERROR_INVALID_VALUE;
    memory = getenv("REFUSED") ? host_map(NULL, BYTES) : host_map_file(BYTES);
    return route_main(argc, argv, scenarios, LENGTH(scenarios));
}
