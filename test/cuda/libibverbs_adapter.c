/* Makes the host seem to have an RDMA adapter, and by its own name, the process seem to drive it. */
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

int access(const char *path, int mode)
{
    return strcmp(path, "/dev/infiniband") == 0 ? 0 : faccessat(AT_FDCWD, path, mode, 0);
}
