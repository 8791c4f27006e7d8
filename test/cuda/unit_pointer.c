#include <sys/mman.h>
#include <sys/wait.h>

#include "cuda/pointer.h"
#include "cuda/units.h"

void *__sbrk(intptr_t increment);

/* UCX's replacement of sbrk sets the break even for an increment of 0, which undoes another thread's malloc. */
void *sbrk(intptr_t increment)
{
    (void)increment;
    expect_fail(__FILE__, __LINE__, "the shim called sbrk");
}

static void nothing_before_init(void)
{
    int local = 0, count = 0;
    struct memory memory;
    EXPECT(!pointer_devices_possible());
    EXPECT(!pointer_on_device(&local));
    pointer_describe(&local, &memory);
    EXPECT_EQ(memory.kind, MEMORY_PAGEABLE);
    EXPECT_EQ(cuDeviceGetCount(&count), CUDA_ERROR_NOT_INITIALIZED);
}

static void every_kind(void)
{
    static const enum memory_kind expected[KIND_COUNT] = {MEMORY_PAGEABLE,   MEMORY_PINNED,      MEMORY_DEVICE,
                                                          MEMORY_MANAGED,    MEMORY_CONTEXTLESS, MEMORY_CONTEXTLESS,
                                                          MEMORY_CONTEXTLESS};
    device_start(0);
    EXPECT(pointer_devices_possible());
    for (enum device_kind kind = 0; kind < KIND_COUNT; kind++) {
        char *buffer = device_alloc(kind, MIB);
        struct memory memory;
        pointer_describe(buffer + MIB - 1, &memory);
        EXPECT_EQ(memory.kind, expected[kind]);
        EXPECT_EQ(pointer_on_device(buffer + MIB - 1), kind >= KIND_DEVICE);
        if (kind != KIND_PAGEABLE)
            EXPECT(memory.base <= (uintptr_t)buffer && memory.base + memory.size >= (uintptr_t)buffer + MIB);
        device_free(kind, buffer);
    }
}

static void known_host_memory_is_not_asked_about(void)
{
    static char in_program[64];
    char on_stack[64] = "";
    device_start(0);
    EXPECT(!pointer_on_device(on_stack));
    char *below_break = __sbrk(64);
    long long asked = simcuda_calls("cuPointerGetAttributes");
    EXPECT(!pointer_on_device(in_program) && !pointer_on_device(below_break) &&
           !pointer_on_device(__builtin_frame_address(0)));
    EXPECT_EQ(simcuda_calls("cuPointerGetAttributes"), asked);
}

static void answers_follow_the_address(void)
{
    device_start(0);
    for (int round = 0; round < 3; round++) {
        void *buffer = device_alloc(KIND_VMM, MIB);
        EXPECT(pointer_on_device(buffer));
        device_free(KIND_VMM, buffer);
        EXPECT(!pointer_on_device(buffer));
    }
}

static void forked_child(void)
{
    device_start(0);
    char *host = mmap(NULL, MIB, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    EXPECT(host != MAP_FAILED && !pointer_on_device(host));
    pid_t child = fork();
    if (child == 0)
        _exit(pointer_on_device(host));
    int status = -1;
    EXPECT_EQ(waitpid(child, &status, 0), child);
    OK(status);
}

/* What the toolkit's stub library answers, and the driver once the process is exiting. Comes first in its process. */
static void useless_driver(void)
{
    device_start(0);
    void *host = device_alloc(KIND_PINNED, 1);
    simcuda_fail("cuDeviceGetCount=34");
    EXPECT(!pointer_devices_possible());
    simcuda_fail("");
    EXPECT(pointer_devices_possible());
    const char *rules[] = {"cuPointerGetAttributes=34", "cuPointerGetAttributes=4"};
    for (size_t i = 0; i < LENGTH(rules); i++) {
        struct memory memory;
        simcuda_fail(rules[i]);
        pointer_describe(host, &memory);
        EXPECT(memory.kind == MEMORY_PAGEABLE && !pointer_on_device(host));
    }
    simcuda_fail("");
    device_free(KIND_PINNED, host);
}

const struct named_case pointer_cases[] = {
    {"before-init", nothing_before_init},
    {"classify", every_kind},
    {"known-host", known_host_memory_is_not_asked_about},
    {"not-cached", answers_follow_the_address},
    {"fork", forked_child},
    {"useless-driver", useless_driver},
    {0},
};
