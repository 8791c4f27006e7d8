/*
 * How a test library gets beneath the shim. One that only defined the PMPI names would be taken for a profiling tool,
 * and put above the engine. So it rewrites the MPI's own symbol table instead.
 */
#ifndef GPUFERRY_TEST_MPI_SYMBOLS_H
#define GPUFERRY_TEST_MPI_SYMBOLS_H

#include <dlfcn.h>
#include <link.h>
#include <sys/mman.h>

#include "support/mpi_test.h"

struct mpi_symbols {
    uintptr_t bias;
    ElfW(Sym) * first, *end;
    const char *names;
};

static inline uintptr_t dynamic_address(const struct link_map *library, ElfW(Sxword) tag)
{
    const ElfW(Dyn) *entry = library->l_ld;
    for (; entry->d_tag != tag; entry++)
        EXPECT(entry->d_tag != DT_NULL);
    return entry->d_un.d_ptr;
}

/* The names follow the table. */
static inline struct mpi_symbols mpi_symbols(void)
{
    Dl_info info;
    struct link_map *mpi = NULL;
    EXPECT(dladdr1((void *)PMPI_Get_version, &info, (void **)&mpi, RTLD_DL_LINKMAP));
    uintptr_t first = dynamic_address(mpi, DT_SYMTAB), names = dynamic_address(mpi, DT_STRTAB);
    return (struct mpi_symbols){mpi->l_addr, (ElfW(Sym) *)first,
                                (ElfW(Sym) *)first + (names - first) / sizeof(ElfW(Sym)), (const char *)names};
}

/* Returns the function that the symbol stood for. */
static inline void *mpi_symbol_replace(const struct mpi_symbols *table, ElfW(Sym) * symbol, void *replacement)
{
    void *real = (void *)(table->bias + symbol->st_value);
    uintptr_t page = (uintptr_t)sysconf(_SC_PAGESIZE);
    /* The page may hold code too. */
    OK(mprotect((void *)((uintptr_t)&symbol->st_value & -page), page, PROT_READ | PROT_WRITE | PROT_EXEC));
    symbol->st_value = (uintptr_t)replacement - table->bias;
    return real;
}

#endif
