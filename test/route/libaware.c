/*
 * How the mock gets beneath the shim, and shows itself as a CUDA build does. A library that only defined the PMPI names
 * would be taken for a profiling tool, and put above the engine. So it rewrites the MPI's own symbol table instead.
 */
#include <dlfcn.h>
#include <link.h>
#include <sys/mman.h>

#include "route/aware.h"

static uintptr_t dynamic_address(const struct link_map *library, ElfW(Sxword) tag)
{
    const ElfW(Dyn) *entry = library->l_ld;
    for (; entry->d_tag != tag; entry++)
        EXPECT(entry->d_tag != DT_NULL);
    return entry->d_un.d_ptr;
}

void *aware_override(const char *name, void *mock)
{
    Dl_info info;
    struct link_map *mpi = NULL;
    EXPECT(dladdr1((void *)PMPI_Get_version, &info, (void **)&mpi, RTLD_DL_LINKMAP));
    const char *names = (const char *)dynamic_address(mpi, DT_STRTAB);
    ElfW(Sym) *symbol = (ElfW(Sym) *)dynamic_address(mpi, DT_SYMTAB);
    /* The names follow the table. */
    for (; strcmp(names + symbol->st_name, name) != 0; symbol++)
        EXPECT((const char *)(symbol + 2) <= names);

    void *real = (void *)(mpi->l_addr + symbol->st_value);
    uintptr_t page = (uintptr_t)sysconf(_SC_PAGESIZE);
    /* The page may hold code too. */
    OK(mprotect((void *)((uintptr_t)&symbol->st_value & -page), page, PROT_READ | PROT_WRITE | PROT_EXEC));
    symbol->st_value = (uintptr_t)mock - mpi->l_addr;
    return real;
}

#ifdef OPEN_MPI

/* These take the place of Open MPI's own variables. It fills in the first as it starts. */
_Alignas(64) char mca_pml_base_selected_component[4096];
bool opal_built_with_cuda_support, opal_cuda_support;

static void show_support(void)
{
    opal_built_with_cuda_support = opal_cuda_support = true;
}

#else

const char MPII_Version_string[] = MPICH_VERSION;

extern int cudaPointerGetAttributes(void *attributes, const void *pointer) __attribute__((weak));
__attribute__((used)) static int (*const uses_the_runtime)(void *, const void *) = cudaPointerGetAttributes;

static bool started;

int PMPIX_GPU_query_support(int type, int *supported)
{
    *supported = started && type == MPIX_GPU_SUPPORT_CUDA;
    return MPI_SUCCESS;
}

static void show_support(void)
{
    started = true;
}

#endif

static int start_cuda(int rc)
{
    OK(cuInit(0));
    show_support();
    return rc;
}

OVERRIDE(Init, int *argc, char ***argv)
{
    return start_cuda(real_Init(argc, argv));
}

OVERRIDE(Init_thread, int *argc, char ***argv, int required, int *provided)
{
    return start_cuda(real_Init_thread(argc, argv, required, provided));
}

OVERRIDE(Finalize, void)
{
    abandon_freed_requests();
    int rc = real_Finalize();
    fprintf(stderr, "the mock MPI was given %ld device buffers\n", bounce_count());
    return rc;
}
