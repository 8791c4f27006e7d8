/* Memory and events shared between two processes. */
#include "driver/conformance.h"

enum { BYTES = 256 * MIB };

static void import_rules(int line)
{
    CUcontext context = device_start(0), other = NULL;
    CUipcMemHandle handle, small[2], nonsense = {{0}};
    CUdeviceptr mapped = 0, again = 0;
    HEAR(line, handle);
    SAME(cuIpcOpenMemHandle(&mapped, nonsense, LAZY), CUDA_ERROR_INVALID_VALUE);
    SAME(cuIpcOpenMemHandle_v2(&mapped, handle, 2), CUDA_ERROR_INVALID_VALUE);
    SAME(cuIpcOpenMemHandle_v2(&mapped, handle, 0), CUDA_ERROR_INVALID_VALUE);
    OK(cuCtxSetCurrent(NULL));
    SAME(cuIpcOpenMemHandle_v2(&mapped, handle, LAZY), CUDA_ERROR_INVALID_CONTEXT);
    OK(cuCtxSetCurrent(context));
    OK(cuIpcOpenMemHandle_v2(&mapped, handle, LAZY));
    SAME(cuIpcOpenMemHandle_v2(&again, handle, LAZY), 0);
    SAME(again, mapped);
    SAME(attribute(CU_POINTER_ATTRIBUTE_MEMORY_TYPE, mapped), CU_MEMORYTYPE_DEVICE);
    SAME(attribute(CU_POINTER_ATTRIBUTE_CONTEXT, mapped), context);
    SAME(attribute(CU_POINTER_ATTRIBUTE_RANGE_SIZE, mapped), BYTES);
    SAME(attribute(CU_POINTER_ATTRIBUTE_IS_LEGACY_CUDA_IPC_CAPABLE, mapped), 0);
    SAME(cuIpcGetMemHandle(&nonsense, mapped), CUDA_ERROR_INVALID_VALUE);
    OK(cuCtxCreate(&other, 0, 0));
    SAME(cuIpcOpenMemHandle_v2(&again, handle, LAZY), CUDA_ERROR_INVALID_HANDLE);
    OK(cuCtxDestroy(other));
    SAME(cuIpcCloseMemHandle(mapped), 0);
    EXPECT_PATTERN(as_pointer(mapped), KIB, 1);
    device_fill(as_pointer(mapped), KIB, 2);
    SAME(cuIpcCloseMemHandle(mapped), 0);
    SAME(cuIpcCloseMemHandle(mapped), CUDA_ERROR_INVALID_VALUE);
    SAME(cuIpcCloseMemHandle(allocate(KIND_DEVICE, KIB)), CUDA_ERROR_INVALID_VALUE);

    /* The unversioned name, and two allocations that are neighbours in their owner. */
    HEAR(line, small[0]);
    HEAR(line, small[1]);
    OK(cuIpcOpenMemHandle(&mapped, small[0], LAZY));
    SAME(cuIpcOpenMemHandle(&again, small[0], LAZY), CUDA_ERROR_ALREADY_MAPPED);
    SAME(cuIpcOpenMemHandle(&again, small[1], LAZY), 0);
    SAME(attribute(CU_POINTER_ATTRIBUTE_RANGE_START_ADDR, again + 8) - again, 0);
    SAME(attribute(CU_POINTER_ATTRIBUTE_RANGE_SIZE, again), KIB);
    SAME(device_mismatch(as_pointer(mapped), 0, KIB, 3), KIB);
    SAME(device_mismatch(as_pointer(again), 0, KIB, 4), KIB);
    meet(line);
}

