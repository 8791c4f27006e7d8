#include "loader/object.h"

#include <elf.h>
#include <pthread.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum { VERSION_HIDDEN = 0x8000 };

struct symbols {
    const ElfW(Sym) * table;
    const char *names;
    const uint32_t *gnu_hash;
    const uint32_t *sysv_hash;
    const ElfW(Half) * versions;
    const ElfW(Rela) * relocations;
    size_t relocation_bytes;
};

struct search {
    bool (*match)(const struct object *object, void *data);
    void *data;
    struct object *found;
};

static int visit(struct dl_phdr_info *info, size_t size, void *data)
{
    (void)size;
    struct search *search = data;
    struct object object = {info->dlpi_name ? info->dlpi_name : "", info->dlpi_addr, info->dlpi_phdr, info->dlpi_phnum};
    if (!search->match(&object, search->data))
        return 0;
    if (search->found)
        *search->found = object;
    return 1;
}

bool object_find(bool (*match)(const struct object *object, void *data), void *data, struct object *found)
{
    struct search search = {match, data, found};
    return dl_iterate_phdr(visit, &search) != 0;
}

bool object_contains(const struct object *object, const void *address)
{
    for (const ElfW(Phdr) *segment = object->segments; segment < object->segments + object->segment_count; segment++)
        if (segment->p_type == PT_LOAD && (uintptr_t)address - (object->bias + segment->p_vaddr) < segment->p_memsz)
            return true;
    return false;
}

static bool holds(const struct object *object, void *address)
{
    return object_contains(object, address);
}

bool object_at(const void *address, struct object *found)
{
    return object_find(holds, (void *)address, found);
}

bool object_named(const struct object *object, const char *prefix)
{
    return strncmp(basename(object->path), prefix, strlen(prefix)) == 0;
}

static bool read_symbols(const struct object *object, struct symbols *symbols)
{
    const ElfW(Dyn) *entry = NULL;
    for (int i = 0; i < object->segment_count; i++)
        if (object->segments[i].p_type == PT_DYNAMIC)
            entry = (const ElfW(Dyn) *)(object->bias + object->segments[i].p_vaddr);

    *symbols = (struct symbols){0};
    for (; entry && entry->d_tag != DT_NULL; entry++) {
        /* The dynamic linker relocates these entries, except where they are read-only, as in the vDSO. */
        const void *address = (const void *)(entry->d_un.d_ptr + (entry->d_un.d_ptr < object->bias ? object->bias : 0));
        if (entry->d_tag == DT_SYMTAB)
            symbols->table = address;
        else if (entry->d_tag == DT_STRTAB)
            symbols->names = address;
        else if (entry->d_tag == DT_GNU_HASH)
            symbols->gnu_hash = address;
        else if (entry->d_tag == DT_HASH)
            symbols->sysv_hash = address;
        else if (entry->d_tag == DT_VERSYM)
            symbols->versions = address;
        else if (entry->d_tag == DT_RELA)
            symbols->relocations = address;
        else if (entry->d_tag == DT_RELASZ)
            symbols->relocation_bytes = entry->d_un.d_val;
    }
    return symbols->table && symbols->names && (symbols->gnu_hash || symbols->sysv_hash);
}

static bool is_named(const struct symbols *symbols, uint32_t index, const char *name)
{
    return strcmp(symbols->names + symbols->table[index].st_name, name) == 0;
}

static bool defines(const struct symbols *symbols, uint32_t index, const char *name)
{
    return symbols->table[index].st_shndx != SHN_UNDEF && symbols->table[index].st_value &&
           is_named(symbols, index, name) && !(symbols->versions && symbols->versions[index] & VERSION_HIDDEN);
}

