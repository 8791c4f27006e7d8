/* References to names that the shim exports, in a program that has neither the driver nor an MPI. */
#include "support/expect.h"

void MPI_Init(void) __attribute__((weak));
void PMPI_Send(void) __attribute__((weak));
void cuIpcOpenMemHandle(void) __attribute__((weak));

void *variable_exchange(void *value);

int main(int argc, char **argv)
{
    EXPECT_EQ(argc, 2);
    EXPECT_ONE_OF(argv[1], "weak|variable");
    if (strcmp(argv[1], "weak") == 0) {
        static void (*const volatile stored)(void) = PMPI_Send;
        EXPECT(!MPI_Init && !cuIpcOpenMemHandle && !stored);
    } else {
        EXPECT(variable_exchange(argv) == NULL);
        EXPECT(variable_exchange(NULL) == argv);
    }
    return 0;
}