static void rules(void)
{
    struct partner partner = partner_start(import_rules);
    device_start(0);
    CUipcMemHandle handle, inner;
    CUdeviceptr buffer = export_new(partner.line, BYTES, 1), mapped = 0;
    OK(cuIpcGetMemHandle(&handle, buffer));
    OK(cuIpcGetMemHandle(&inner, buffer + MIB));
    SAME(memcmp(&handle, &inner, sizeof handle), 0);
    SAME(cuIpcOpenMemHandle(&mapped, handle, LAZY), CUDA_ERROR_INVALID_CONTEXT);
    export_new(partner.line, KIB, 3);
    export_new(partner.line, KIB, 4);
    meet(partner.line);
    EXPECT_PATTERN(as_pointer(buffer), KIB, 2);
    SAME(outcome_of(partner.pid), 0);
}

static void import_across_free(int line)
{
    device_start(0);
    CUipcMemHandle old, fresh;
    CUdeviceptr stale = 0, mapped = 0;
    HEAR(line, old);
    OK(cuIpcOpenMemHandle_v2(&stale, old, LAZY));
    meet(line);
    HEAR(line, fresh);
    OK(cuIpcOpenMemHandle_v2(&mapped, fresh, LAZY));
    SAME(device_mismatch(as_pointer(mapped), 0, KIB, 2), KIB);
    SAME(device_mismatch(as_pointer(stale), 0, KIB, 1), KIB);
    SAME(cuIpcCloseMemHandle(stale), 0);
    SAME(cuIpcOpenMemHandle_v2(&stale, old, LAZY), 0);
    SAME(cuIpcCloseMemHandle(mapped), 0);
    meet(line);
    meet(line);
}

static void freed_while_open(void)
{
    struct partner partner = partner_start(import_across_free);
    device_start(0);
    CUdeviceptr buffer = export_new(partner.line, BYTES, 1);
    meet(partner.line);
    size_t before = free_memory();
    SAME(cuMemFree(buffer), 0);
    SAME(free_memory() < before + BYTES / 2, true);
    SAME(export_new(partner.line, BYTES, 2) - buffer, 0);
    meet(partner.line);
    SAME(free_memory() > before - BYTES / 2, true);
    meet(partner.line);
    SAME(outcome_of(partner.pid), 0);
}

static void import_event(int line)
{
    device_start(0);
    CUipcMemHandle memory;
    CUipcEventHandle handle;
    CUdeviceptr mapped = 0;
    CUevent event = NULL;
    char found[KIB];
    HEAR(line, memory);
    HEAR(line, handle);
    OK(cuIpcOpenMemHandle(&mapped, memory, LAZY));
    OK(cuIpcOpenEventHandle(&event, handle));
    SAME(cuEventQuery(event), CUDA_ERROR_NOT_READY);
    SAME(cuStreamWaitEvent(NULL, event, 0), 0);
    meet(line);
    OK(cuMemcpyDtoH(found, mapped, KIB));
    SAME(device_mismatch(found, 0, KIB, 2), KIB);
    SAME(cuEventSynchronize(event), 0);
    SAME(cuEventDestroy(event), 0);
    meet(line);
}

static void events(void)
{
    struct partner partner = partner_start(import_event);
    device_start(0);
    CUevent event = new_event(CU_EVENT_INTERPROCESS | CU_EVENT_DISABLE_TIMING), opened = NULL;
    CUipcEventHandle handle;
    struct gate gate;
    SAME(cuIpcGetEventHandle(&handle, new_event(CU_EVENT_DISABLE_TIMING)), CUDA_ERROR_INVALID_HANDLE);
    OK(cuIpcGetEventHandle(&handle, event));
    SAME(cuIpcOpenEventHandle(&opened, handle), CUDA_ERROR_INVALID_CONTEXT);
    CUdeviceptr buffer = export_new(partner.line, KIB, 1);
    gate_close(&gate, NULL);
    device_fill_late(as_pointer(buffer), KIB, 2, NULL);
    OK(cuEventRecord(event, NULL));
    TELL(partner.line, handle);
    meet(partner.line);
    gate_open(&gate);
    meet(partner.line);
    SAME(outcome_of(partner.pid), 0);
}

int main(void)
{
    static const struct scenario scenarios[] = {
        {"rules", rules}, {"freed while open", freed_while_open}, {"events", events}};
    return run_scenarios(scenarios, LENGTH(scenarios));
}