static uint32_t find_by_gnu_hash(const struct symbols *symbols, const char *name)
{
    uint32_t bucket_count = symbols->gnu_hash[0], first = symbols->gnu_hash[1], filter_words = symbols->gnu_hash[2];
    const uint32_t *buckets = symbols->gnu_hash + 4 + filter_words * (sizeof(ElfW(Addr)) / sizeof(uint32_t));
    const uint32_t *chain = buckets + bucket_count;
    uint32_t hash = 5381;
    for (const char *c = name; *c; c++)
        hash = hash * 33 + (unsigned char)*c;

    uint32_t index = bucket_count ? buckets[hash % bucket_count] : 0;
    for (; index != 0 && index >= first; index++) {
        if ((chain[index - first] | 1) == (hash | 1) && defines(symbols, index, name))
            return index;
        if (chain[index - first] & 1)
            break;
    }
    return 0;
}

static uint32_t find_by_scan(const struct symbols *symbols, const char *name)
{
    for (uint32_t index = 1; index < symbols->sysv_hash[1]; index++)
        if (defines(symbols, index, name))
            return index;
    return 0;
}

static uint32_t find(const struct symbols *symbols, const char *name)
{
    return symbols->gnu_hash ? find_by_gnu_hash(symbols, name) : find_by_scan(symbols, name);
}

static const ElfW(Sym) * find_definition(const struct object *object, const char *name)
{
    struct symbols symbols;
    if (!read_symbols(object, &symbols))
        return NULL;
    uint32_t index = find(&symbols, name);
    return index ? &symbols.table[index] : NULL;
}

void *object_symbol(const struct object *object, const char *name)
{
    const ElfW(Sym) *symbol = find_definition(object, name);
    return symbol ? (void *)(object->bias + symbol->st_value) : NULL;
}

/* A library that loads the driver or the MPI itself may keep each function in a variable of the same name. */
static void *function_in(const struct object *object, const char *name)
{
    const ElfW(Sym) *symbol = find_definition(object, name);
    return symbol && ELF64_ST_TYPE(symbol->st_info) != STT_OBJECT ? (void *)(object->bias + symbol->st_value) : NULL;
}

bool object_imports(const struct object *object, const char *name)
{
    struct symbols symbols;
    if (!read_symbols(object, &symbols))
        return false;
    /* Undefined symbols come before the first that the GNU table hashes. */
    uint32_t count = symbols.sysv_hash ? symbols.sysv_hash[1] : symbols.gnu_hash[1];
    for (uint32_t index = 1; index < count; index++)
        if (symbols.table[index].st_shndx == SHN_UNDEF && is_named(&symbols, index, name))
            return true;
    return false;
}

/* Sets an aligned word of the object, even one that is read-only by now. */
static void write_word(const struct object *object, const void *word, const void *value)
{
    uintptr_t page_size = (uintptr_t)sysconf(_SC_PAGESIZE), page = (uintptr_t)word & -page_size;
    int protection = PROT_READ;
    bool sealed = false;
    for (const ElfW(Phdr) *segment = object->segments; segment < object->segments + object->segment_count; segment++) {
        uintptr_t start = object->bias + segment->p_vaddr;
        if (segment->p_type == PT_LOAD && (uintptr_t)word - start < segment->p_memsz)
            protection |= (segment->p_flags & PF_W ? PROT_WRITE : 0) | (segment->p_flags & PF_X ? PROT_EXEC : 0);
        if (segment->p_type == PT_GNU_RELRO)
            sealed = page >= (start & -page_size) && page < ((start + segment->p_memsz) & -page_size);
    }
    if (mprotect((void *)page, page_size, protection | PROT_WRITE) != 0)
        return;
    __atomic_store_n((uintptr_t *)word, (uintptr_t)value, __ATOMIC_RELAXED);
    mprotect((void *)page, page_size, sealed ? PROT_READ : protection);
}

void object_withdraw(const struct object *object, const char *name)
{
    struct symbols symbols;
    uint32_t index = read_symbols(object, &symbols) ? find(&symbols, name) : 0;
    if (index)
        write_word(object, &symbols.table[index].st_value, NULL);
}

struct other_search {
    const struct object *provider;
    const char *name;
};

