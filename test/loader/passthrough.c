/* passthrough LIBRARY: calls reach an MPI that the shim has no engine for, by every way in. */
#include <dlfcn.h>
#include <errno.h>

#include "loader/unhooked.h"
#include "support/expect.h"

int main(int argc, char **argv)
{
    EXPECT_EQ(argc, 2);
    void *mpi = dlopen(argv[1], RTLD_NOW | RTLD_LOCAL);
    EXPECT(mpi);
    int (*const ways[])(int *) = {libc_dlsym()(RTLD_DEFAULT, "MPI_Type_free"),
                                  libc_dlsym()(RTLD_DEFAULT, "PMPI_Type_free"), dlsym(mpi, "MPI_Type_free"),
                                  dlsym(mpi, "PMPI_Type_free")};
    int calls = 0;
    errno = EDOM;
    for (size_t i = 0; i < LENGTH(ways); i++)
        EXPECT_EQ(ways[i](&calls), i + 1);
    EXPECT(errno == EDOM && !dlerror());
    return 0;
}
