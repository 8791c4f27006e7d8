/* Cases that the command line picks by name. */
#ifndef GPUFERRY_TEST_NAMED_H
#define GPUFERRY_TEST_NAMED_H

#include "support/expect.h"

/* A list ends with an entry whose name is NULL. */
struct named_case {
    const char *name;
    void (*run)(void);
};

static inline void named_run(const struct named_case *const *lists, size_t list_count, const char *name)
{
    fprintf(stderr, "case %s\n", name);
    for (size_t i = 0; i < list_count; i++)
        for (const struct named_case *entry = lists[i]; entry->name; entry++)
            if (strcmp(entry->name, name) == 0) {
                entry->run();
                return;
            }
    expect_fail(__FILE__, __LINE__, "no such case");
}

#endif
