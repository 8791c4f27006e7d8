#include "cuda/managed.h"

#include <errno.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/tuning.h"

/* The driver unmaps a page from the process when it moves it to a GPU. */
static bool pages_mapped(uintptr_t first, size_t pages, size_t page)
{
    unsigned char mapped[MANAGED_SAMPLE_PAGES];
    int saved_errno = errno;
    bool all = mincore((void *)(first * page), pages * page, mapped) == 0;
    errno = saved_errno;
    for (size_t i = 0; all && i < pages; i++)
        all = mapped[i] & 1;
    return all;
}

bool managed_on_cpu(const struct cuda_context *cuda, const struct memory *memory, uintptr_t address, size_t bytes)
{
    if (!managed_open_to_cpu(cuda, memory) || !memory_holds(memory, address, bytes))
        return false;
    size_t page = (size_t)getpagesize();
    uintptr_t first = address / page, end = (address + bytes - 1) / page + 1;
    size_t share = (end - first) / MANAGED_SAMPLES, step = share > MANAGED_SAMPLE_PAGES ? share : MANAGED_SAMPLE_PAGES;
    for (; first < end; first += step)
        if (!pages_mapped(first, end - first < MANAGED_SAMPLE_PAGES ? end - first : MANAGED_SAMPLE_PAGES, page))
            return false;
    return true;
}

bool managed_lately_on_cpu(const struct cuda_context *cuda, const struct memory *memory, uintptr_t address,
                           size_t bytes)
{
    static _Thread_local struct belief {
        unsigned long long id;
        uintptr_t page;
        unsigned uses_left;
    } beliefs[MANAGED_BELIEFS];
    uintptr_t page = address / (uintptr_t)getpagesize();
    struct belief *weakest = beliefs;
    for (struct belief *belief = beliefs; belief < beliefs + MANAGED_BELIEFS; belief++) {
        if (belief->uses_left && belief->id == memory->id && belief->page == page) {
            belief->uses_left--;
            return memory_holds(memory, address, bytes);
        }
        weakest = belief->uses_left < weakest->uses_left ? belief : weakest;
    }
    if (!managed_on_cpu(cuda, memory, address, bytes))
        return false;
    *weakest = (struct belief){memory->id, page, MANAGED_BELIEF_USES};
    return true;
}
