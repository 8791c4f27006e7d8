/*
 * Writes every call that reaches the MPI to RECORD.RANK, one a line. RECORD_SIGNATURES names a file with a line for
 * each call whose arguments count: its name, and for each argument `p` for a pointer, `i` for an int or `-`.
 */
#include "support/mpi_symbols.h"

enum { THUNKS = 04000, ARGUMENTS = 13, NAME_SIZE = 64 };
typedef uintptr_t word;

static struct call {
    const char *name;
    void *real;
    char signature[ARGUMENTS + 1];
} calls[THUNKS];

static FILE *record;
static _Thread_local int depth;

/* Only addresses in the program itself are the same from run to run. */
static void write_pointer(word address)
{
    Dl_info info;
    struct link_map *object = NULL;
    if (address + 4096 < 8192)
        fprintf(record, " %d", (int)address);
    else if (dladdr1((void *)address, &info, (void **)&object, RTLD_DL_LINKMAP) && !object->l_prev)
        fprintf(record, " program+%zx", (size_t)(address - (word)info.dli_fbase));
    else
        fputs(" elsewhere", record);
}

static void write_call(const struct call *call, const word *arguments)
{
    if (!record) {
        char path[4096];
        const char *rank = getenv("PMI_RANK") ? getenv("PMI_RANK") : getenv("PMIX_RANK");
        EXPECT(rank && getenv("RECORD"));
        snprintf(path, sizeof path, "%s.%s", getenv("RECORD"), rank);
        EXPECT((record = fopen(path, "w")) != NULL);
    }
    fputs(call->name, record);
    for (int i = 0; call->signature[i]; i++)
        if (call->signature[i] == 'p')
            write_pointer(arguments[i]);
        else if (call->signature[i] == 'i')
            fprintf(record, " %d", (int)arguments[i]);
    fputc('\n', record);
}

#define WORDS word a, word b, word c, word d, word e, word f, word g, word h, word i, word j, word k, word l, word m
#define VALUES a, b, c, d, e, f, g, h, i, j, k, l, m

/* What the MPI calls of itself is left out. */
static __attribute__((noinline)) word pass(const struct call *call, WORDS)
{
    if (depth++ == 0)
        write_call(call, (word[]){VALUES});
    word result = ((word(*)(WORDS))call->real)(VALUES);
    depth--;
    return result;
}

#define TIMES_8(X, n) X(n##0) X(n##1) X(n##2) X(n##3) X(n##4) X(n##5) X(n##6) X(n##7)
#define TIMES_64(X, n)                                                                                                 \
    TIMES_8(X, n##0)                                                                                                   \
    TIMES_8(X, n##1)                                                                                                   \
    TIMES_8(X, n##2) TIMES_8(X, n##3) TIMES_8(X, n##4) TIMES_8(X, n##5) TIMES_8(X, n##6) TIMES_8(X, n##7)
#define TIMES_512(X, n)                                                                                                \
    TIMES_64(X, n##0)                                                                                                  \
    TIMES_64(X, n##1)                                                                                                  \
    TIMES_64(X, n##2) TIMES_64(X, n##3) TIMES_64(X, n##4) TIMES_64(X, n##5) TIMES_64(X, n##6) TIMES_64(X, n##7)
#define EACH_THUNK(X) TIMES_512(X, 00) TIMES_512(X, 01) TIMES_512(X, 02) TIMES_512(X, 03)

/* A sanitizer would object to reading the arguments that a call does not have. */
#define DEFINE_THUNK(octal)                                                                                            \
    static __attribute__((no_sanitize("address", "thread"))) word thunk_##octal(WORDS)                                 \
    {                                                                                                                  \
        return pass(&calls[octal], VALUES);                                                                            \
    }
EACH_THUNK(DEFINE_THUNK)

#define NAME_THUNK(octal) thunk_##octal,
static word (*const thunks[THUNKS])(WORDS) = {EACH_THUNK(NAME_THUNK)};

static void read_signatures(int count)
{
    char name[NAME_SIZE], signature[ARGUMENTS + 1];
    FILE *file = fopen(getenv("RECORD_SIGNATURES"), "r");
    EXPECT(file);
    while (fscanf(file, "%63s %13s", name, signature) == 2)
        for (int i = 0; i < count; i++)
            if (strcmp(calls[i].name, name) == 0)
                memcpy(calls[i].signature, signature, sizeof signature);
    fclose(file);
}

__attribute__((constructor)) static void begin(void)
{
    int count = 0;
    struct mpi_symbols table = mpi_symbols();
    for (ElfW(Sym) *symbol = table.first; symbol < table.end; symbol++) {
        const char *name = table.names + symbol->st_name;
        /* The shim would take a replacement for a profiling tool's. It calls the MPI by the other name. */
        if (name[0] == 'M' && (uintptr_t)dlsym(RTLD_DEFAULT, name) != table.bias + symbol->st_value)
            continue;
        name += name[0] == 'P';
        if (ELF64_ST_TYPE(symbol->st_info) != STT_FUNC || !symbol->st_value || strncmp(name, "MPI_", 4) != 0 ||
            strncmp(name, "MPI_Wti", 7) == 0)
            continue;
        EXPECT(count < THUNKS);
        calls[count] = (struct call){.name = name, .real = mpi_symbol_replace(&table, symbol, (void *)thunks[count])};
        count++;
    }
    read_signatures(count);
}
