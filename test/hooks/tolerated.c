/* Calls that fail, and whose caller carries on. */
#include "hooks/host.h"
#include "hooks/transport.h"

static char *memory;
static CUipcMemHandle handle;

static void never_registered(void)
{
    device_start(0);
    EXPECT_EQ(transport_unpin(cu.unpin, memory), CUDA_ERROR_HOST_MEMORY_NOT_REGISTERED);
    EXPECT_EQ(cu.unpin(memory), CUDA_ERROR_HOST_MEMORY_NOT_REGISTERED);
}

static void mpi_too_early(void)
{
    EXPECT_EQ(transport_pin(cu.pin, memory, UNIT, 0), CUDA_ERROR_NOT_INITIALIZED);
    OK(cuInit(0));
    EXPECT_EQ(transport_pin(cu.pin, memory, UNIT, 0), CUDA_ERROR_INVALID_CONTEXT);
}

static void fail_routinely(bool as_mpi)
{
    CUdeviceptr address = as_address(memory);
    device_start(0);
    CUgraph graph;
    CUstream stream;
    OK(cu.pin(memory, UNIT, 0));

    /* Once there is a graph, an overlap keeps its error. */
    OK(cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING));
    OK(cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
    OK(cuStreamEndCapture(stream, &graph));
    OK(cuGraphDestroy(graph));
    EXPECT((as_mpi ? transport_pin(cu.pin, memory, UNIT, 0) : cu.pin(memory, UNIT, 0)) != CUDA_SUCCESS);
    EXPECT((as_mpi ? transport_unpin(cu.unpin, memory + 1) : cu.unpin(memory + 1)) != CUDA_SUCCESS);
    OK(cu.unpin(memory));
    EXPECT((as_mpi ? transport_export(cu.export_memory, &handle, address) : cu.export_memory(&handle, address)) !=
           CUDA_SUCCESS);
    EXPECT((as_mpi ? transport_close(cu.close_memory, address) : cu.close_memory(address)) != CUDA_SUCCESS);
}

static void mpi_routine(void)
{
    fail_routinely(true);
}

static void application_routine(void)
{
    fail_routinely(false);
}

static void mpi_managed(void)
{
    device_start(0);
    EXPECT(transport_export(cu.export_memory, &handle, as_address(device_alloc(KIND_MANAGED, UNIT))) != CUDA_SUCCESS);
}

int main(int argc, char **argv)
{
    static const struct scenario scenarios[] = {{"never-registered", never_registered},
                                                {"mpi-too-early", mpi_too_early},
                                                {"mpi-routine", mpi_routine},
                                                {"application-routine", application_routine},
                                                {"mpi-managed", mpi_managed}};
    memory = host_map(NULL, UNIT);
    return route_main(argc, argv, scenarios, LENGTH(scenarios));
}