static bool defines_too(const struct object *object, void *data)
{
    const struct other_search *search = data;
    return object->segments != search->provider->segments && object_symbol(object, search->name);
}

/* An aligned word at a relocation can always be read, though it may reach past a small variable. */
static __attribute__((no_sanitize("address"))) bool rebinds(const struct object *object, void *data)
{
    const struct object *provider = data;
    struct symbols symbols;
    if (object->segments == provider->segments || !read_symbols(object, &symbols) || !symbols.relocations)
        return false;
    for (size_t i = 0; i < symbols.relocation_bytes / sizeof *symbols.relocations; i++) {
        const ElfW(Sym) *symbol = &symbols.table[ELF64_R_SYM(symbols.relocations[i].r_info)];
        void *const *slot = (void *const *)(object->bias + symbols.relocations[i].r_offset);
        bool weak = symbol->st_shndx == SHN_UNDEF && ELF64_ST_BIND(symbol->st_info) == STB_WEAK;
        bool variable = ELF64_ST_TYPE(symbol->st_info) == STT_OBJECT;
        if (!(weak || variable) || (uintptr_t)slot % sizeof *slot != 0 || !object_contains(provider, *slot))
            continue;
        struct other_search search = {provider, symbols.names + symbol->st_name};
        struct object other;
        bool defined = object_find(defines_too, &search, &other);
        if (defined && variable && function_in(provider, search.name) == *slot)
            write_word(object, slot, object_symbol(&other, search.name));
        else if (!defined && weak)
            write_word(object, slot, NULL);
    }
    return false;
}

void object_rebind_references(const struct object *provider)
{
    object_find(rebinds, (void *)provider, NULL);
}

struct next_search {
    const void *after;
    const char *name;
    bool passed;
    void *found;
};

static bool defines_next(const struct object *object, void *data)
{
    struct next_search *search = data;
    if (search->passed)
        search->found = function_in(object, search->name);
    else
        search->passed = object_contains(object, search->after);
    return search->found != NULL;
}

void *object_next_symbol(const void *after, const char *name)
{
    struct next_search search = {after, name, !after, NULL};
    object_find(defines_next, &search, NULL);
    return search.found;
}

struct order {
    const void *earlier, *later;
    bool earlier_seen;
};

static bool holds_later(const struct object *object, void *data)
{
    struct order *order = data;
    if (object_contains(object, order->later))
        return true;
    order->earlier_seen |= object_contains(object, order->earlier);
    return false;
}

bool object_follows(const void *earlier, const void *later)
{
    struct order order = {earlier, later, false};
    return object_find(holds_later, &order, NULL) && order.earlier_seen;
}

bool object_is_shim(const void *address)
{
    struct object shim;
    return object_at((const void *)visit, &shim) && object_contains(&shim, address);
}

static bool defines_name(const struct object *object, void *name)
{
    return object_symbol(object, name) != NULL;
}

void *object_any_symbol(const char *name)
{
    struct object object;
    return object_find(defines_name, (void *)name, &object) ? object_symbol(&object, name) : NULL;
}

static int read_generation(struct dl_phdr_info *info, size_t size, void *generation)
{
    (void)size;
    *(unsigned long long *)generation = info->dlpi_adds;
    return 1;
}

static pthread_mutex_t generation_lock = PTHREAD_MUTEX_INITIALIZER;

static void lock_generation(void)
{
    pthread_mutex_lock(&generation_lock);
}

static void unlock_generation(void)
{
    pthread_mutex_unlock(&generation_lock);
}

/* glibc leaves the lock of dl_iterate_phdr held in the child of a fork, whose first dlopen then waits for ever. */
__attribute__((constructor)) static void guard_forks(void)
{
    pthread_atfork(lock_generation, unlock_generation, unlock_generation);
}

unsigned long long object_generation(void)
{
    unsigned long long generation = 0;
    lock_generation();
    dl_iterate_phdr(read_generation, &generation);
    unlock_generation();
    return generation;
}
