/* The choice of a route: each case departs from a transfer that goes direct. */
#include "base/settings.h"
#include "cuda/scratch.h"
#include "mpi/route/route_rule.h"
#include "support/expect.h"

static const struct route_case ideal = {
    .setting = ROUTE_SETTING_AUTO,
    .cuda_aware = true,
    .operation = OPERATION_POINT_TO_POINT,
    .memory = MEMORY_DEVICE,
    .one_place = true,
    .contiguous = true,
    .familiar_context = true,
    .bytes = 8,
};

#define EXPECT_ROUTES(automatic, forced, ...)                                                                          \
    do {                                                                                                               \
        struct route_case transfer = ideal;                                                                            \
        __VA_ARGS__;                                                                                                   \
        EXPECT_EQ(route_with(transfer, ROUTE_SETTING_AUTO), automatic);                                                \
        EXPECT_EQ(route_with(transfer, ROUTE_SETTING_DIRECT), forced);                                                 \
        EXPECT_EQ(route_with(transfer, ROUTE_SETTING_STAGE), ROUTE_STAGE);                                             \
    } while (0)

static enum route route_with(struct route_case transfer, int setting)
{
    transfer.setting = setting;
    return route_rule(&transfer);
}

int main(void)
{
    EXPECT_ROUTES(ROUTE_DIRECT, ROUTE_DIRECT, transfer.bytes = SCRATCH_MAX + 1);
    EXPECT_ROUTES(ROUTE_DIRECT, ROUTE_DIRECT, transfer.operation = OPERATION_MOVE, transfer.bytes = 1 << 20);
    EXPECT_ROUTES(ROUTE_STAGE, ROUTE_DIRECT, transfer.operation = OPERATION_MOVE, transfer.bytes = 8);
    EXPECT_ROUTES(ROUTE_DIRECT, ROUTE_DIRECT, transfer.operation = OPERATION_MOVE, transfer.bytes = 8,
                  transfer.mps = true);
    EXPECT_ROUTES(ROUTE_STAGE, ROUTE_DIRECT, transfer.cuda_aware = false);
    EXPECT_ROUTES(ROUTE_STAGE, ROUTE_DIRECT, transfer.operation = OPERATION_REDUCE);
    EXPECT_ROUTES(ROUTE_STAGE, ROUTE_DIRECT, transfer.operation = OPERATION_OTHER);
    EXPECT_ROUTES(ROUTE_STAGE, ROUTE_DIRECT, transfer.memory = MEMORY_MANAGED);
    EXPECT_ROUTES(ROUTE_STAGE, ROUTE_DIRECT, transfer.memory = MEMORY_CONTEXTLESS);
    EXPECT_ROUTES(ROUTE_STAGE, ROUTE_DIRECT, transfer.familiar_context = false);
    EXPECT_ROUTES(ROUTE_STAGE, ROUTE_STAGE, transfer.one_place = false);
    EXPECT_ROUTES(ROUTE_DIRECT_PACKED, ROUTE_DIRECT_PACKED, transfer.contiguous = false);
    EXPECT_ROUTES(ROUTE_STAGE, ROUTE_DIRECT, transfer.contiguous = false, transfer.bytes = SCRATCH_MAX + 1);
    EXPECT_ROUTES(ROUTE_STAGE, ROUTE_DIRECT, transfer.contiguous = false, transfer.operation = OPERATION_MOVE);
    return 0;
}
